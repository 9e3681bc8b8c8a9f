"""`sbc design`, in closed form and by simulation."""

import importlib.util

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from sbccli.stats import linear_design
from tests.support import CASES, MODELS, REFERENCE, ROOT

SMALL = (CASES / "design_small.yaml").read_text()
MEDIA = ROOT / "experiments" / "media_mix_design.yaml"
SIMULATED = f"""
model: {MODELS / "linear.stan"}
simulator:
  prior:
    intercept: normal(0, 2)
    slope: normal(1.5, 1)
  likelihood:
    y: normal(X @ [intercept, slope], sigma)
"""


def design(project, experiment, *settings, plots=False):
    return project.run(experiment, *settings, command="design", plots=plots)


def test_the_small_case_needs_no_stan(project):
    project.environment["SBC_CACHE_DIR"] = str(project.folder / "cache")
    run, expected = design(project, CASES / "design_small.yaml", plots=True), REFERENCE["design.small"]["value"]
    table, (summary,), (decision,) = (
        run.table("design"),
        run.table("design_summary").itertuples(),
        run.table("decision").itertuples(),
    )
    assert run.code == 0 and not (project.folder / "cache").exists() and "do not resolve `intercept`" in run.text
    assert table.width.tolist() == pytest.approx(expected["width80"], abs=1e-9) and table.resolved.tolist() == [0, 1]
    assert table.eig.tolist() == pytest.approx(expected["eig_marginal"], abs=1e-9)
    assert table.contraction.tolist() == pytest.approx(1 - np.diag(expected["posterior_cov"]) / [4, 1], abs=1e-9)
    found = summary.eig_joint, decision.evoi, decision.evpi, summary.n_resolved
    assert found == pytest.approx((expected["eig_joint"], expected["evoi"], expected["evpi"], 1), abs=1e-9)
    assert (run.folder / "report.html").read_text().count("<img") == 1 and run.json["verdict"] is None


def test_thresholds():
    expected = REFERENCE["design.thresholds"]["value"]
    assert linear_design.central_width(1, 0.8) == pytest.approx(expected["prior_width80"], abs=1e-9)
    assert linear_design.central_width(expected["max_sd_for_gap_1_8"], 0.8) == pytest.approx(1.8, abs=1e-9)


def test_the_media_mix_variants(project):
    run, expected = design(project, MEDIA), list(REFERENCE["design.mmm"]["value"].values())
    summary, rois = run.table("design_summary"), run.table("design").dropna(subset="gap")
    assert summary.n_resolved.tolist() == [1, 1, 1, 2, 2, 2, 7] and "No variant resolves `roi[8]`." in run.text
    assert summary.median_correlation.tolist() == pytest.approx([one["median_corr"] for one in expected], rel=1e-6)
    assert rois.posterior_sd.tolist() == pytest.approx([sd for one in expected for sd in one["sd"]], rel=1e-6)
    assert "restates the prior (contraction below 10%) for `roi[7]`, `roi[8]` in `variant=four_years`" in run.text
    again = project.sbc("design", "out/inputs/experiment.yaml", "--no-plots", "--out", "again", out="again")
    assert again.table("design").equals(run.table("design"))


@pytest.mark.slow
def test_the_media_mix_generator_over_random_states():
    source = importlib.util.spec_from_file_location("generator", MEDIA.with_suffix(".py"))
    source.loader.exec_module(generator := importlib.util.module_from_spec(source))
    base = {"weeks": 104, "media_share": 0.12, "r_squared": 0.85, "flight": 1, "chase": 1}
    changes = [{}, {"weeks": 208}, {"media_share": 0.25}, {"r_squared": 0.95}, {"flight": 2}, {"chase": 0}]
    changes.append(changes[1] | changes[2] | changes[3] | changes[4])

    def answer(data):
        given = generator.design(data)
        covariance = linear_design.posterior_covariance(given["matrix"], given["noise_sd"], np.array(given["prior_sd"]))
        resolved = (linear_design.central_width(np.sqrt(np.diag(covariance)[:8]), 0.8) < 1.8).sum()
        return linear_design.median_correlation(given["matrix"][:, :8]), resolved

    means = np.mean([[answer(base | change | {"state": state}) for change in changes] for state in range(500)], axis=0)
    expected = REFERENCE["design.mmm_average"]
    assert pytest.approx(np.array(list(expected["value"].values())), abs=expected["abs_tol"]) == means.T
    sigmas = [generator.design(base | change | {"state": 98})["noise_sd"] for change in changes]
    assert sigmas == pytest.approx([one["sigma"] for one in REFERENCE["design.mmm"]["value"].values()], rel=1e-6)


