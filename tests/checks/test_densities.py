"""A mismatch of densities fails a run, so the comparison must be right about correct models and wrong ones."""

import time

import numpy as np
import pytest
from scipy import stats

import sbccli
from sbccli.errors import InputError, Location
from sbccli.expressions.entry import Entry
from sbccli.values import after_truth, same_value
from tests.support import MODELS

MODEL = f"""
model: {MODELS / "partly_read.stan"}
data: {{N: 6, seen: [1, 1, 1, 1, 1, 1], lag: 0, prior_sd: 1, noise: 1, censor_at: .inf, ceiling: .inf}}
alpha: 0.001
"""
PRIOR = (
    MODEL
    + """
simulator:
  prior:
    mu: normal(0, 1)
  likelihood:
    y[N]: normal(mu, 1)
"""
)
POSTERIOR = ["mode=posterior", "data.y=[0.3, -1, 0.8, 1.4, 0.1, 0.9]", "pool.stack.N=[y, seen]"]
HELD_OUT = "data.seen=[1, 1, 0, 0, 0, 0]"
PYTHON = """
def prior(rng, data):
    return {"mu": rng.normal()}

def likelihood(rng, params, data):
    return {"y": rng.normal(params["mu"], 1, data["N"])}
"""
LOG_LIK = """
def log_lik(params, data):
    return -0.5 * (data["y"] - params["mu"]) ** 2
"""


def arm_of(project, *settings, text=PRIOR):
    ((_, arm),) = project.plan(text, *settings).record.arms()
    return arm


@pytest.mark.parametrize(
    ("settings", "result", "words"),
    [
        ([], "agrees", "same density"),
        (["data.prior_sd=1.05"], "differs", "prior of `mu`"),
        (["data.noise=1.01"], "differs", "likelihood differs"),
        (["data.noise=1.000001"], "close", "rounding"),
        (["data.ceiling=-1"], "differs", "rejects a truth"),
        ([HELD_OUT], "differs", "`y[3]`, `y[4]`, `y[5]`, `y[6]`"),
        ([HELD_OUT, "log_lik=every_row"], "differs", "though its `every_row` counts them"),
        ([HELD_OUT, "unused_data=y"], "agrees", "same density"),
        ([HELD_OUT, "unused_data=y", "data.noise=1.1"], "differs", "likelihood differs"),
        (["data.censor_at=0"], "differs", "unused_data: [y]"),
        (["data.censor_at=0", "unused_data=y"], "skipped", "rounds or censors"),
        (POSTERIOR, "agrees", "same likelihood"),
        ([*POSTERIOR, "data.noise=1.1"], "differs", "not what partly_read.stan adds"),
        ([*POSTERIOR, HELD_OUT], "differs", "unused_data: [y]"),
        ([*POSTERIOR, HELD_OUT, "unused_data=y", "log_lik=every_row"], "agrees", "same likelihood"),
    ],
)
def test_the_result_of_the_comparison(project, settings, result, words):
    arm = arm_of(project, *settings)
    assert (arm.density_check, arm.mismatch_fails) == (result, result == "differs") and words in arm.density_note


def test_a_small_fault_in_the_prior_is_proved_under_much_data(project):
    many = ["data.N=3000", "simulator.covariates.seen=rep_array(1, N)", "data.seen=null"]
    assert arm_of(project, *many).density_check == "agrees"
    assert arm_of(project, *many, "data.prior_sd=1.2").density_check == "differs"


def test_cells_whose_absence_tells_of_their_value_are_not_left_out(project):
    arm = arm_of(project, "simulator.likelihood.seen=y < 0.5", "data.seen=null", "unused_data=y")
    assert arm.density_check == "skipped" and "`seen` depends on `y`" in arm.density_note


def test_a_mismatch_may_be_allowed_in_one_arm(project):
    arms = "arms={meant: {data: {prior_sd: 9}, allow_mismatch: true}, other: {data: {prior_sd: 9}}}"
    assert [arm.mismatch_fails for _, arm in project.plan(PRIOR, arms).record.arms()] == [False, True]


@pytest.mark.parametrize(("noise", "result"), [(1, "skipped"), (1.1, "differs")])
def test_a_python_log_lik_is_compared_too(project, noise, result):
    project.write("sim.py", PYTHON + LOG_LIK)
    arm = arm_of(project, f"data.noise={noise}", text=MODEL + "simulator: {python: sim.py}")
    assert arm.density_check == result and "likelihoods" in arm.density_note


