"""`effort: code`: uniform ranks for a correct model, however its chains move, and a failure for a wrong one."""

import numpy as np
import pytest
from scipy import stats

from sbccli.fitters import code_test
from sbccli.runner.simulation import Simulate, Task
from sbccli.store.codec import decode
from tests.support import CASES, GALLERY, MODELS, NORMAL, PYTHON_SIMULATOR, SWITCHBOARD

CODE, MISTAKE = "fit.effort=code", "scenarios=[version=mistake]"
POSTERIOR = SWITCHBOARD.replace("chatter: 0", "chatter: 0, y: [2.1, 0.4, 1.7, 3.0, 1.2]") + "mode: posterior\n"
REPLICATE = """
simulator:
  likelihood:
    y[N]: normal(mu, sigma)
pool: {stack: {N: [y]}}
"""


def one_parameter(project, declaration, model, prior, rest=""):
    project.write("m.stan", f"data {{ real y; }} parameters {{ {declaration} }} model {{ {model} }} {rest}")
    simulator = f"simulator:\n  prior: {prior}\n  likelihood: {{y: 'normal(a, 1)'}}\n"
    return "model: m.stan\nalpha: 0.001\nfit: {effort: code}\n" + simulator


def test_a_pass_says_what_it_covers_and_gives_no_estimates(project):
    run = project.run(NORMAL, CODE, n_sims=60)
    assert run.code == 0 and "says nothing of how well a sampler explores" in run.text and "80% power" not in run.text
    assert run.json["detectable"] is None and run.json["cause"] is None
    pit = run.table("pit")
    assert (pit.max_rank == 15).all() and pit[["mean", "sd", "z", "crps"]].isna().all(axis=None)
    assert run.table("coverage").empty and not {"coverage", "estimate_vs_truth"} & set(run.result.plots)
    assert project.run(NORMAL, CODE, n_sims=60, workers=2, out="two").pit_bytes == run.pit_bytes
    assert "identical to the stored fit" in project.sbc("inspect", "out", 3, "--no-plots").text


def test_commands_that_need_a_posterior_refuse_it(project):
    project.run(NORMAL, CODE)
    widened = project.sbc("widen", "out")
    assert widened.code == 2 and "the code test gives no posterior" in widened.text
    for command in ("design", "bias"):
        refused = project.run(NORMAL, CODE, command=command, out=command)
        assert refused.code == 2 and "the code test gives no posterior" in refused.text


def test_it_goes_with_the_options_of_any_fit_and_beside_other_arms(project):
    run = project.run(
        NORMAL + "fit: {chains: 2, adapt_delta: 0.99}\narms: {usual: {}, code: {effort: code}}\nbaseline: usual"
    )
    assert run.code == 0 and set(run.table("compare").note) == {"the code test has no CRPS"}
    assert (
        project.run(NORMAL, "fit={method: meanfield, eta: 0.1, effort: code, draws: 7}").table("pit").max_rank.max()
        == 7
    )


def test_chains_that_barely_move_still_give_uniform_ranks(project, monkeypatch):
    """Without the random place of the truth, it would lie in the middle of two random walks or at the end of one."""
    monkeypatch.setattr(code_test, "STEPS_WITHOUT_PILOTS", (1e-4, 1e-4))
    (job,) = project.plan(NORMAL, CODE, "fit.draws=4").jobs
    ranks = []
    for sim in range(1, 401):
        outcome = Simulate((job,))(Task(0, sim))
        ranks.append((decode(outcome.posterior)["draws"]["mu"] < decode(outcome.dataset)["mu"]).sum())
    assert stats.chisquare(np.bincount(ranks, minlength=5)).pvalue > 0.001


def test_a_chain_that_stays_ties_with_the_truth_despite_rounding(project, monkeypatch):
    monkeypatch.setattr(code_test, "STEPS_WITHOUT_PILOTS", (1e4, 1e4))
    generated = "generated quantities { real noise = normal_rng(a, 1); }"
    prior = "{a: 'uniform(-1000, 0.001)', noise: 'normal(a, 1)'}"
    experiment = one_parameter(project, "real<lower=-1000, upper=0.001> a;", "y ~ normal(a, 1);", prior, generated)
    (job,) = project.plan(experiment).jobs
    for sim in range(1, 21):
        outcome = Simulate((job,))(Task(0, sim))
        posterior, truths = decode(outcome.posterior), decode(outcome.dataset)
        assert outcome.diagnostics.distinct_draws == 0
        assert all((draws == (truths | posterior["truth"])[name]).all() for name, draws in posterior["draws"].items())


