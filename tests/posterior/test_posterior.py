"""Posterior SBC: its truths, its simulators and pools, and its guards."""

import numpy as np
import pytest

from sbccli.errors import InputError
from sbccli.posterior.base_fits import base_key
from sbccli.store.codec import decode
from sbccli.store.database import open_store
from tests.support import CASES, CONJUGATE, MODELS, NORMAL, ROOT, conjugate

GROUPED = f"""
mode: posterior
model: {MODELS / "grouped.stan"}
data:
  N: 6
  J: 3
  group: [1, 1, 2, 2, 3, 3]
  x: [-1.2, 0.3, 0.8, -0.5, 1.9, 0.1]
  y: [-0.9, 1.1, 0.2, -1.4, 2.6, 0.7]
  standardise: 0
  row_effects: 0
  prior_sd: 1
fit: {{chains: 1, iter_warmup: 200, iter_sampling: 800}}
alpha: 0.001
n_sims: 100
"""
WITH_LOG_LIK = "log_lik: fitness\n"
REPLICATE = "simulator: {replicate: {y: y_rep}}\n"
LIKELIHOOD = "simulator: {likelihood: {y: 'normal(theta[group] + beta * x, 1)'}}\n"
FRESH_SIMULATOR = """
simulator:
  prior:
    z[J]: normal(0, 1)
    theta: tau * z
  likelihood:
    y: normal(theta[group] + beta * x, 1)
"""
STACK = "pool: {stack: {N: [x, y, group]}}\n"
FRESH = "pool: {stack: {N: [x, y]}, fresh: [z], groups: {group: J}}\n"
PYTHON = """
import numpy as np

def likelihood(rng, params, data):
    return {"y": rng.normal(params["tau"] * params["z"][data["group"] - 1] + params["beta"] * data["x"])}

def fresh(rng, params, data):
    return {"z": rng.normal(size=data["J"])}

def log_lik(params, data):
    return -0.5 * (data["y"] - params["tau"] * params["z"][data["group"] - 1] - params["beta"] * data["x"]) ** 2

def both(observed, replicate):
    rows = {name: np.concatenate([observed[name], replicate[name]]) for name in ("x", "y", "group")}
    return {**rows, "N": 2 * observed["N"]}

def only_replicate(observed, replicate):
    return replicate

def only_observed(observed, replicate):
    return observed

def averaged(observed, replicate):
    return {"y": (observed["y"] + replicate["y"]) / 2}

def replicate_twice(observed, replicate):
    return both(observed, both(replicate, replicate)) | {"N": 3 * observed["N"]}

def same_labels(observed, replicate):
    return both(observed, replicate | {"group": observed["group"]})
"""
OBSERVED = """
mode: posterior
data: {N: 10, y: [2.1, 0.4, 1.7, 3.0, 1.2, 0.9, 2.2, 1.1, 1.6, 2.4]}
simulator:
  likelihood:
    y[N]: normal(mu, 1)
pool: {stack: {N: [y]}}
alpha: 0.001
"""


def stored(run):
    """The datasets and the blocks of truths of the first arm."""
    with open_store(run.folder / "store.sqlite") as store:
        (_, arm), *_ = store.runs()[-1].record.arms()
        datasets = [decode(fit.dataset) for _, fit in store.fits(arm.datasets, arm.fingerprint, 1, 10**6)]
        return datasets, [decode(fit.posterior) for _, fit in store.fits("", base_key(arm.datasets), 1, 10**6)]