def test_a_log_lik_with_held_out_rows_is_named_and_then_not_used(project):
    project.write("sim.py", PYTHON)
    text, settings = MODEL + "simulator: {python: sim.py}", [HELD_OUT, "log_lik=every_row"]
    assert "though its `every_row` counts them" in sbccli.check(project.write("e.yaml", text), set=settings).warnings[0]
    run = project.run(text, *settings, "unused_data=y", n_sims=100)
    assert run.code == 0 and run.json["arms"][0]["joint_log_lik"]["source"] == "target", run.text
    values, draws = run.result.data(1) | run.result.truth(1), run.result.draws(1)
    mu = np.append(values["mu"], draws["mu"])
    expected = stats.norm.logpdf(mu) + stats.norm.logpdf(values["y"][:2, None], mu).sum(axis=0)
    found = np.append(values["joint_log_lik"], draws["joint_log_lik"])
    assert found - found[0] == pytest.approx(expected - expected[0])


def test_the_pooling_guard_names_held_out_rows(project):
    with pytest.raises(InputError, match=r"unused_data: \[y\]"):
        arm_of(project, *POSTERIOR, HELD_OUT, "log_lik=every_row")


def test_the_simulators_likelihood_verifies_a_pool(project):
    assert arm_of(project, *POSTERIOR).premises["pooling"] == "verified"


def test_a_model_that_reads_nothing_is_refused(project):
    with pytest.raises(InputError, match="reads none of the simulated data"):
        arm_of(project, "data.seen=[0, 0, 0, 0, 0, 0]", "unused_data=y")


def test_a_misspelt_truth_of_a_generated_quantity_is_refused_or_named(project):
    with pytest.raises(InputError, match="rename it to `growth_rate`"):
        project.plan(PRIOR, "simulator.prior.growth_rte=exp(mu)")
    assert "neither is tested" in project.plan(PRIOR, "simulator.prior.growth=exp(mu)").record.warnings[0]
    assert "nothing uses the simulator's `r`" in project.plan(PRIOR, "simulator.prior.r=exp(mu)").record.warnings[0]
    assert not project.plan(PRIOR, "simulator.prior._r=exp(mu)").record.warnings


@pytest.mark.parametrize(
    "setting",
    [
        "simulator.likelihood.y[N]=normal(nu, 1)",
        "derived.twice=2 * nu",
        "split_by.level=mean(nu)",
        "quantities=nu",
        "exclude=nu",
        "log_lik=nu",
        "baseline=nu",
    ],
)
def test_undefined_names_are_found_before_any_base_fit(project, capsys, setting):
    with pytest.raises(InputError, match="`nu`"):
        project.plan(PRIOR, *POSTERIOR, setting)
    assert "Fitting" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "marginal"),
    [
        ("multi_normal(mu, S)", lambda mu, cov: stats.multivariate_normal(mu, cov)),
        ("multi_normal_prec(mu, inverse(S))", lambda mu, cov: stats.multivariate_normal(mu, cov)),
        ("multi_student_t_cholesky(4, mu, cholesky_decompose(S))", lambda mu, cov: stats.multivariate_t(mu, cov, 4)),
    ],
)
def test_unread_elements_of_a_vector_are_integrated_out(text, marginal):
    rng = np.random.default_rng(0)
    mu, factor, y = rng.normal(size=3), rng.normal(size=(3, 3)), rng.normal(size=(4, 3))
    covariance = factor @ factor.T + np.eye(3)
    left_out = np.array([[0, 0, 0], [0, 1, 0], [1, 1, 0], [1, 1, 1]], dtype=bool)
    found = Entry("y[4, 3]", text, Location("test")).log_density(
        y[None], {"mu": mu[None], "S": covariance[None]}, left_out
    )
    terms = [
        marginal(mu[kept], covariance[kept][:, kept]).logpdf(row[kept])
        for row, kept in zip(y[:3], ~left_out[:3], strict=True)
    ]
    assert found == pytest.approx([sum(terms)])


def test_the_density_at_many_draws_is_that_at_each(project):
    plan = project.plan(f"""
        model: {MODELS / "shapes.stan"}
        data: {{N: 0, empty: [], ceiling: .inf, settings: {{1: 4.5, 2: [1, 2]}}}}
        simulator: {{python: {MODELS / "shapes.py"}}}
    """)
    job = plan.jobs[0]
    program, datasets = job.fitter.program, [job.source.draw(sim) for sim in (1, 2, 3)]
    draws = {
        name: np.concatenate([after_truth(dataset.values[name]) for dataset in datasets])
        for name in program.interface.parameters.keys() & datasets[0].values.keys()
    }
    with program.session(job.request(datasets[0], 1).data, 1, time.monotonic() + 60) as session:
        assert session.log_densities(draws) == pytest.approx([session.log_density(each.values) for each in datasets])
        assert same_value(session.generate(datasets[0].values)[0]["pairs"], datasets[0].values["pairs"])