def test_a_small_move_of_a_large_number_is_a_move(project):
    model, prior = "a ~ normal(1.7e9, 1); y ~ normal(a, 1);", "{a: 'normal(1.7e9, 1)'}"
    run = project.run(one_parameter(project, "real<offset=1.7e9> a;", model, prior), n_sims=30)
    assert run.code == 0 and run.table("fits").distinct_draws.mean() > 10


def test_truths_in_single_precision_keep_their_constraints(project):
    project.write(
        "m.stan",
        """
        data { array[3] int y; }
        parameters { simplex[3] p; sum_to_zero_vector[3] s; cholesky_factor_corr[2] L; corr_matrix[2] R; }
        model { y ~ multinomial(p); s ~ std_normal(); L ~ lkj_corr_cholesky(1); }
        generated quantities { real log_lik = multinomial_lpmf(y | p); }
        """,
    )
    project.write(
        "sim.py",
        """
        import numpy as np

        def prior(rng, data):
            s, (l, r) = rng.normal(size=3), rng.uniform(-1, 1, 2)
            L, R = [[1, 0], [l, (1 - l * l) ** 0.5]], [[1 + 1e-7, r], [r, 1]]
            truths = {"p": rng.dirichlet([1, 1, 1]), "s": s - s.mean(), "L": L, "R": R}
            return {name: np.float32(value) for name, value in truths.items()}

        def likelihood(rng, params, data):
            p = np.float64(params["p"])
            return {"y": rng.multinomial(20, p / p.sum())}
        """,
    )
    experiment = (
        "model: m.stan\nsimulator: {python: sim.py}\nalpha: 0.001\nn_sims: 60\nquantities: [p, s, joint_log_lik]"
    )
    run = project.run(experiment, CODE)
    assert run.code == 0 and run.table("fits").message.isna().all()
    assert np.isfinite(project.run(experiment).table("pit").truth).all()


def test_chains_that_cannot_move_support_no_pass(project):
    no_gradient = "a ~ normal(0, 1); y ~ normal(a, 1); target += cbrt(square(a) * (y - y));"
    run = project.run(one_parameter(project, "real a;", no_gradient, "{a: 'normal(0, 1)'}"), n_sims=30)
    assert run.code == 3 and run.json["cause"] == "unknown" and "The chains rarely moved in 30 of 30" in run.text


def test_a_truth_outside_the_support_is_proof(project, without_densities):
    experiment = one_parameter(
        project, "real<upper=2> a;", "a ~ normal(0, 1); y ~ normal(a, 1);", "{a: 'normal(0, 1)'}"
    )
    run = project.run(experiment, n_sims=200)
    outside = (run.table("pit").query("quantity == 'a'").truth > 2).sum()
    assert run.code == 1 and (run.summary.status == "pass").all()
    assert f"Cause: the code. In {outside} of 200 simulations" in run.text and "rejects the truth" in run.text
    assert project.run(experiment, "allow_mismatch=true", n_sims=200).code == 0


def test_a_truth_that_has_rounded_onto_a_bound_is_not(project, without_densities):
    model = "a ~ beta(1, 0.05); y ~ normal(a, 1);"
    run = project.run(one_parameter(project, "real<lower=0, upper=1> a;", model, "{a: 'beta(1, 0.05)'}"), n_sims=60)
    assert (run.table("pit").query("quantity == 'a'").truth == 1).any()
    assert "rejects the truth" not in run.text and "no chain can start" in " ".join(run.table("fits").message.dropna())


@pytest.mark.parametrize(
    ("declaration", "prior", "settings", "reason"),
    [
        ("real a; real b;", "{a: 'normal(0, 1)'}", ["exclude=[b]"], "there is none for `b`"),
        (
            "real a; unit_vector[2] b;",
            "{a: 'normal(0, 1)', _b: 'normal(0, 1)', b: '[cos(_b), sin(_b)]'}",
            [],
            "hidden length",
        ),
    ],
)
def test_models_that_it_cannot_test_are_refused(project, declaration, prior, settings, reason):
    run = project.run(one_parameter(project, declaration, "y ~ normal(a, 1);", prior), *settings)
    assert run.code == 2 and reason in run.text


def test_parameters_may_change_their_number(project):
    project.write(
        "m.stan",
        "data { int N; vector[N] y; } parameters { vector[N] a; } model { a ~ normal(0, 1); y ~ normal(a, 1); }",
    )
    simulator = (
        "{covariates: {N: 'discrete_range(1, 3)'}, prior: {'a[N]': 'normal(0, 1)'}, likelihood: {y: 'normal(a, 1)'}}"
    )
    run = project.run(f"model: m.stan\nalpha: 0.001\nsimulator: {simulator}", CODE, n_sims=60)
    assert run.code == 0 and run.json["fits"]["ok"] == 60