@pytest.mark.slow
def test_the_acceptance_case(project):
    run = project.run(CASES / "posterior.yaml")
    assert run.code == 0 and run.json["premises"] == {"pooling": "verified", "fresh_groups": "verified"}
    assert run.json["arms"][0]["effort"] == "exact" and set(run.summary.index) == {
        "alpha",
        "beta",
        "sigma",
        "joint_log_lik",
    }
    datasets, blocks = stored(run)
    observed = np.loadtxt(CASES / "observed.csv", delimiter=",", skiprows=1)
    assert all(data["N"] == 40 and (data["y"][:20] == observed[:, 1]).all() for data in datasets)
    assert all((data["x"] == np.tile(observed[:, 0], 2)).all() for data in datasets)
    # Each draw of the two base fits serves once.
    truths = [float(data["alpha"]) for data in datasets]
    assert truths == np.concatenate([block["alpha"] for block in blocks]).tolist() and len(set(truths)) == 200
    broken = project.run(CASES / "posterior.yaml", "data.prior_from_data=1")
    assert broken.code == 2 and "the pooled posterior is not an update of the observed one" in broken.text


@pytest.mark.parametrize(
    ("text", "source", "pooling", "groups"),
    [
        (REPLICATE + STACK, "none", "unverified", 3),
        (LIKELIHOOD + STACK + WITH_LOG_LIK, "simulator", "verified", 3),
        (FRESH_SIMULATOR + FRESH + WITH_LOG_LIK, "simulator", "unverified", 6),
        (
            "simulator: {prior: {'z[J]': 'normal(0, 1)'}, replicate: {y: y_rep}}\n" + FRESH + WITH_LOG_LIK,
            "model",
            "unverified",
            6,
        ),
        ("simulator: {python: s.py}\npool: {python: 's.py:both'}\n" + WITH_LOG_LIK, "simulator", "verified", 3),
        (
            "simulator: {python: s.py}\npool: {python: 's.py:both', fresh: z, groups: {group: J}}",
            "simulator",
            "unverified",
            6,
        ),
        (
            FRESH_SIMULATOR + "  covariates: {'x[N]': 'normal(0, 3)'}\n" + STACK + WITH_LOG_LIK,
            "simulator",
            "verified",
            3,
        ),
    ],
)
def test_a_correct_model_passes_with_each_simulator_and_pool(project, text, source, pooling, groups):
    project.write("s.py", PYTHON)
    run = project.run(GROUPED + text)
    assert run.code == 0, run.text
    assert (run.json["arms"][0]["joint_log_lik"]["source"], run.json["premises"]["pooling"]) == (source, pooling)
    assert f"theta[{groups}]" in run.summary.index and not {"doubled", "y_rep[1]"} & set(run.summary.index)
    datasets, (block,) = stored(run)
    last = datasets[-1]
    assert (last["z"][:3] == block["z"][-1]).all() and last["group"].max() == len(last["z"]) == groups
    assert last["total_x"] == pytest.approx(last["beta"] * last["x"].sum())
    assert last["theta"] == pytest.approx(last["tau"] * last["z"])


def test_a_likelihood_half_in_stan(project):
    text = (
        NORMAL.partition("simulator:")[0] + f"mode: posterior\nsimulator: {{stan: {MODELS / 'likelihood_half.stan'}}}\n"
    )
    run = project.run(text + "pool: {stack: {N: y}}", "data.y=[0.3, 1.2, -0.4, 2.0, 0.9]", "data.flat=1")
    assert run.code == 0 and run.json["premises"]["pooling"] == "verified"


def test_a_wrong_likelihood_is_named_and_fails(project):
    run = project.run(GROUPED + LIKELIHOOD.replace("x, 1)", "x, 3)") + STACK + WITH_LOG_LIK)
    assert run.code == 1 and "likelihood of a replicate is not what grouped.stan adds" in run.text


