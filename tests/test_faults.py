"""Faults that users of other SBC tools have met, each on real Stan."""

import os
import resource
import shutil
import time

import numpy as np
import pytest
from PIL import Image

from tests.support import CASES, MODELS, NORMAL, PYTHON_SIMULATOR, SWITCHBOARD, Project


def first_observations(project, run):
    """y[1] of each dataset, which the switchboard's thresholds look at."""
    again = project.run(NORMAL, "derived.first=y[1]", "quantities=first", out=run.folder.name)
    return again.table("pit").query("quantity == 'first'").set_index("sim").truth


@pytest.mark.slow
def test_binary_and_count_quantities_pass_with_seeded_ties(project):
    settings = ["simulator.prior.is_positive=mu > 0", "simulator.prior.steps=floor(2 * sigma)"]
    run, again = (project.run(NORMAL, *settings, n_sims=300, out=out) for out in ("a", "b"))
    assert run.code == 0, run.text
    assert run.summary.status[["is_positive", "steps"]].tolist() == ["pass", "pass"]
    assert run.table("pit").query("quantity == 'is_positive'").pit.nunique() == 300
    assert run.pit_bytes == again.pit_bytes


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    run = Project(tmp_path_factory.mktemp("shapes")).run(f"""
        model: {MODELS / "shapes.stan"}
        data: {{N: 0, empty: [], ceiling: .inf, settings: {{1: 4.5, 2: [1, 2]}}}}
        simulator: {{python: {MODELS / "shapes.py"}}}
        alpha: 0.001
        n_sims: 100
    """)
    assert run.code == 0, run.text
    return run


def test_fixed_cells_are_constant_and_silent(shapes):
    constants = set(shapes.summary.query("status == 'constant'").index)
    assert constants == {"L[1,1]", "L[1,2]", "L[1,3]", "L[2,3]", "Omega[1,1]", "Omega[2,2]", "Omega[3,3]", "total"}
    assert shapes.summary.p_adjusted[list(constants)].isna().all()
    assert "Warning" not in shapes.text and (shapes.table("fits").status == "ok").all()


def test_one_cell_is_ranked_and_none_is_skipped(shapes):
    assert shapes.summary.status[["single[1]", "unbounded"]].tolist() == ["pass", "pass"]
    assert not shapes.summary.index.str.startswith("none").any()


def test_each_cell_meets_its_own_truth(shapes):
    means = shapes.table("pit").groupby("quantity")[["truth", "mean"]].mean()
    cells = {
        "grid[1,3]": 19,
        "grid[2,1]": 23,
        "rows_of[3,1]": 33,
        "pair.1": -5,
        "pair.2[2]": 10,
        "pairs[1,2].1": 16,
        "pairs[2,1].2": -23,
        "root[imag]": -3,
        "roots[1,2,real]": 16,
        "roots[2,1,imag]": -23,
    }
    for cell, mean in cells.items():
        assert means.loc[cell].tolist() == pytest.approx([mean, mean], abs=0.5)


def test_simplex_and_huge_values_survive_text(shapes):
    assert shapes.summary.status[["huge", "shares[1]", "shares[3]"]].tolist() == ["pass"] * 3
    huge = shapes.table("pit").query("quantity == 'huge'")
    assert huge.sd.between(0.6, 1.4).all() and huge["rank"].nunique() > 40


@pytest.mark.parametrize(
    ("old", "new", "both_sides"),
    [
        ("sigma", "sigam", ["`sigma`", "`sigam`"]),
        (
            "mu: normal(0, 1)",
            "mu[5]: normal(0, 1)",
            ["a single number in switchboard.stan", "shape [5] in the simulator"],
        ),
    ],
)
def test_a_misspelt_or_misshapen_truth_stops_before_any_fit(project, old, new, both_sides):
    run = project.run(NORMAL.replace(old, new))
    assert run.code == 2 and not run.folder.exists()
    assert all(side in run.text for side in both_sides), run.text