def test_an_experiment_is_one_more_row(project):
    alone = design(project, SMALL + "  experiment: {contrast: {intercept: 1, slope: 2}, se: 0.5}")
    (decision,), before, joint = (
        alone.table("decision").itertuples(),
        alone.table("design"),
        alone.table("design_summary").eig_joint,
    )
    added = design(
        project,
        SMALL.replace("[1, 3]]", "[1, 3], [1, 2]]").replace("sigma: 2", "sigma: [2, 2, 2, 2, 0.5]"),
    )
    assert decision.experiment_eig == pytest.approx((added.table("design_summary").eig_joint - joint).item())
    sd = np.sqrt(before.posterior_sd[1] ** 2 - added.table("design").posterior_sd[1] ** 2)
    gain = integrate.quad(lambda margin: margin * stats.norm.pdf(margin, 0.5, sd), 0, 9)[0]
    assert decision.experiment_evoi == pytest.approx(gain - 0.5)


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 9))
def test_the_covariance_is_the_inverse_precision_in_any_units(seed, columns, rows):
    rng = np.random.default_rng(seed)
    matrix, noise, prior, units = (
        rng.normal(size=(rows, columns)),
        rng.lognormal(size=rows),
        rng.lognormal(size=columns),
        10.0 ** rng.integers(-8, 9, columns),
    )
    expected = np.linalg.inv(matrix.T @ (matrix / noise[:, None] ** 2) + np.diag(prior**-2))
    found = linear_design.posterior_covariance(matrix * units, noise, prior / units) * np.outer(units, units)
    assert found == pytest.approx(expected, rel=1e-6, abs=1e-10)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            [
                "data.X=[[1, 0, 5, 1], [1, 1, 2, 0], [1, 1, 7, 0], [1, 0, 1, 1]]",
                "design.linear.names=[intercept, slope, age, rest]",
                "design.linear.prior_sd=.inf",
                "design.linear.prior_mean=0",
            ],
            "singular: the data cannot tell `intercept`, `slope`, `rest` apart",
        ),
        (["data.X=[[1, 0], [1, 0]]", "design.linear.prior_sd=[2, .inf]"], "the column of `slope` is all zeros"),
        (["design.linear.prior_sd=[2, .inf]"], "with a flat prior on `slope`"),
        (["design.linear.prior_sd=[1, 2, 3]"], "`prior_sd` has shape [3], but `matrix` has 2 columns"),
        (["data.sigma=0"], "`noise_sd` must be positive"),
        (["design.linear.matrix=x"], "did you mean `X`"),
        (["design.gap.slop=1"], "did you mean `slope`"),
        (["design.decision.contrast={slop: 1}"], "no coefficient `slop`"),
        (["design.experiment={contrast: {slope: 1}, se: 1.0e-200}"], "design.experiment.se"),
        (["grid.Sigma=[1, 2]"], "nothing reads this"),
    ],
)
def test_refusals(project, settings, message):
    run = design(project, SMALL, *settings)
    assert run.code == 2 and message in run.text and not run.folder.exists()


@pytest.mark.slow
def test_the_simulated_design_agrees_with_the_closed_form(project):
    text = SMALL + SIMULATED + "n_sims: 400\nfit: {draws: 400}\ngrid: {sigma: [0.5, 2, 50]}"
    exact = design(project, text)
    formula, decision = exact.table("design"), exact.table("decision")
    run = design(project, text, "design.linear=null", plots=True)
    table, worlds = run.table("design"), run.table("design_worlds")
    assert run.code == 0 and "could not be drawn" not in run.text and len(worlds) == 3 * 2 * 400
    # Each width is of 400 draws, so off by about 5%, and these are medians of 400.
    assert table.width.tolist() == pytest.approx(formula.width.tolist(), rel=0.015)
    assert table.posterior_sd.tolist() == pytest.approx(formula.posterior_sd.tolist(), rel=0.01)
    assert table.resolved.tolist() == pytest.approx(formula.resolved.tolist(), abs=0.02)
    # The prior's variance comes from 10,000 draws, so it is off by about 1.4%.
    assert (1 - table.contraction).tolist() == pytest.approx((1 - formula.contraction).tolist(), rel=0.05)
    assert table.eig.tolist() == pytest.approx(formula.eig.tolist(), abs=0.03)
    for value in ("evoi", "evpi"):
        assert run.table("decision")[value].tolist() == pytest.approx(decision[value].tolist(), abs=0.07)
    for found in (exact, run):
        assert "restates the prior (contraction below 10%) for `intercept`, `slope` in `sigma=50`." in found.text


