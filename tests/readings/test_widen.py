"""`sbc widen`, from finished runs to widened files."""

import io

import cmdstanpy
import numpy as np
import pandas as pd
import pytest
from cmdstanpy.cmdstan_args import VariationalArgs

from sbccli.readings.widening.apply import apply_factors, read_draws
from sbccli.readings.widening.checks import WidenOptions
from sbccli.readings.widening.factors import find_factors
from sbccli.stan.failures import StanError
from sbccli.store.database import open_store
from tests.support import CASES, CONJUGATE, NORMAL, REFERENCE, ROOT, Project, conjugate


def widened(project, *arguments, out="out"):
    return project.sbc("widen", out, "--no-plots", *arguments, out=out)


def close_to(found, name, *keys):
    expected = REFERENCE[f"widen.{name}"]["value"]
    for key in keys:
        expected = expected[key]
    return found == pytest.approx(expected, abs=REFERENCE[f"widen.{name}"]["abs_tol"])


@pytest.mark.slow
def test_planted(project):
    project.run(CASES / "planted.yaml")
    run = widened(project)
    factors, coverage = (
        run.table("widen").set_index("arm"),
        run.table("widen_coverage").set_index("arm").loc["wandering"],
    )
    assert run.code == 0 and factors.k_z["exact"] == pytest.approx(1, abs=0.02)
    assert close_to(factors.k_z["narrow"], "planted_k_z", "no_displacement_exact_moments")
    assert close_to(factors.k_z["wandering"], "planted_k_z", "sample_moments_L99")
    assert close_to(factors.k_grid["wandering"], "planted_k_grid", "type6")
    assert close_to(coverage.before.tolist(), "planted_pit_coverage", "99")
    assert close_to(coverage.before.tolist(), "published_before")
    pit = run.table("pit").query("arm == 'wandering'")
    assert close_to([(pit.pit_folded <= level).mean() for level in coverage.level], "planted_pit_coverage", "99")
    assert factors.k_z["wandering"] == pytest.approx(pit.z.std())
    for column in ("after", "after_held_out"):
        assert coverage[column].tolist() == pytest.approx(coverage.level.tolist(), abs=0.015)
    parts = factors[["k_width", "k_location"]]
    assert parts.loc[["narrow", "wandering"]].to_numpy().ravel() == pytest.approx([2, 0, 2, 1], abs=0.03)
    assert parts.loc["exact"].isna().all() and "location dominates" not in run.text and "constant bias" not in run.text


FAULTS = """
import numpy as np
from sbccli import Mixture, Normal, Rank

def fit(rng, data, draws):
    mean, sd = np.sum(data["y"]) / 11, 11**-0.5
    return {
        "exact": {"mu": Normal(mean, sd)},
        "biased": {"mu": Normal(mean + sd, sd)},
        "wandering": {"mu": Normal(rng.normal(mean, 2 * sd), sd)},
        "mixture": {"mu": Mixture([0.5, 0.5], mean, sd / 3)},
        "ranked": {"mu": Rank(rng.integers(10), 9)},
        "stuck": {"mu": np.full(draws, mean) if mean > 1 else rng.normal(mean, sd, draws)},
    }
"""


@pytest.mark.slow
def test_what_widening_cannot_repair_is_said(project):
    project.write("f.py", FAULTS)
    project.run(CONJUGATE + "fit: {python: 'f.py:fit'}\nbaseline: exact\nn_sims: 1000", plots=True)
    run = project.sbc("widen", "out")
    factors = run.table("widen").set_index("arm")
    assert "biased: `mu`: a constant bias (the posterior sits too high)" in run.text
    assert "wandering: `mu`: location dominates" in run.text and "ranked is left out: bare ranks" in run.text
    assert factors.loc["mixture", ["k_z", "k_grid"]].tolist() == pytest.approx([3, 3], rel=0.1)
    assert np.isnan(factors.k_z["stuck"]) and "posteriors have no spread" in factors.note["stuck"]
    page = (run.folder / "report.html").read_text()
    assert page.count("<img") == 9 and "FAIL: " in page and "95% interval</th>" in page
    refused = widened(project, "--arm", "ranked")
    assert refused.code == 2 and "bare ranks have no width" in refused.text
    # It stays in a rebuilt report, and goes when the run changes.
    assert project.sbc("report", "out", "--no-plots").table("widen").set_index("arm").equals(factors)
    assert not (project.run(project.folder / "experiment.yaml", n_sims=50).folder / "widen.csv").exists()