def test_when_every_fit_fails_stans_error_is_shown(project):
    run = project.run(NORMAL, "data.fail_above=-.inf", n_sims=6, plots=True)
    assert run.code == 3 and run.json["verdict"] == "inconclusive"
    assert "First error (simulation 1" in run.text and "y[1] is too large" in run.text
    assert run.table("pit").empty and run.json["fits"]["failed"] == 6


def test_when_nothing_is_ranked_there_is_no_pass(project):
    run = project.run(NORMAL, "exclude=*")
    assert run.code == 3 and "Nothing was ranked" in run.text


@pytest.mark.parametrize(("switch", "reason"), [("fail_above", "too large"), ("crash_above", "out of range")])
def test_three_of_thirty_fits_fail(project, switch, reason):
    largest = first_observations(project, project.run(NORMAL)).nlargest(4)
    run = project.run(NORMAL, f"data.{switch}={largest.iloc[2:].mean()}")
    assert run.code == 0 and (run.summary.n == 27).all()
    failed = run.table("fits").query("status == 'failed'")
    assert set(failed.sim) == set(largest.index[:3])
    assert failed.seed.notna().all() and failed.message.str.contains(reason).all()
    assert "covers only the 27 of 30" in run.text
    assert project.run(NORMAL, f"data.{switch}={largest.iloc[3] - 1e-9}").code == 3


@pytest.mark.parametrize("engine", ["stanli", "cmdstan"])
def test_a_fit_that_never_ends_is_stopped_and_leaves_no_child(project, engine):
    largest = first_observations(project, project.run(NORMAL)).nlargest(2)
    run = project.run(NORMAL, f"data.hang_above={largest.mean()}", f"fit={{timeout: 1.5, engine: {engine}}}")
    assert run.table("fits").query("status == 'timeout'").sim.tolist() == [largest.index[0]]
    assert run.code == 0 and not project.processes() and not list(project.scratch.iterdir())


@pytest.mark.parametrize("engine", ["stanli", "cmdstan"])
def test_a_fit_that_prints_megabytes_finishes(project, engine):
    run = project.run(NORMAL, "data.chatter=20000", f"fit={{engine: {engine}, chains: 1}}", n_sims=2)
    assert run.json["fits"]["ok"] == 2 and len(run.text) < 3000


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rng.normal()", "np.random.normal()", "`prior` is not reproducible"),
        ("rng.normal(params", "np.random.normal(params", "`likelihood` is not reproducible"),
        ("rng.normal()", "np.random.default_rng(1).normal()", "`mu` never moves: it is the same in every simulation"),
        ("rng.normal(params", "np.random.default_rng(1).normal(params", "`likelihood` only repeats"),
    ],
)
def test_a_python_simulator_that_misuses_rng_is_named(project, old, new, message):
    project.write("sim.py", PYTHON_SIMULATOR.replace(old, new))
    run = project.run(SWITCHBOARD + "simulator: {python: sim.py}")
    assert run.code == 2 and message in run.text and not run.folder.exists()


WHOLE = SWITCHBOARD + f"simulator: {{stan: {MODELS / 'whole_simulator.stan'}}}\nderived: {{first: 'y[1]'}}"


def test_all_datasets_of_a_stan_simulator_differ(project):
    run = project.run(WHOLE, "data.overflow_above=.inf", n_sims=100)
    assert run.code == 0, run.text
    distinct = run.table("pit").groupby("quantity").truth.nunique()
    assert distinct[["mu", "sigma", "first"]].tolist() == [100] * 3
    assert run.json["arms"][0]["joint_log_lik"]["source"] == "model" and run.summary.status["joint_log_lik"] == "pass"


def test_a_simulator_that_overflows_is_reported_and_never_fitted(project):
    always = project.run(WHOLE, "data.overflow_above=-.inf")
    assert always.code == 2 and "`y`" in always.text and "poisson_log_rng" in always.text
    sometimes = project.run(WHOLE, "data.overflow_above=1.6", n_sims=100)
    failed = sometimes.table("fits").query("status == 'failed'")
    assert len(failed) and failed.message.str.contains("`y`.*poisson_log_rng").all()
    ranked = sometimes.table("pit")
    assert not set(failed.sim) & set(ranked.sim) and ranked[["truth", "pit"]].notna().all().all()