@pytest.mark.parametrize("log_lik", ["", WITH_LOG_LIK])
@pytest.mark.parametrize(
    ("text", "setting", "message"),
    [
        ("pool: {python: 's.py:only_replicate'}", "", "but not the observed one"),
        ("pool: {python: 's.py:only_observed'}", "", "the replicate's `y` is not pooled"),
        ("pool: {python: 's.py:averaged'}", "", "not an update of the observed one"),
        ("pool: {python: 's.py:replicate_twice'}", "", "not an update of the observed one"),
        ("pool: {stack: {N: [y, group]}}", "", "`x` is left unstacked"),
        ("pool: {stack: {N: [x, group]}}", "", "the replicate's `y` is not pooled"),
        (STACK, "data.standardise=1", "if it standardises its data"),
        (STACK, "data.row_effects=1", "the parameter `wobble` changes shape, from shape [6] to shape [12]"),
        ("pool: {stack: {N: [x, y]}, groups: {group: J}}", "", "the parameter `z` changes shape"),
        ("pool: {stack: {N: [x, y, group]}, fresh: [z]}", "", "group labels are reused"),
        ("pool: {stack: {N: [x, y, group], J: []}, fresh: [z]}", "", "group labels are reused"),
        ("pool: {python: 's.py:same_labels', fresh: [z], groups: {group: J}}", "", "group labels are reused"),
    ],
)
def test_each_broken_premise_is_refused(project, text, setting, message, log_lik):
    project.write("s.py", PYTHON)
    with pytest.raises(InputError) as error:
        project.plan(GROUPED + FRESH_SIMULATOR + log_lik + text, *filter(None, [setting]))
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GROUPED + REPLICATE + "pool: {fresh: [z]}", "must be told how to put a replicate together"),
        (GROUPED + REPLICATE + STACK + "accept: max(y) < 9", "is used once"),
        (GROUPED + REPLICATE.replace("y_rep", "yrep") + STACK, "did you mean `y_rep`"),
        (GROUPED + REPLICATE + STACK.replace("x,", "X,"), "`X` is not in the observed `data`\nFix: did you mean `x`"),
        (GROUPED + REPLICATE + STACK.replace("N:", "J:"), "`J` is 3, but `x` has shape [6]"),
        (GROUPED + REPLICATE + STACK + "quantities: [y_rep]", "is the replicate itself"),
        (GROUPED + REPLICATE + FRESH, "does not say how to draw it"),
        (GROUPED + REPLICATE + STACK + "truth_from: nuts", "there is no arm `nuts`"),
        (GROUPED + LIKELIHOOD.replace("beta", "Beta") + STACK, "did you mean `beta`"),
        (GROUPED + LIKELIHOOD.replace("{y:", "{Y:") + STACK, "nothing that the likelihood simulates (`Y`)"),
        (
            GROUPED + FRESH_SIMULATOR.replace("beta", "b").replace("    z[", "    b: normal(0, 1)\n    z[") + STACK,
            "needs `b`",
        ),
        (
            GROUPED.replace("  y: [", "  why: [") + LIKELIHOOD + "pool: {stack: {N: [x, group]}}",
            "the observed `data` lack",
        ),
        (GROUPED + f"simulator: {{stan: {MODELS / 'whole_simulator.stan'}}}\n" + STACK, "draws its own truths"),
        (NORMAL + STACK, "add `mode: posterior`"),
        (NORMAL.replace("mu: normal(0, 1)", "mu: 1"), "use `mode: posterior`"),
    ],
)
def test_mistakes_are_refused(project, text, message):
    with pytest.raises(InputError) as error:
        project.plan(text)
    assert message in str(error.value)


def test_a_generated_quantity_is_scored_when_named(project):
    run = project.run(GROUPED + REPLICATE + STACK + "quantities: [beta, doubled]", n_sims=20)
    pit = run.table("pit").pivot(index="sim", columns="quantity")
    assert (pit["truth"].doubled == 2 * pit["truth"].beta).all() and (pit["rank"].doubled == pit["rank"].beta).all()


def test_a_grown_run_equals_a_fresh_one(project):
    text = GROUPED + FRESH_SIMULATOR + FRESH
    project.run(text, "fit.draws=20", n_sims=30, workers=1)
    grown = project.run(text, "fit.draws=20", n_sims=70)
    assert "30 of 70 fits are already" in grown.text and grown.json["arms"][0]["base_fits"]["count"] == 4
    assert grown.pit_bytes == project.run(text, "fit.draws=20", n_sims=70, out="fresh").pit_bytes