@pytest.mark.parametrize(
    ("text", "fail_fast", "message"),
    [
        (
            CONJUGATE.replace("mu: normal(0, 1)", "mu: 0") + "flat_prior: mu\n",
            False,
            "holds a truth fixed under `flat_prior`",
        ),
        (CONJUGATE, True, "stopped as soon as it looked bad"),
    ],
)
def test_refused_runs(project, text, fail_fast, message):
    project.run(text + f"fit: {conjugate('narrow')}", fail_fast=fail_fast)
    run = widened(project)
    assert run.code == 2 and message in run.text and not (run.folder / "widen.csv").exists()


@pytest.mark.slow
def test_truths_from_the_approximation_under_correct(project):
    """One observation and its replicate, as in the reference."""
    text = "mode: posterior\ndata: {N: 1, y: [2]}\nsimulator: {likelihood: {'y[N]': 'normal(mu, 1)'}}\n"
    text += f"pool: {{stack: {{N: y}}}}\narms: {{exact: {conjugate('exact')}, narrow: {conjugate('narrow')}}}\n"
    text += "n_sims: 4000\nalpha: 0.001\n"
    expected = REFERENCE["widen.augmented_refit"]["value"]
    project.run(text)
    refused = widened(project)
    assert refused.code == 2 and "the approximate fit itself" in refused.text and "--allow-approximate" in refused.text
    own = widened(project, "--allow-approximate")
    k = own.table("widen").set_index("arm").k_z
    assert "so the factor is too small" in own.text
    assert k.tolist() == pytest.approx([expected["k_exact_fit"], expected["k_half_width_own_base"]], rel=0.04)
    project.run(text + "baseline: exact")
    trusted = widened(project)
    assert trusted.table("widen").k_z.tolist() == pytest.approx([expected["k_half_width_trusted_base"]], rel=0.04)


def test_a_refit_on_the_replicate_alone_never_becomes_a_run(project):
    project.write("p.py", "def pool(observed, replicate): return replicate")
    text = "mode: posterior\ndata: {y: [2]}\nsimulator: {likelihood: {'y[1]': 'normal(mu, 1)'}}\n"
    run = project.run(text + f"pool: {{python: 'p.py:pool'}}\nfit: {conjugate('exact')}")
    assert run.code == 2 and "a refit on the replicate alone is miscalibrated" in run.text
    assert widened(project).code == 2


def test_python_draws_that_are_always_positive_stay_so(project):
    project.write(
        "f.py",
        """
        import numpy as np
        def fit(rng, data, draws):
            return {"rate": np.exp(rng.normal(data["y"] / 2, 0.5**0.5 / 3, draws))}
        """,
    )
    simulator = "simulator: {prior: {rate: 'lognormal(0, 1)'}, likelihood: {y: 'normal(log(rate), 1)'}}\n"
    project.run(simulator + "fit: {python: 'f.py:fit'}")
    (factor,) = widened(project).table("widen").itertuples()
    assert factor.scale == "log(x)" and factor.k_z_lower < 3.05 < factor.k_z_upper


