"""The cause after a verdict other than `pass`, and the evidence that `sbc inspect` shows for it."""

from xml.etree import ElementTree

import pytest

import sbccli
from tests.support import CONJUGATE, GALLERY, NORMAL, PYTHON_SIMULATOR, SWITCHBOARD

pytestmark = pytest.mark.usefixtures("time_for_the_cause")
MISTAKE, FIX = "scenarios=[version=mistake]", "scenarios=[version=fix]"
ENTRIES = sorted(path.stem for path in GALLERY.glob("*.yaml"))
OF_THE_SAMPLER = {"advi": "ADVI does not give", "funnel": "as it does in a funnel", "label_switching": "separate modes"}
TWO_MODES = """
data { real y; }
parameters { real a; }
model { a ~ normal(0, 5); y ~ normal(abs(a), 0.2); }
"""
MIRRORED = """
model: m.stan
n_sims: 100
simulator:
  prior: {a: 'normal(0, 5)'}
  likelihood: {y: 'normal(abs(a), 0.2)'}
"""
WRONG_PRIOR = PYTHON_SIMULATOR.replace("lognormal(0,", "lognormal(0.6,")
WITH_PYTHON = SWITCHBOARD + "simulator: {python: sim.py}"


def test_a_mistake_in_the_code_opens_every_summary(project):
    project.write("sim.py", WRONG_PRIOR)
    run = project.run(WITH_PYTHON, n_sims=60, junit="junit.xml")
    line = "Cause: the code. The code test finds that the model and the simulator differ in `sigma`."
    assert repr(run.result).startswith(f"{line}\nFAIL: ")
    assert (run.folder / "summary.md").read_text().split("\n\n")[1].startswith("Cause: the code.")
    page = (run.folder / "report.html").read_text()
    assert page.index("Cause: the code.") < page.index("<h1>")
    assert run.json["cause"] == "code" and run.json["arms"][0]["code_test"]["failures"][0]["quantity"] == "sigma"
    junit = ElementTree.parse(project.folder / "junit.xml")
    assert junit.find("*/properties/property").attrib == {"name": "cause", "value": "code"}
    assert next(junit.iter("failure")).get("message").startswith(line)
    assert "compare the model with the simulator" in run.text and "four chains" not in run.text


@pytest.mark.slow
def test_the_quantity_that_failed_needs_no_adjustment_for_the_others(project):
    project.write(
        "m.stan", "data { real y; } parameters { vector[200] a; } model { a ~ normal(0, 1); y ~ normal(a[1], 9); }"
    )
    simulator = """
        def prior(rng, data): return {"a": rng.normal([0, 1] + [0] * 198)}
        def likelihood(rng, params, data): return {"y": rng.normal(params["a"][0], 9)}
    """
    project.write("sim.py", simulator)
    run = project.run("model: m.stan\nsimulator: {python: sim.py}", n_sims=80)
    test = run.json["arms"][0]["code_test"]
    ((quantity, p),) = (failure.values() for failure in test["failures"])
    assert (test["n_sims"], quantity) == (25, "a[2]") and p < 0.001 < 200 * p


def test_separate_modes_are_put_down_to_the_sampler_and_shown(project):
    project.write("m.stan", TWO_MODES)
    run = project.run(MIRRORED)
    assert run.result.cause == "sampler" and "as they do in separate modes" in run.text
    assert "compare the model with the simulator" not in run.text

    again = project.run(MIRRORED)
    assert "itting" not in again.text and "Testing the code" not in again.text and again.json == run.json
    assert sbccli.load(run.folder).cause == "sampler"

    (refits,) = (table for table in run.result.inspect().tables if table.title == "Refits with four chains")
    sim, rhat = refits.rows[0]
    shown = project.sbc("inspect", "out", "--chains", "--no-plots")
    assert float(rhat) > 1.5 and f"R-hat {rhat[:3]}" in shown.text
    assert "The mean of each chain" in shown.text and "the chains disagree" in shown.text
    assert len(list((run.folder / "inspect" / f"sim_{sim}_chains").glob("step*_output.csv"))) == 4


def test_a_mistake_beside_separate_modes_is_still_found(project, without_densities):
    project.write("m.stan", TWO_MODES.replace("0.2", "0.1"))
    assert project.run(MIRRORED).result.cause == "code"


def test_a_missing_constraint_is_not_put_down_to_the_sampler(project, monkeypatch):
    monkeypatch.setattr("sbccli.readings.calibration.cause.search.TIMES_THE_RUN", 1)
    project.write("m.stan", TWO_MODES)
    run = project.run(MIRRORED, "simulator.prior.a=half_normal(5)")
    assert (run.code, run.result.cause) == (1, "unknown") and "as when a constraint is missing" in run.text


@pytest.mark.slow
def test_a_mistake_behind_an_approximation_is_found(project, without_densities):
    wrong = "simulator.likelihood.y=normal(a + b * age, 1.05 * sigma)"
    assert project.run(GALLERY / "advi.yaml", MISTAKE, wrong, n_sims=100, workers=2).result.cause == "code"


def test_without_a_truth_for_every_parameter_it_is_unknown(project):
    project.write(
        "m.stan", TWO_MODES.replace("real a;", "real a; real b;").replace("model {", "model { b ~ normal(0, 1);")
    )
    run = project.run(MIRRORED, "exclude=[b]", n_sims=40)
    assert (run.code, run.result.cause) == (1, "unknown") and "there is none for `b`" in run.text