def test_a_base_fit_that_mixes_poorly_cannot_vouch(project):
    arms = "arms: {good: {}, stuck: {step_size: 0.01, max_treedepth: 2, adapt_engaged: false}}\ntruth_from: stuck\n"
    run = project.run(GROUPED + REPLICATE + STACK + arms + "quantities: [beta]", n_sims=4)
    assert run.code != 0 and run.table("arms").verdict[0] == "inconclusive"
    assert "1 of 1 fits to the observed data mixed poorly" in run.text


@pytest.mark.slow
def test_arms_share_truths_only_when_told_to(project):
    text = GROUPED + REPLICATE + STACK + "arms: {nuts: {}, laplace: {method: laplace}}\nquantities: [beta]\n"
    own = project.run(text, n_sims=20)
    assert own.table("pit").truth.nunique() == 40 and "These data support" in own.text
    assert "each arm drew its own truths" in project.sbc("report", "out", "--baseline", "nuts", "--no-plots").text
    shared = project.run(text + "baseline: nuts", n_sims=20)
    assert "20 of 40 fits are already" in shared.text and shared.table("pit").truth.nunique() == 20
    assert shared.table("compare").delta_crps.notna().all()
    assert "an approximation, so CRPS" in project.run(text + "baseline: nuts\ntruth_from: laplace", n_sims=20).text


def test_opposite_biases_pass_prior_sbc_and_fail_posterior_sbc(project):
    """The fit sits too high for large data and too low for small, which cancels over the prior."""
    prior = project.run(CONJUGATE + f"fit: {conjugate('cancelling')}\nexclude: joint_log_lik\nn_sims: 500", out="prior")
    arms = f"arms: {{exact: {conjugate('exact')}, biased: {conjugate('cancelling')}}}\nbaseline: exact\n"
    posterior = project.run(OBSERVED + arms + "exclude: joint_log_lik\nn_sims: 500")
    assert (prior.code, posterior.code) == (0, 1) and "These data support `exact`." in posterior.text
    assert posterior.table("summary").set_index("arm").diagnosis["biased"].startswith("sits too high")
    # The closed form of the posterior given the observed data.
    truths = posterior.table("pit").query("arm == 'exact'").truth
    assert abs(truths.mean() - 16.6 / 11) < 4 * truths.sem() and truths.std() == pytest.approx(11**-0.5, rel=0.15)


def test_a_python_fitter_is_calibrated_at_five_thousand(project):
    run = project.run(OBSERVED + f"fit: {conjugate('exact')}\nn_sims: 5000")
    assert run.code == 0 and set(run.summary.n) == {5000} and run.json["premises"]["pooling"] == "unverified"


def test_one_solve_supplies_its_own_arms(project):
    text = OBSERVED + f"fit: {{python: '{ROOT / 'experiments' / 'conjugate_normal.py'}:fit'}}\n"
    with pytest.raises(InputError, match="name one under `truth_from`"):
        project.plan(text)
    assert project.run(text + "truth_from: exact").table("arms").verdict.tolist() == ["pass", "fail", "fail"]


