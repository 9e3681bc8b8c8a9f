"""What is refused or noticed before the first fit."""

import pytest

from sbccli.errors import InputError
from tests.support import CASES, MODELS, NORMAL, PYTHON_SIMULATOR, SWITCHBOARD

PRIOR, LIKELIHOOD = "simulator.prior", "simulator.likelihood"


def arm(plan):
    return plan.record.scenarios[0].arms[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["data.flat=null"], "needs the data `flat`, which neither"),
        (["data.flat=null", "data.flatt=0"], "did you mean `flatt`"),
        (["data.flat=2"], "refuses the data: flat is 2"),
        (["data.flat=0.5"], "refuses the data: int variable"),
        (["data.flat=yes"], "--set: data.flat: .*'yes', which is not a number"),
        (
            [f"{LIKELIHOOD}.y[N]=null", f"{LIKELIHOOD}.y=normal(mu, 1)"],
            r"`y` with shape \[5\], but the simulator gives a single",
        ),
        (
            [f"{LIKELIHOOD}.y[N]=null", f"{LIKELIHOOD}.y_sim[N]=normal(mu, 1)", "data.y=[1,2,3,4,5]"],
            "nothing that the likelihood",
        ),
        ([f"{PRIOR}.mu=normal(0, sigma)"], "`sigma` is used before it is defined"),
        ([f"{PRIOR}.sigma=lognormal(m, 1)"], "`m` is not defined"),
        ([f"{LIKELIHOOD}.mu=1"], "already defined on line"),
        ([f"{PRIOR}.sigma=normal(-9, 1)"], "`sigma` of normal must be positive"),
        ([f"{PRIOR}.mu=log(-1)"], "NaN"),
        ([f"{PRIOR}.mu=0.5"], "`mu` never moves"),
        ([f"{PRIOR}.mu=0.5", "exclude=mu"], "`mu` never moves"),
        ([f"{PRIOR}.mu=0.5", "flat_prior=mu"], "the prior of `mu` in switchboard.stan is not flat"),
        ([f"{PRIOR}.sigma=1", "flat_prior=sigma"], "`sigma` is constrained"),
        (["flat_prior=mu"], "changes between simulations"),
        (["flat_prior=muu"], "did you mean `mu`"),
        (["accept=mu > 0"], "reads `mu`, which the fit does not receive"),
        (["data.flat=1", f"{PRIOR}.mu=0", "flat_prior=mu", "accept=mean(y) > 0"], "would make a correct model fail"),
        (["fit.inits={muu: 1}"], "did you mean `mu`"),
        (["fit.inits={mu: [1, 2]}"], "cannot use `inits`"),
        (["fit.inits={sigma: -1}"], "cannot use `inits`"),
        (["fit.inv_metric=[1, 1, 1]"], "cannot use `inv_metric`"),
        (["fit={chains: 2, chain_ids: [1, 1, 2]}"], "2 different positive ids"),
        (["data.n=20"], "--set: data.n: nothing reads this.*\n.*`N`"),
        ([f"{PRIOR}.root=log(-sigma)"], "`root` is always NaN"),
        (["accept=y > 0"], "not a single true or false"),
        (["accept=mean(y)"], "not a single true or false"),
        (["accept=mean(yy) > 0"], "did you mean `y`"),
        pytest.param(["accept=N < 0"], "none of 100,000", marks=pytest.mark.slow),
        (["quantities=[sgima]"], "did you mean `sigma`"),
        (["quantities=[y]"], "is data, or only one"),
        (["exclude=[sgima]"], "matches nothing"),
        (["derived.d=centre"], "the simulator does not define"),
        ([f"{PRIOR}.other=normal(0, 1)", "derived.d=other"], "neither receives nor reports"),
        (["derived.mu=1"], "already has a `mu`"),
        (["derived.d=log(-sigma)"], "NaN"),
        (["log_lik=loglik"], "did you mean `log_lik`"),
    ],
)
def test_refusals(project, settings, message):
    with pytest.raises(InputError, match=message):
        project.plan(NORMAL, *settings)


