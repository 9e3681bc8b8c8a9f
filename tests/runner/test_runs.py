"""The keys of an experiment, each through a whole run."""

import numpy as np
import pytest
from scipy import stats

from tests.support import CASES, MODELS, NORMAL, PYTHON_SIMULATOR, SWITCHBOARD


def stored(run):
    """Each simulation's simulated values and draws."""
    result = run.result
    return [(result.data(sim) | result.truth(sim), result.draws(sim)) for sim in result.fits.sim]


PYTHON_LOG_LIK = """
def log_lik(params, data):
    from scipy import stats
    return stats.norm.logpdf(data["y"], params["mu"], params["sigma"]).sum()
"""
HALF = ["simulator.likelihood=null", f"simulator.stan={MODELS / 'likelihood_half.stan'}"]


@pytest.mark.parametrize(
    ("text", "arguments", "source"),
    [
        (NORMAL, [], "simulator"),
        (SWITCHBOARD + "simulator: {python: sim.py}", [], "simulator"),
        (NORMAL, HALF, "model"),
    ],
    ids=["yaml", "python", "stan half"],
)
def test_each_simulator_passes_with_the_right_log_likelihood(project, text, arguments, source):
    project.write("sim.py", PYTHON_SIMULATOR + PYTHON_LOG_LIK)
    run = project.run(text, *arguments, n_sims=100)
    assert run.code == 0, run.text
    assert run.json["arms"][0]["joint_log_lik"]["source"] == source
    for values, draws in stored(run)[:10]:
        assert draws.keys() == {"mu", "sigma", "centre", "joint_log_lik"}
        assert draws["joint_log_lik"] == pytest.approx(
            stats.norm.logpdf(values["y"][:, None], draws["mu"], draws["sigma"]).sum(axis=0)
        )
        at_truth = stats.norm.logpdf(values["y"], values["mu"], values["sigma"]).sum()
        assert values["joint_log_lik"] == pytest.approx(at_truth)


def test_integer_quantities_reach_a_python_log_lik_as_integers(project):
    code = PYTHON_SIMULATOR.replace('{"mu": rng.normal(),', '{"mu": (mu := rng.normal()), "is_positive": mu > 0,')
    project.write("sim.py", code + "def log_lik(params, data): return data['y'][params['is_positive']]")
    assert project.run(SWITCHBOARD + "simulator: {python: sim.py}").json["fits"]["ok"] == 30


def test_a_name_that_the_simulator_sometimes_omits_stops_the_run(project):
    code = PYTHON_SIMULATOR.replace(
        '{"mu": rng.normal(),', '{"mu": (mu := rng.normal()), **({"centre": mu} if mu < 1.5 else {}),'
    )
    project.write("sim.py", code)
    run = project.run(SWITCHBOARD + "simulator: {python: sim.py}", n_sims=200)
    assert run.code == 2 and "`centre` in some simulations but not in others" in run.text


def test_the_log_likelihood_recomputes_what_the_model_transforms(project):
    # The model's theta is mu + tau * z. A density that read it would not notice that the simulator's is not.
    run = project.run(CASES / "schools.yaml", "simulator.prior.theta=mu + 2 * tau * z", n_sims=3)
    values, draws = stored(run)[0]
    sigma = [15, 10, 16, 11, 9, 11, 10, 18]
    theta = draws["mu"][:, None] + 2 * draws["tau"][:, None] * draws["z"]
    assert draws["joint_log_lik"] == pytest.approx(stats.norm.logpdf(values["y"], theta, sigma).sum(axis=1))


def test_pit_csv_follows_from_the_stored_draws(project):
    run = project.run(NORMAL, "derived.ratio=mu / sigma", "derived.shifted=ratio + y[1:2]")
    table = run.table("pit").query("quantity == 'shifted[2]'")
    for (values, posterior), row in zip(stored(run), table.itertuples(), strict=True):
        truth = values["mu"] / values["sigma"] + values["y"][1]
        draws = posterior["mu"] / posterior["sigma"] + values["y"][1]
        assert (row.rank, row.max_rank, int(row.pit * 101)) == ((draws < truth).sum(), 100, row.rank)
        assert (row.truth, row.mean, row.z) == pytest.approx(
            (truth, draws.mean(), (truth - draws.mean()) / draws.std(ddof=1))
        )