def test_without_time_it_is_unknown(project, monkeypatch):
    monkeypatch.setattr("sbccli.readings.calibration.cause.search.SHARE_OF_RUN", 0)
    project.write("m.stan", TWO_MODES)
    run = project.run(MIRRORED, n_sims=40)
    assert (run.code, run.result.cause) == (1, "unknown") and "Run it with `effort: code`" in run.text


def test_a_false_alarm_is_put_down_to_neither(project, monkeypatch):
    monkeypatch.setattr("sbccli.readings.calibration.cause.search.TIMES_THE_RUN", 2)
    # At this alpha most runs of a correct model fail.
    runs = (project.run(NORMAL, "alpha=0.49", seed=seed, out=f"out{seed}") for seed in range(1, 30))
    run = next(run for run in runs if run.code == 1)
    assert run.result.cause == "unknown" and "may be a false alarm" in run.text


def test_an_early_stop_has_a_cause(project):
    project.write("sim.py", WRONG_PRIOR)
    run = project.run(WITH_PYTHON, n_sims=200, fail_fast=True)
    assert run.json["stopped_early_at"] and run.result.cause == "code"


def test_a_simulator_from_the_model_cannot_differ_from_it(project):
    project.write("m.stan", TWO_MODES)
    experiment = (
        "model: m.stan\ndata: {y: 3}\nsimulator: from_model\nmode: posterior\nfit: {chains: 1, iter_sampling: 300}"
    )
    run = project.run(experiment, n_sims=60)
    assert (run.code, run.result.cause) == (1, "sampler") and "Testing the code" not in run.text


def test_only_stan_arms_have_one(project):
    project.write("fit.py", "def fit(rng, data): return {'mu': rng.normal(3, 1, 100)}")
    run = project.run(CONJUGATE + "fit: {python: 'fit.py:fit'}", n_sims=30)
    assert run.code == 1 and run.json["cause"] is None and "Cause" not in run.text


def test_inspect_lists_first_the_fits_whose_draws_all_miss_the_truth(project):
    fit = """
        def fit(rng, data):
            mean = data["y"].sum() / 11
            return {"mu": rng.normal(mean, 11**-0.5, 100) if mean < 1.2 else [2.0] * 100}
    """
    project.write("fit.py", fit)
    run = project.run(CONJUGATE + "fit: {python: 'fit.py:fit'}", n_sims=60)
    stuck = run.table("pit").query("quantity == 'mu' and sd == 0").sim.tolist()
    first, furthest = run.result.inspect().tables
    assert stuck and "all miss the truth" in first.title and [int(row[0]) for row in first.rows] == stuck
    assert int(furthest.rows[0][0]) in stuck
    assert run.result.inspect(stuck[0], plots=False).tables[0].rows[0][0] in ("mu", "joint_log_lik")
    assert "refits with NUTS" in project.sbc("inspect", "out", "--chains").text


def test_divergent_fits_are_listed_and_can_be_left_out(project, monkeypatch):
    monkeypatch.setattr("sbccli.readings.calibration.cause.search.SHARE_OF_RUN", 0)
    settings = (
        MISTAKE,
        "data.J=3",
        "simulator.prior.tau=half_normal(0.3)",
        "fit={chains: 1, iter_sampling: 200, draws: 10}",
    )
    run = project.run(GALLERY / "funnel.yaml", *settings, n_sims=80)
    fits, pit = run.table("fits"), run.table("pit")
    clean = fits.sim[fits.divergences == 0]
    (listed,) = (table for table in run.result.inspect().tables if "diverged" in table.title)
    assert 0 < len(clean) == 80 - len(listed.rows) and int(listed.rows[0][0]) == fits.sim[fits.divergences.idxmax()]

    again = project.sbc("report", "out", "--without-divergent", "--no-plots")
    assert f"without the {len(listed.rows)} fits that diverged" in again.text or again.json["verdict"] == "inconclusive"
    assert again.json["without_divergent"] and again.table("pit").equals(
        pit[pit.sim.isin(clean)].reset_index(drop=True)
    )
    assert run.result.runs.verdict.tolist() == [run.result.verdict]
    assert project.sbc("report", "out", "--no-plots").table("pit").equals(pit)


def test_the_gallery_is_in_the_manual_and_among_the_examples(project):
    page = (GALLERY.parents[1] / "docs" / "gallery.md").read_text()
    assert len(ENTRIES) >= 12 and all(f"`{name}`" in page for name in ENTRIES)
    assert project.sbc("init", "--example", "off_by_one", "--out", "copy").code == 0
    assert "different densities" in project.sbc("check", "copy/off_by_one.yaml").text


@pytest.mark.slow
@pytest.mark.parametrize("name", ENTRIES)
def test_the_gallery(project, without_densities, name):
    path = GALLERY / f"{name}.yaml"
    assert project.run(path, FIX, "fit.effort=code", "alpha=0.001", n_sims=300).code == 0
    if name not in OF_THE_SAMPLER:
        assert project.run(path, MISTAKE, "fit.effort=code", n_sims=500).result.cause == "code"
        return
    run = project.run(path, MISTAKE, workers=2, n_sims=200 if name == "funnel" else 100)
    assert run.result.cause == "sampler" and OF_THE_SAMPLER[name] in run.text
