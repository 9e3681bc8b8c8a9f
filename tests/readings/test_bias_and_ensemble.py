import numpy as np
import pytest
from scipy import stats

from sbccli.stats.centres import CENTRES
from tests.support import CONJUGATE, MODELS, PYTHON_SIMULATOR, REFERENCE, ROOT, SWITCHBOARD, conjugate

EXPERIMENTS = ROOT / "experiments"


def ask(project, command, experiment, *settings, **options):
    run = project.run(experiment, *settings, command=command, **options)
    assert "could not be drawn" not in run.text
    return run


def test_the_roi_ensemble(project):
    run = ask(project, "ensemble", EXPERIMENTS / "roi_ensemble.yaml", plots=True)
    table, exact = run.table("ensemble").set_index("quantity"), REFERENCE["ensemble.max_roi"]["value"]
    assert run.code == 0 and set(table.n) == {20_000} and len(list((run.folder / "plots").iterdir())) == 2
    found = [table["mean"].some_over_3, table["mean"].some_over_5, table.q50.best_roi, table.q99.best_roi]
    # The reference gives these standard errors for 20,000 draws.
    assert (np.abs(np.subtract(found, list(exact.values()))) < 3.5 * np.array([0.0034, 0.0034, 0.021, 0.42])).all()
    invisible = REFERENCE["ensemble.invisible"]
    shares = table["mean"][["some_invisible", "plausible_and_visible"]].tolist()
    assert shares == pytest.approx(list(invisible["value"].values()), abs=invisible["abs_tol"])
    hits = round(20_000 * found[0])
    interval = stats.beta(hits + 0.5, 20_000 - hits + 0.5).interval(0.95)
    assert (table.lower.some_over_3, table.upper.some_over_3) == pytest.approx(interval) and np.isnan(
        table.q50.some_over_3
    )


def test_an_ensembles_draws_are_those_of_a_run(project):
    text = CONJUGATE + f"fit: {conjugate('exact')}\nn_sims: 700\naccept: mean(y) > 0\n"
    truths = project.run(text).table("pit").query("quantity == 'mu'").truth
    run = ask(project, "ensemble", text + "derived: {spread: sd(y), root: sqrt(mu)}")
    table = run.table("ensemble").set_index("quantity")
    assert table["mean"].mu == pytest.approx(truths.mean()) and table.n.root == (truths >= 0).sum()
    assert list(table.index) == ["spread", "root", "mu"] and "`root` is not a number (NaN) in some draws" in run.text
    assert "Accepted" in run.text and run.json["verdict"] == "pass"


@pytest.mark.parametrize("simulator", ["{python: s.py}", f"{{stan: {MODELS / 'whole_simulator.stan'}}}"])
def test_ensembles_of_other_simulators(project, simulator):
    project.write("s.py", PYTHON_SIMULATOR)
    run = ask(
        project,
        "ensemble",
        f"simulator: {simulator}\n"
        + "derived: {up: 'y[1] > 0'}\ngrid: {N: [2, 3]}\nn_sims: 300\ndata: {overflow_above: .inf}",
    )
    table = run.table("ensemble").set_index(["scenario", "quantity"])
    assert table["mean"]["N=3", "up"] == pytest.approx(0.5, abs=0.1) and table.q50["N=2", "sigma"] == pytest.approx(
        1, abs=0.1
    )


@pytest.mark.parametrize(
    ("command", "text", "message"),
    [
        ("ensemble", CONJUGATE + "derived: {big: Mu > 1}", "did you mean `mu`"),
        ("ensemble", "simulator: {prior: {'x[9000]': 'normal(0, 1)'}}", "limit of 100,000,000 numbers"),
        ("run", "simulator: {prior: {x: 'normal(0, 1)'}}", "use `sbc ensemble`"),
        ("run", CONJUGATE + f"fit: {conjugate('exact')}\ntruth: posterior_mean", "use `sbc bias`"),
        (
            "bias",
            SWITCHBOARD + "simulator: {prior: {m: 1}, likelihood: {'y[N]': 'normal(m, 1)'}}",
            "no truth for any of `mu`",
        ),
    ],
)
def test_refusals(project, command, text, message):
    run = ask(project, command, text)
    assert run.code == 2 and message in run.text


def test_shrinkage_at_a_fixed_truth(project):
    """The exact posterior mean is 10/11 of the mean of y."""
    run = ask(
        project,
        "bias",
        CONJUGATE.replace("mu: normal(0, 1)", "mu: 3") + f"fit: {conjugate('exact')}\nn_sims: 4000",
        plots=True,
    )
    (row,), bias, spread, sd = run.table("bias").itertuples(), -3 / 11, 10**0.5 / 11, 11**-0.5
    assert (
        run.code == 0
        and "mu averages 2.7" in run.text
        and "PASS" not in run.text
        and not (run.folder / "summary.csv").exists()
    )
    assert abs(row.bias - bias) < 4 * row.bias_se and row.bias_se == pytest.approx(spread / 4000**0.5, rel=0.05)
    assert (row.relative_bias, row.rmse, row.sd_mean) == pytest.approx(
        (row.bias / 3, np.hypot(bias, spread), sd), rel=0.03
    )
    for level in (50, 80, 90, 95):
        covered = np.diff(stats.norm(bias, spread).cdf(stats.norm(0, sd).interval(level / 100))).item()
        assert getattr(row, f"coverage_{level}") == pytest.approx(covered, abs=0.03)
    before = (run.folder / "bias.csv").read_bytes()
    (run.folder / "bias.csv").unlink()
    assert project.sbc("report", "out", "--no-plots").code == 0 and (run.folder / "bias.csv").read_bytes() == before
    refused = project.sbc("widen", "out")
    assert refused.code == 2 and "is one of `sbc bias`" in refused.text