def test_fixed_data_cannot_stand_in_for_a_misspelt_outcome(project):
    text = f"""
        model: {CASES / "schools.stan"}
        data: {{J: 2, y: [28, 8]}}
        simulator:
          prior: {{mu: "normal(0, 5)", tau: half_normal(5), "z[J]": "normal(0, 1)"}}
          likelihood:
            sigma[J]: gamma(10, 1)
            outcome: normal(mu + tau * z, sigma)
    """
    with pytest.raises(InputError, match=r"outcome: nothing uses the simulated `outcome`, while .* a fixed `y`"):
        project.plan(text)
    assert arm(project.plan(text.replace("outcome", "_outcome"))).fixed_data == ["J", "y"]


def test_a_model_that_cannot_be_evaluated_is_named(project):
    (warning,) = arm(project.plan(NORMAL, "data.fail_above=-.inf")).warnings
    assert "expect fits to fail" in warning and "y[1] is too large" in warning


def test_a_syntax_error_in_the_model_is_stans_message(project):
    project.write("broken.stan", "parameters {\n  real mu\n}")
    with pytest.raises(InputError, match=r"(?s)Syntax error in 'broken.stan', line 3.*real mu"):
        project.plan(NORMAL, "model=broken.stan")


def test_a_parameter_without_truth_may_be_left_out_on_purpose(project):
    without_sigma = [f"{PRIOR}.sigma=null", f"{PRIOR}.s=lognormal(0, 0.3)", f"{LIKELIHOOD}.y[N]=normal(mu, s)"]
    with pytest.raises(InputError, match="has the parameter `sigma`"):
        project.plan(NORMAL, *without_sigma)
    for setting in ("exclude=sigma", "quantities=mu"):
        found = arm(project.plan(NORMAL, *without_sigma, setting))
        assert found.quantities == ["mu"] and found.log_lik_source == "none"
        assert "neither receives nor reports `s`" in found.log_lik_note


def test_only_exclude_removes_the_joint_log_lik(project):
    assert arm(project.plan(NORMAL, "quantities=mu")).quantities == ["mu", "joint_log_lik"]
    assert arm(project.plan(NORMAL, "exclude=joint_log_lik")).quantities == ["mu", "sigma"]


@pytest.mark.parametrize(
    ("setting", "result", "note"),
    [
        ("seed=1", "agrees", "same density at 4 truths"),
        (f"{PRIOR}.sigma=lognormal(0, 0.31)", "differs", "suspect the prior of `sigma`, since"),
        (f"{LIKELIHOOD}.y[N]=student_t(30, mu, sigma)", "differs", "the likelihood differs"),
        (f"{PRIOR}.other=normal(0, 1)", "skipped", "draws `other`"),
    ],
)
def test_densities_are_compared(project, setting, result, note):
    found = arm(project.plan(NORMAL, setting))
    assert found.density_check == result and note in found.density_note


def test_a_truth_outside_the_models_bounds_is_named(project):
    found = arm(project.plan(NORMAL, f"{PRIOR}.sigma=normal(-1, 0.1)", f"{LIKELIHOOD}.y[N]=normal(mu, abs(sigma))"))
    assert found.density_check == "differs" and "rejects a truth" in found.density_note