FITS = """
import numpy as np

def prior(rng, data, draws):
    wide = (draws, 8)
    return {"roi": rng.lognormal(size=wide), "tau": abs(rng.standard_cauchy(wide)), "mu": rng.normal(size=draws)}

def noise(rng, data, draws):
    return {"mu": rng.normal(rng.normal(0, 2), 0.3, draws)}

def certain(rng, data, draws):
    return {"k": np.full(draws, int(data["y"].mean() > 50)), "mu": rng.normal(size=draws)}
"""
UNINFORMED = """
simulator:
  prior: {mu: "normal(0, 1)", k: bernoulli(0.5), "roi[8]": "lognormal(0, 1)", "tau[8]": half_cauchy(1)}
  likelihood: {"y[3]": "normal(100 * k, 1)"}
exclude: [joint_log_lik]
"""


def test_a_posterior_that_is_the_prior_earns_nothing(project):
    project.write("f.py", FITS)
    arms = "arms: {prior: {python: 'f.py:prior'}, noise: {python: 'f.py:noise'}}\n"
    run = design(project, UNINFORMED + arms + "n_sims: 1000\ndesign: {decision: {contrast: {mu: 1}}}")
    contraction, decision = run.table("design").query("arm == 'prior'").contraction, run.table("decision")
    assert len(contraction) == 17 and contraction.abs().max() < 0.05
    assert len(decision) == 2 and (decision.evoi.abs() < 3.5 * decision.evoi_se).all()


def test_what_the_data_fix_exactly_is_resolved(project):
    project.write("f.py", FITS)
    question = "design: {gap: {k: 0.5}, decision: {contrast: {k: 1}, threshold: 0.5}}"
    run = design(project, UNINFORMED + "fit: {python: 'f.py:certain'}\n" + question)
    found, decision = run.table("design").set_index("quantity").loc["k"], run.table("decision").iloc[0]
    assert (found.resolved, found.contraction) == (1, 1) and "could not be drawn" not in run.text
    assert decision.evoi == decision.evpi == pytest.approx(0.25, abs=0.06)


def test_it_reuses_the_fits_of_a_run_and_leaves_its_report(project):
    run = project.run(SMALL.partition("design:")[0] + SIMULATED + "n_sims: 30\nalpha: 0.001")
    before = {path.name: path.read_bytes() for path in run.folder.glob("*.*") if path.suffix in (".csv", ".json")}
    assert "--fresh would delete the fits" in project.sbc("bias", "out", "--fresh").text
    found = project.sbc("design", "out", "--set", "design.gap=1.8", "--no-plots")
    assert "30 of 30 fits are already" in found.text and "Fitting" not in found.text
    assert found.table("design").resolved.round().tolist() == [0, 1]
    assert {name: (run.folder / name).read_bytes() for name in before} == before
    for _ in range(2):
        page = (run.folder / "report.html").read_text()
        assert page.count("DESIGN: the data resolve 1 of 2") == page.count("PASS: no miscalibration") == 1
        assert project.sbc("report", "out", "--no-plots").code == 0
    # An answer does not outlive the experiment that it was for.
    text = (project.folder / "experiment.yaml").read_text()
    project.run(text.replace("sigma: 2", "sigma: 3"))
    assert not (run.folder / "design.csv").exists() and "DESIGN" not in (run.folder / "report.html").read_text()


@pytest.mark.slow
def test_the_media_mix_model_runs_in_each_way(project):
    path = ROOT / "experiments" / "media_mix.yaml"
    assert project.run(path, "alpha=0.001", n_sims=12).code == 0
    found = project.sbc("design", "out", "--no-plots").table("design").set_index("quantity")
    assert found.width["roi[1]"] < found.gap["roi[1]"] < found.width["roi[3]"]
    posterior = project.run(path.with_name("posterior_media_mix.yaml"), "alpha=0.001", n_sims=2, out="more")
    assert posterior.json["premises"]["pooling"] == "verified"
    assert posterior.json["arms"][0]["density_check"]["result"] == "agrees"