@pytest.mark.slow
def test_the_exam(project):
    """The sign as it is printed is one more assignment."""
    path, expected = EXPERIMENTS / "exam_bias.yaml", REFERENCE["exam.expected_estimates"]
    scenarios = {
        "curve=linear/assignment=unbalanced": "linear_unbalanced",
        "curve=linear/assignment=printed": "linear_printed_sign",
        "curve=nonlinear/assignment=unbalanced": "nonlinear_unbalanced",
        "curve=nonlinear/assignment=balanced": "nonlinear_balanced",
    }
    run = ask(project, "bias", path, "grid.assignment.printed.data.tilt=-1", n_sims=300, scenarios=list(scenarios))
    table = run.table("bias")
    assert len(table) == 8 and "`intercept`, `sigma`, `slope`" in run.text
    for row in table.itertuples():
        assert abs(row.estimate_mean - expected["value"][scenarios[row.scenario]][row.arm]) < 3.5 * row.bias_se


@pytest.mark.slow
def test_student_t_noise_inflates_only_sigma(project):
    table = ask(project, "bias", EXPERIMENTS / "student_t_bias.yaml").table("bias").set_index("quantity")
    assert table.estimate_mean.sigma == pytest.approx(2**0.5, abs=0.05) and table.coverage_90.sigma < 0.3
    assert abs(table.bias.slope) < 3.5 * table.bias_se.slope and table.coverage_90.slope == pytest.approx(
        0.9, abs=0.045
    )


@pytest.mark.parametrize(
    "simulator", ["{replicate: {y: y_rep}}", "{likelihood: {y: 'normal(intercept + slope * x, sigma)'}}"]
)
def test_recovery_at_the_fitted_point(project, simulator):
    settings = ["truth=posterior_mean", "simulator=null", f"simulator={simulator}", "fit={effort: auto, draws: 200}"]
    run = ask(project, "bias", EXPERIMENTS / "posterior_regression.yaml", *settings, n_sims=250)
    table, observed = (
        run.table("bias").set_index("quantity"),
        np.loadtxt(EXPERIMENTS / "data" / "regression.csv", delimiter=",", skiprows=1),
    )
    fit = stats.linregress(*observed.T)
    assert run.code == 0 and "from 1 fit to the observed data" in run.text
    assert table.truth_mean.slope == pytest.approx(fit.slope, abs=0.3 * fit.stderr)
    # Refitted alone, a replicate tells as much as the data did; pooled with them it would tell more.
    assert (table.sd_mean.slope, table.rmse.slope) == pytest.approx((fit.stderr, fit.stderr), rel=0.15)


def test_too_many_failed_fits_exit_3(project):
    text = SWITCHBOARD + "simulator: {prior: {mu: 0}, likelihood: {'y[N]': 'normal(mu, 1)'}}"
    run = ask(project, "bias", text, "data.fail_above=0")
    assert run.code == 3 and "datasets without a fit." in run.text and "failed" in set(run.table("fits").status)


def test_centres_of_constrained_types():
    rng = np.random.default_rng(1)
    covariances = stats.wishart(6, np.eye(3)).rvs(50, rng)
    sds = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    correlations = covariances / sds[:, :, None] / sds[:, None]
    draws = {
        "simplex": rng.dirichlet([1, 2, 3], 50),
        "ordered": np.sort(rng.normal(size=(50, 3))),
        "positive_ordered": np.sort(rng.exponential(size=(50, 3))),
        "cov_matrix": covariances,
        "corr_matrix": correlations,
        "cholesky_factor_corr": np.linalg.cholesky(correlations),
    }
    for kind, values in draws.items():
        assert CENTRES[kind](values[[7, 7]]) == pytest.approx(values[7])
    centre = CENTRES["corr_matrix"](correlations)
    assert np.diag(centre) == pytest.approx(1) and centre[1, 0] == pytest.approx(
        np.tanh(np.arctanh(correlations[:, 1, 0]).mean())
    )
    shares = CENTRES["simplex"](draws["simplex"])
    assert shares.sum() == pytest.approx(1)
    assert np.log(shares[0] / shares[1]) == pytest.approx(
        np.log(draws["simplex"][:, 0] / draws["simplex"][:, 1]).mean()
    )


def test_one_simulation_shows_neither_bias_nor_its_absence(project):
    run = ask(project, "bias", CONJUGATE + "fit: " + conjugate("exact"), n_sims=1, plots=True)
    assert "cannot be judged" in run.text and "no clear bias" not in run.text