@pytest.fixture(scope="module")
def stan(tmp_path_factory):
    """A run of all of CmdStan's methods, with a model and data for more fits."""
    project = Project(tmp_path_factory.mktemp("widen"))
    text = (
        NORMAL + "fit: {engine: cmdstan}\n"
        "arms: {nuts: {}, advi: {method: meanfield}, paths: {method: pathfinder}, mode: {method: laplace}}"
    )
    project.run(text, n_sims=60)
    job = project.plan(text).jobs[0]
    factors = widened(project).table("widen").set_index(["arm", "quantity"]).k_z
    return (
        project,
        cmdstanpy.CmdStanModel(exe_file=job.fitter.program.engine.executable),
        job.request(job.source.draw(1), 1).data,
        factors,
    )


@pytest.mark.parametrize(
    ("arm", "method", "options"),
    [
        ("nuts", "sample", {"chains": 2, "save_warmup": True, "thin": 3, "iter_warmup": 200, "show_progress": False}),
        ("advi", "variational", {"require_converged": False}),
        ("paths", "pathfinder", {}),
        ("mode", "laplace_sample", {}),
    ],
)
def test_cmdstanpy_reads_the_widened_files_of_each_method(stan, arm, method, options):
    project, model, data, factors = stan
    folder = project.folder / arm
    before = getattr(model, method)(data=data, seed=1, output_dir=folder, **options)
    paths = [path for path in sorted(folder.glob("*.csv")) if "opt-" not in path.name]
    contents = [path.read_bytes() for path in paths]
    run = widened(project, "--apply", *paths)
    assert run.code == 0 and [path.read_bytes() for path in paths] == contents
    assert "mu, sigma, by the factors of " + arm in run.text and "log_lik (5): the run has no factor" in run.text
    after = cmdstanpy.from_output_files(folder / "widened")
    for name, free in (("mu", np.asarray), ("sigma", np.log)):
        old, new = (free(fit.stan_variable(name)) for fit in (before, after))
        assert new == pytest.approx(old.mean() + factors[arm, name] * (old - old.mean()), abs=1e-9)
    assert np.array_equal(before.stan_variable("log_lik"), after.stan_variable("log_lik"))
    assert "already widened" in widened(project, "--apply", folder / "widened" / paths[0].name).text


PLAIN = "chain,mu,sigma,label\n1,0.5,1,a\n1,1.5,2,b\n2,1,4,c\n"


@pytest.mark.parametrize(
    ("saved", "options"),
    [
        (PLAIN, {}),
        ("\ufeff" + PLAIN.replace("\n", "\r\n") + "\r\n", {}),
        (PLAIN.replace(",", ";"), {"sep": ";"}),
        (PLAIN.replace(",", "\t").rstrip(), {"sep": "\t"}),
        ('"","mu","sigma","label"\n"1",0.5,1,"a, b"\n"2",1.5,2,"""b"""\n"3","1",4,c\n', {}),
    ],
)
def test_plain_tables_as_people_save_them(stan, tmp_path, saved, options):
    project, _, _, factors = stan
    (tmp_path / "d.csv").write_bytes(saved.encode())
    assert widened(project, "--apply", tmp_path / "d.csv", "--arm", "advi").code == 0
    old, new = (pd.read_csv(folder / "d.csv", **options) for folder in (tmp_path, tmp_path / "widened"))
    assert new.mu.tolist() == pytest.approx(1 + factors["advi", "mu"] * np.array([-0.5, 0.5, 0]))
    assert new.sigma.tolist() == pytest.approx(2 * 2 ** (factors["advi", "sigma"] * np.array([-1, 0, 1])))
    assert new.drop(columns=["mu", "sigma"]).equals(old.drop(columns=["mu", "sigma"]))