@pytest.mark.parametrize(
    ("likelihood", "source"),
    [
        ("{m: mu + 1, 'y[N]': 'normal(m - 1, sigma)'}", "simulator"),
        ("{'noise[N]': 'normal(0, 1)', y: mu + sigma * noise}", "model"),
        ("{'scale[N]': 'gamma(9, 9)', y: 'normal(mu, sigma * scale)'}", "model"),
    ],
)
def test_a_density_never_reads_what_the_fit_cannot_know(project, likelihood, source):
    assert arm(project.plan(NORMAL, f"{LIKELIHOOD}=null", f"{LIKELIHOOD}={likelihood}")).log_lik_source == source


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def prior(rng, data): return {}", "no function `likelihood`"),
        ("def prior(:", r"sim.py:1: "),
        ("import nonesuch", r"sim.py:1: ModuleNotFoundError"),
        ("raise SystemExit(1)", "SystemExit"),
        (PYTHON_SIMULATOR.replace('data["N"]', 'data["M"]'), r"sim.py:7: KeyError: 'M'"),
        (PYTHON_SIMULATOR.replace("rng.normal()", "np.nan"), "`mu` is not a number"),
        (PYTHON_SIMULATOR.replace("rng.normal()", "'a'"), "`mu` is not an array of numbers"),
        (PYTHON_SIMULATOR.replace('return {"y"', '{"y"'), "returns NoneType"),
        (PYTHON_SIMULATOR + "def log_lik(params, data): return 1 / 0", "ZeroDivisionError"),
        (PYTHON_SIMULATOR + "def log_lik(params, data): return params['mu_']", "did you mean `mu`"),
        (PYTHON_SIMULATOR + "def log_lik(params, data): return data['mu']", "other of `params` and `data`"),
        (PYTHON_SIMULATOR + "def log_lik(params, data): return {'y': 1}", "TypeError"),
    ],
)
def test_faults_in_python_give_the_users_line(project, code, message):
    project.write("sim.py", code)
    with pytest.raises(InputError, match=message):
        project.plan(SWITCHBOARD + "simulator: {python: sim.py}")


def test_a_python_log_lik_cannot_peek_at_a_hidden_truth(project):
    code = PYTHON_SIMULATOR.replace('{"mu"', '{"hidden": rng.normal(), "mu"')
    project.write("sim.py", code + "def log_lik(params, data): return params['hidden']")
    found = arm(project.plan(SWITCHBOARD + "simulator: {python: sim.py}"))
    assert found.log_lik_source == "model" and "reads `hidden`" in found.log_lik_note


def test_a_likelihood_half_needs_every_parameter(project):
    with pytest.raises(InputError, match="declares the parameter `sigma`"):
        project.plan(
            NORMAL, f"{LIKELIHOOD}=null", f"{PRIOR}.sigma=null", f"simulator.stan={MODELS / 'likelihood_half.stan'}"
        )


def test_check_command_fits_nothing_and_fails_a_mismatch(project):
    run = project.sbc("check", CASES / "scale_for_rate.yaml")
    assert run.code == 1 and "Warning: the simulator and scale_for_rate.stan have different densities" in run.text
    assert [path.name for path in project.folder.iterdir()] == ["scratch"]


@pytest.mark.parametrize(("power", "result"), [(2, "skipped"), (1, "differs")])
def test_a_python_log_lik_is_compared_without_the_prior(project, power, result):
    log_lik = f"-np.sum(np.abs((data['y'] - params['mu']) / params['sigma']) ** {power}) / 2"
    project.write("s.py", PYTHON_SIMULATOR + f"def log_lik(params, data): return {log_lik}")
    ((_, arm),) = project.plan(SWITCHBOARD + "simulator: {python: s.py}").record.arms()
    assert arm.density_check == result and ("likelihoods agree" in arm.density_note) == (power == 2)


def test_likelihoods_are_compared_only_on_datasets_that_favour_different_truths(project):
    project.write("s.py", PYTHON_SIMULATOR + "def log_lik(params, data): return params['mu'] + data['y'].sum()")
    ((_, arm),) = project.plan(SWITCHBOARD + "simulator: {python: s.py}").record.arms()
    assert arm.density_check == "skipped" and "agree" not in arm.density_note


@pytest.mark.parametrize(
    ("prior", "result"), [("std_normal()", "agrees"), ("normal(0, 2)", "differs"), ("normal([0, 0, 1], 1)", "skipped")]
)
def test_sorted_draws_of_one_distribution_keep_their_density(project, prior, result):
    data = "{N: 2, J: 3, group: [1, 3], x: [0, 1], standardise: 0, row_effects: 0, prior_sd: 1}"
    entries = f"{{beta: 'normal(0, 1)', tau: 'lognormal(-1, 0.3)', 'u[J]': '{prior}', z: sort_asc(u)}}"
    simulator = f"{{prior: {entries}, likelihood: {{y: 'normal(tau * z[group] + beta * x, 1)'}}}}"
    ((_, arm),) = project.plan(f"model: {MODELS / 'grouped.stan'}\ndata: {data}\nsimulator: {simulator}").record.arms()
    assert arm.density_check == result