@pytest.mark.slow
def test_many_fast_fits_return_their_own_draws_within_few_files(project):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))

    path = project.write("experiment.yaml", NORMAL)
    arguments = ["--out", "out", "--no-plots", "--n-sims", 150, "--set", "data.N=400", "--set", "fit.engine=cmdstan"]
    process, most_files = project.start("run", path, *arguments, preexec_fn=few_files), 0
    while process.poll() is None:
        most_files = max(most_files, sum(len(files) for _, _, files in os.walk(project.scratch)))
        time.sleep(0.01)
    assert process.returncode == 0, process.stdout.read()
    assert 0 < most_files < 40 and not list(project.scratch.iterdir())
    mu = project.sbc("report", "out", "--no-plots").table("pit").query("quantity == 'mu'")
    assert mu["mean"].nunique() == 150 and (np.abs(mu["mean"] - mu.truth) < 6 * mu.sd).all() and mu.sd.max() < 0.2


@pytest.mark.parametrize("engine", ["stanli", pytest.param("cmdstan", marks=pytest.mark.slow)])
def test_cold_cache_includes_and_a_folder_with_a_comma(tmp_path, toolchain, engine):
    project = Project(tmp_path / "my runs, v2")
    project.environment |= {"SBC_CACHE_DIR": str(tmp_path / "cache"), "CMDSTAN": str(toolchain.path)}
    source = (CASES / "ignores_data.stan").read_text()
    project.write("model, a.stan", source.replace("mu ~ normal(0, 1);", "\n#include parts/terms.stan\n"))
    project.write("parts/terms.stan", "mu ~ normal(0, 1); y ~ normal(mu, 1);")
    text = (CASES / "ignores_data.yaml").read_text().replace("ignores_data.stan", "model, a.stan") + "alpha: 0.001\n"
    path = project.write("experiment.yaml", text + f"fit: {{engine: {engine}}}")
    before = set(project.folder.rglob("*"))

    both = [project.start("run", path, "--out", f"out, {name}", "--no-plots") for name in "ab"]
    texts = [process.communicate()[0] for process in both]
    assert [process.returncode for process in both] == [0, 0], texts
    assert sum("Compiling" in text for text in texts) == (engine == "cmdstan")
    assert {path for path in project.folder.rglob("*") if "out, " not in str(path)} == before

    moved = shutil.copytree(project.folder / "out, a" / "inputs", tmp_path / "elsewhere")
    again = project.run(moved / "experiment.yaml")
    assert "Compiling" not in again.text and again.pit_bytes == (project.folder / "out, a" / "pit.csv").read_bytes()

    project.write("parts/terms.stan", "mu ~ normal(0, 1); y ~ normal(mu, 0.3);")
    edited = project.run(path, out="out, a")
    assert ("Compiling" in edited.text) == (engine == "cmdstan") and edited.code == 1
    assert edited.summary.diagnosis["mu"].startswith("too narrow")


@pytest.mark.slow
def test_with_five_hundred_quantities_the_worst_come_first(project):
    # X is so small that the coefficients keep the prior of the model, which is wrong for one of them.
    text = f"""
        model: {CASES / "regression.stan"}
        data: {{N: 2, K: 500}}
        simulator:
          covariates:
            X[N, K]: normal(0, 0.01)
          prior:
            alpha: normal(0, 1)
            beta: normal(3 * one_hot_vector(K, 377), 1)
            sigma: lognormal(0, 0.5)
          likelihood:
            y: normal(alpha + X @ beta, sigma)
        n_sims: 30
    """
    run = project.run(text, plots=True)
    assert run.code == 1 and len(run.summary) == 503 and run.summary.index[0] == "beta[377]"
    assert "suspect the prior of `beta`" in run.text and len(run.text.splitlines()) < 40
    sizes = [Image.open(path).size for path in (run.folder / "plots").iterdir()]
    assert len(sizes) == 7 and np.max(sizes) < 1500