@pytest.mark.parametrize(
    ("saved", "arguments", "message"),
    [
        (PLAIN, [], "add --arm with one of `nuts`, `advi`"),
        (PLAIN.replace("1.5", ""), ["--arm", "advi"], "d.csv:3: mu: the cell is empty"),
        (PLAIN.replace("1.5", "NA"), ["--arm", "advi"], "`NA` is not a number"),
        (PLAIN.replace(",2,b", ",-2,b"), ["--arm", "advi"], "`-2` is outside the bounds of the calibrated model"),
        (PLAIN.replace(",b", ""), ["--arm", "advi"], "this row has 3 cells"),
        ("a,b\n1,2\n3,4\n", ["--arm", "advi"], "none of its columns"),
        ("# method = sample\n" + PLAIN, ["--arm", "advi"], "these draws come from `nuts`"),
        (PLAIN.replace("chain", "tau"), ["--arm", "advi"], "another model than switchboard.stan: it has `tau`"),
        ("# model = other_model\nmu,sigma\n1,2\n3,4\n", ["--arm", "advi"], "CmdStan calls it `other`"),
        (PLAIN, ["--arm", "advi", "--to", "HERE"], "exists, and is never overwritten"),
    ],
)
def test_draws_that_cannot_be_widened(stan, tmp_path, saved, arguments, message):
    (tmp_path / "d.csv").write_text(saved)
    run = widened(stan[0], "--apply", tmp_path / "d.csv", *(tmp_path if word == "HERE" else word for word in arguments))
    assert run.code == 2 and message in run.text
    assert [path.read_text() for path in tmp_path.iterdir()] == [saved]


@pytest.mark.slow
def test_widened_advi_covers_new_datasets_as_predicted(project):
    path = ROOT / "experiments" / "eight_schools_advi.yaml"
    settings = ["arms.nuts=null", "baseline=null"]
    project.run(path, *settings)
    predicted = widened(project).table("widen_coverage").set_index(["quantity", "level"]).after_held_out
    with open_store(project.folder / "out" / "store.sqlite") as store:
        widening = find_factors(store, store.runs()[0].record, WidenOptions())
    (job,) = project.plan(path.read_text().replace("..", str(ROOT)), *settings, "seed=1").jobs
    hits = []
    for sim in range(1, 401):
        dataset = job.source.draw(sim)
        with job.fitter.session(job.request(dataset, sim)) as session:
            try:
                session.run(session.commands.of(VariationalArgs(output_samples=200)), 201)
            except StanError:
                continue
            applied = apply_factors(widening, read_draws([session.commands.folder / "output.csv"]), None)
        draws = pd.read_csv(io.BytesIO(next(iter(applied.contents.values()))), comment="#")[1:]
        assert (draws.tau > 0).all()
        truths = {"mu": dataset.values["mu"], "tau": dataset.values["tau"], "theta[1]": dataset.values["theta"][0]}
        folded = {
            name: abs(2 * (draws[name.replace("[1]", ".1")] < truth).mean() - 1) for name, truth in truths.items()
        }
        hits.append({(name, level): folded[name] <= level for name in truths for level in (0.5, 0.8, 0.9, 0.95)})
    measured = pd.DataFrame(hits).mean()
    expected = predicted[list(measured.index)].to_numpy()
    errors = np.sqrt(expected * (1 - expected) * (1 / len(hits) + 1 / 1000))
    assert len(hits) > 390 and (np.abs(measured.to_numpy() - expected) < 3.3 * errors).all()


def test_whole_numbers_and_foreign_files_are_not_widened(project):
    project.write("f.py", "def fit(rng, data): return {'k': rng.integers(1, 9, 100), 'mu': rng.normal(size=100)}")
    text = CONJUGATE.replace("  likelihood", "    k: discrete_range(1, 8)\n  likelihood")
    project.run(text + "fit: {python: 'f.py:fit'}")
    run = widened(project, "--apply", project.write("d.csv", "k,mu\n3,0.1\n7,0.4\n"))
    assert "k: it is discrete" in run.text and pd.read_csv(project.folder / "widened" / "d.csv").k.tolist() == [3, 7]
    foreign = widened(project, "--apply", project.write("s.csv", "# method = sample\nk,mu\n3,0.1\n7,0.4\n"))
    assert foreign.code == 2 and "name that with --arm" in foreign.text