def test_accept_redraws_truth_and_data_together(project):
    run = project.run(NORMAL, "accept=mean(y) > 1", n_sims=200)
    assert run.code == 0, run.text
    simulations = [values for values, _ in stored(run)]
    assert min(values["y"].mean() for values in simulations) > 1
    assert np.mean([values["mu"] for values in simulations]) > 1
    # The mean of y is nearly normal, with the variance 1 + E[sigma^2] / N.
    rate = stats.norm.sf(1 / np.sqrt(1 + np.exp(0.18) / 5))
    assert run.json["arms"][0]["acceptance_rate"] == pytest.approx(rate, rel=0.25) and "Accepted" in run.text


def test_a_flat_prior_is_calibrated_at_a_fixed_location(project):
    run = project.run(NORMAL, "data.flat=1", "simulator.prior.mu=3", "flat_prior=mu", n_sims=200)
    assert run.code == 0, run.text
    assert run.json["premises"] == {"flat_prior": "verified"} and run.json["crps_role"] == "descriptive"
    assert run.summary.status.to_dict() == {"mu": "pass", "sigma": "pass", "joint_log_lik": "pass"}


def test_sizes_may_be_random(project):
    covariates = "{K: 'discrete_range(0, 3)', 'X[N, K]': 'normal(0, 1)'}"
    settings = ["alpha=0.001", "simulator.covariates=null", f"simulator.covariates={covariates}", "n_sims=80"]
    run = project.run(CASES / "regression.yaml", *settings)
    assert run.code == 0, run.text
    n = run.summary.n
    assert n["alpha"] == n["joint_log_lik"] == 80 > n["beta[1]"] > n["beta[2]"] > n["beta[3]"] > 0


def test_nan_on_one_side_fails_its_quantity_until_it_is_excluded(project):
    rooted = ["simulator.prior.root=sqrt(abs(mu))"]
    run = project.run(NORMAL, *rooted)
    assert run.code == 1 and run.json["fits"]["ok"] == 30 and "is NaN" in run.summary.diagnosis["root"]
    again = project.run(NORMAL, *rooted, "exclude=root")
    assert again.code == 0 and "30 of 30 fits are already in the store" in again.text


def test_too_short_an_exact_fit_is_inconclusive_and_says_what_to_change(project):
    run = project.run(NORMAL, "fit={chains: 1, iter_warmup: 50, iter_sampling: 100, max_treedepth: 1}", n_sims=10)
    assert run.code == 3 and "ESS below 50" in run.text and "raise `fit.iter_sampling`" in run.text
    fits = run.table("fits")
    assert (fits.status == "short").all() and (fits.treedepth_hits > 0).all() and (run.summary.n == 10).all()


def test_auto_extends_chains_until_the_ess_rule_holds(project):
    run = project.run(NORMAL, "fit={max_treedepth: 2, draws: 150}")
    fits = run.table("fits")
    assert (fits.status == "ok").all() and (fits.ess >= 150).all() and (run.table("pit").max_rank == 150).all()


def test_four_chains_reveal_the_modes_that_one_chain_hides(project):
    mirrored = "simulator.likelihood.y[N]=normal(10 * abs(mu) + 5 * abs(mu) ^ 0.5, sigma)"
    run = project.run(NORMAL, "data.mirrored=1", mirrored, n_sims=60)
    assert run.code == 1 and run.summary.index[0] == "mu"
    assert "which disagree" in run.text and "label switching" in run.text


@pytest.mark.parametrize(
    ("prior", "diagnosis"),
    [
        ("normal(0, 2)", r"too narrow, by about (1\.[7-9]|2|2\.[1-3])x$"),
        ("normal(-1, 1)", r"sits too high, by about (0\.[89]|1)"),
    ],
)
def test_a_planted_fault_is_described_with_its_size(project, prior, diagnosis):
    # This model returns its N(0, 1) prior, so the fault is known exactly.
    run = project.run(CASES / "ignores_data.yaml", f"simulator.prior.mu={prior}", n_sims=300)
    assert run.summary.diagnosis.str.contains(diagnosis.replace("(", "(?:"))["mu"], run.text