def test_a_simulator_in_python(project):
    project.write("sim.py", PYTHON_SIMULATOR)
    assert project.run(SWITCHBOARD + "simulator: {python: sim.py}", CODE, n_sims=100).code == 0
    project.write("sim.py", PYTHON_SIMULATOR.replace("lognormal(0,", "lognormal(0.6,"))
    run = project.run(SWITCHBOARD + "simulator: {python: sim.py}", CODE, n_sims=100)
    assert run.code == 1 and run.result.cause == "code" and "differ in `sigma`" in run.text
    assert run.summary.diagnosis["sigma"] == "sits too low"


@pytest.mark.slow
def test_a_simulator_in_stan(project):
    experiment = SWITCHBOARD + f"simulator: {{stan: {MODELS / 'whole_simulator.stan'}}}"
    assert project.run(experiment, CODE, "data.overflow_above=.inf", n_sims=100, workers=2).code == 0
    assert project.run(experiment, CODE, "data.overflow_above=.inf", "data.mirrored=1", n_sims=100, workers=2).code == 1


def test_a_fixed_location_under_a_flat_prior(project):
    assert project.run(NORMAL, CODE, "data.flat=1", "simulator.prior.mu=3", "flat_prior=mu", n_sims=200).code == 0


def test_posterior_mode_takes_its_truths_from_the_usual_fit(project):
    usual = project.run(POSTERIOR + REPLICATE, "fit.adapt_delta=0.95", out="usual", n_sims=10)
    run = project.run(POSTERIOR + REPLICATE, "fit.adapt_delta=0.95", CODE, n_sims=100)
    assert run.code == 0 and run.result.truth(sim=7)["mu"] == usual.result.truth(sim=7)["mu"]
    shifted = REPLICATE.replace("normal(mu, sigma)", "normal(mu + 2, sigma)")
    wrong = project.run(POSTERIOR + shifted, "fit.adapt_delta=0.95", CODE, "allow_mismatch=true", n_sims=100)
    assert wrong.summary.status["mu"] == "fail"


def test_inexact_truths_cannot_fail_it(project):
    project.write(
        "narrow.py",
        "def fit(rng, data): return {'mu': rng.normal(1.4, 0.05, 100), 'sigma': rng.lognormal(0, 0.02, 100)}",
    )
    arms = "arms: {narrow: {python: 'narrow.py:fit'}, code: {effort: code}}\ntruth_from: narrow"
    run = project.run(POSTERIOR + REPLICATE + arms, n_sims=100)
    assert run.table("arms").set_index("arm").verdict["code"] == "inconclusive" and "needs them to be exact" in run.text


@pytest.mark.parametrize("mode", ["posterior", "prior"])
def test_a_simulator_from_the_model(project, mode):
    project.write(
        "m.stan", "data { vector[3] y; } parameters { real a; } model { a ~ normal(0, 1); y ~ normal(a, 1); }"
    )
    run = project.run(
        f"model: m.stan\ndata: {{y: [1, 2, 0]}}\nsimulator: from_model\nmode: {mode}\nalpha: 0.001", CODE, n_sims=50
    )
    assert run.code == 0 and "cannot find a mistake in the model's code" in run.text


@pytest.mark.slow
def test_on_cmdstan(project):
    assert project.run(NORMAL, CODE, "fit.engine=cmdstan", n_sims=100, workers=2).code == 0
    run = project.run(CASES / "scale_for_rate.yaml", CODE, "fit.engine=cmdstan", n_sims=100, workers=2)
    assert run.summary.status["scale"] == "fail"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["funnel", "label_switching"])
def test_correct_models_that_mix_badly_pass(project, name):
    assert project.run(GALLERY / f"{name}.yaml", CODE, MISTAKE, "alpha=0.001", n_sims=3000, workers=2).code == 0


@pytest.mark.slow
def test_check_tests_the_code_where_densities_cannot_be_compared(project):
    censored = project.sbc("check", GALLERY / "ignored_censoring.yaml")
    assert (
        censored.code == 1
        and "version=mistake: The code test finds that the model and the simulator differ" in censored.text
    )
    assert "no difference in 200 simulations" in censored.text and "at most 0.1% of checks" in censored.text
    assert project.sbc("check", GALLERY / "ignored_censoring.yaml", "--scenario", "version=fix").code == 0
    assert "Code test" not in project.sbc("check", project.write("e.yaml", NORMAL)).text