@pytest.mark.parametrize(
    ("returned", "pool", "message"),
    [
        ("{'mu': Normal(m, 1), 'nu': Normal(0, 1)}", "{stack: {N: y}}", "truths must be joint draws"),
        ("{'mu': Normal(m, 1)}", "{python: 'f.py:newest'}", "but not the observed one"),
        ("{'mu': Normal(m, 1)}", "{python: 'f.py:averaged'}", "no larger than one of their two parts"),
        ("{'mu': rng.normal(m, 1, 100), 'e': np.ones((100, data['N']))}", "{stack: {N: y}}", "`e` changes shape"),
        ("{'mu': Normal(np.sum(data['y'] * data['w']), 1)}", "{stack: {N: y}}", "if `w` has a value for each row"),
    ],
)
def test_guards_of_python_fitters(project, returned, pool, message):
    project.write(
        "f.py",
        f"""
        import numpy as np
        from sbccli import Normal
        def fit(rng, data):
            m = data["y"].mean()
            return {returned}
        def newest(observed, replicate): return replicate
        def averaged(observed, replicate): return {{"y": (observed["y"] + replicate["y"]) / 2}}
        """,
    )
    text = OBSERVED.replace("{stack: {N: [y]}}", pool) + "fit: {python: 'f.py:fit'}"
    with pytest.raises(InputError) as error:
        project.plan(text, f"data.w={[1] * 10}")
    assert message in str(error.value)


def test_a_base_fit_that_fails_costs_its_block(project):
    project.write(
        "f.py",
        """
        import os
        from sbccli import Normal
        def fit(rng, data):
            if data["N"] == 10 and os.path.exists("called"):
                raise ValueError("not again")
            open("called", "w")
            return {"mu": Normal(data["y"].sum() / (data["N"] + 1), (data["N"] + 1) ** -0.5)}
        """,
    )
    run = project.run(OBSERVED + "fit: {python: 'f.py:fit'}\nn_sims: 150")
    assert run.code == 3 and run.json["fits"]["failed"] == 50 and "that was to give its truth failed" in run.text


@pytest.mark.slow
def test_a_second_measurement_of_an_ode(project):
    """Its solver makes the terms of the guard differ by more than rounding."""
    run = project.run(ROOT / "experiments" / "posterior_lotka_volterra.yaml", "alpha=0.001", n_sims=2)
    assert run.json["premises"]["pooling"] == "verified" and set(run.summary.n) == {2}
    first, second = stored(run)[0]
    assert "hares" not in first and (first["hares_again"] != second["hares_again"]).all()


def test_an_outcome_that_the_model_does_not_read_stays_out_of_the_log_likelihood(project):
    simulator = LIKELIHOOD.replace("}}", ", 'w[N]': 'normal(beta, 0.1)'}}")
    run = project.run(GROUPED.replace("  J: 3", "  J: 3\n  w: [0, 0, 0, 0, 0, 0]") + simulator + STACK + WITH_LOG_LIK)
    assert run.code == 0 and run.json["arms"][0]["joint_log_lik"]["source"] == "model" and "Warning" not in run.text


def test_labels_cannot_be_pooled(project):
    project.write("p.py", "def pool(a, b): return {'N': 20, 'y': [*a['y'], *b['y']], 'site': a['site'] + b['site']}")
    text = OBSERVED.replace("{stack: {N: [y]}}", "{python: 'p.py:pool'}") + f"fit: {conjugate('exact')}"
    with pytest.raises(InputError, match="changes `site`, but only numbers can be pooled"):
        project.plan(text, "data.site=[a, b]")


def test_a_truth_source_that_two_fitters_return_must_be_told_apart(project):
    text = (
        OBSERVED
        + f"fit: {{python: '{ROOT / 'experiments' / 'conjugate_normal.py'}:fit'}}\narms: {{a: {{}}, b: {{}}}}\n"
    )
    with pytest.raises(InputError, match="several fitters return `exact`"):
        project.plan(text + "truth_from: exact")
    assert {arm.truth_from for _, arm in project.plan(text + "truth_from: b/exact").record.arms()} == {"b/exact"}


@pytest.mark.slow
def test_an_outcome_that_is_only_copied_is_refused(project):
    text = (ROOT / "experiments" / "posterior_lotka_volterra.yaml").read_text().replace("..", str(ROOT))
    with pytest.raises(InputError, match="add `lynx: lynx_rep` under `replicate`"):
        project.plan(
            text, "simulator.replicate.lynx=null", f"data=[{ROOT / 'experiments/data/lynx_hare.csv'}, {{T: 21}}]"
        )
