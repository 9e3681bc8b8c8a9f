"""`simulator.files` and `sbc simulate`."""

import json

import numpy as np
import pytest

from tests.elsewhere.support import FITS, FROM_FILES, MODEL, dataset, write_datasets, write_fits_of_simulated
from tests.support import CONJUGATE, NORMAL, conjugate

STAN = FROM_FILES + "model: model.stan\n"
PYTHON = FROM_FILES + f"fit: {conjugate('exact')}\n"


@pytest.fixture(autouse=True)
def model(project):
    project.write("model.stan", MODEL)


def simulate(project, experiment, *arguments):
    project.write("experiment.yaml", experiment)
    return project.sbc("simulate", "experiment.yaml", "--out", "sims", "--workers", 1, *arguments)


def read(project, name):
    return json.loads((project.folder / "sims" / name).read_text())


@pytest.mark.parametrize("count", [1, 3, 25])
@pytest.mark.parametrize("experiment", [STAN, PYTHON], ids=["stan", "python"])
def test_each_file_is_used_once_in_natural_order(project, experiment, count):
    write_datasets(project, count)
    run = project.run(experiment)
    assert run.code == (0 if count == 25 else 3), run.text
    truths = run.table("pit").query("quantity == 'mu'").truth
    assert truths.tolist() == pytest.approx([dataset(sim)["mu"] for sim in range(1, count + 1)])


@pytest.mark.parametrize(
    "written",
    [
        lambda values: values | {"mu": [values["mu"]], "N": [10], "label": ["first"]},
        lambda values: {"variables": {"mu": [values["mu"]]}, "generated": {"N": [10], "y": values["y"]}},
        lambda values: {"truth": {"mu": values["mu"]}, "data": {"y": values["y"], "N": 10.0}},
    ],
)
def test_json_as_r_writes_it(project, written):
    write_datasets(project, 12)
    clean = project.run(STAN, out="clean")
    for sim in range(1, 13):
        project.write(f"sims/sim_{sim}.json", json.dumps(written(dataset(sim)), indent=2))
    assert project.run(STAN).pit_bytes == clean.pit_bytes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"mu": 1, "y": [1,', "this is not JSON"),
        ('{"mu": 1, "N": 1}', "it lacks `y`"),
        ('{"mu": "NA", "N": 1, "y": [1]}', "'NA'"),
    ],
)
def test_faulty_files_cost_only_their_own_simulations(project, content, message):
    write_datasets(project, 50)
    for sim in (1, 2, 3):
        project.write(f"sims/sim_{sim}.json", content)
    run = project.run(PYTHON)
    assert run.code == 0 and run.json["fits"]["failed"] == 3
    assert message in run.text and all(f"sims/sim_{sim}.json" in run.text for sim in (1, 2, 3))
    write_datasets(project, 50)
    assert "47 of 50 fits are already" in project.run(PYTHON).text


@pytest.mark.parametrize("experiment", [STAN, PYTHON], ids=["stan", "python"])
def test_a_new_changed_or_removed_file_costs_no_other_fit(project, experiment):
    write_datasets(project, 15)
    project.run(experiment)
    write_datasets(project, 20)
    first = project.run(experiment)
    assert "15 of 20 fits are already" in first.text
    means = first.table("pit")["mean"].tolist()
    project.write("sims/sim_4.json", json.dumps(dataset(99)))
    run = project.run(experiment)
    assert "sims/sim_4.json was edited" in run.text and "19 of 20 fits are already" in run.text
    assert run.result.truth(4)["mu"] == dataset(99)["mu"] and first.result.truth(4)["mu"] == dataset(4)["mu"]
    (project.folder / "sims" / "sim_4.json").unlink()
    run = project.run(experiment)
    assert "19 of 19 fits are already" in run.text and run.table("pit")["mean"].tolist() == means[:3] + means[4:]
    assert "identical to the stored fit" in project.sbc("inspect", "out", 10, "--no-plots").text


@pytest.mark.usefixtures("time_for_the_cause")
def test_the_cause_is_found_with_no_more_datasets_than_there_are(project):
    write_datasets(project, 60)
    project.write("model.stan", MODEL.replace("normal(mu, 1)", "normal(mu + 1, 1)"))
    assert project.run(STAN).json["cause"] == "code"
    assert project.sbc("check", "experiment.yaml").code == 1


def test_a_simplex_that_jsonlite_has_rounded_is_still_one(project):
    project.write(
        "model.stan",
        """
        data { array[5] int y; } parameters { simplex[5] p; } model { y ~ multinomial(p); }
        generated quantities { real log_lik = multinomial_lpmf(y | p); }
        """,
    )
    simulator = "simulator: {prior: {p: 'dirichlet([1, 1, 1, 1, 1])'}, likelihood: {y: 'multinomial(p, 20)'}}"
    assert simulate(project, f"model: model.stan\nn_sims: 40\n{simulator}").code == 0
    for path in (project.folder / "sims").iterdir():
        path.write_text(json.dumps(json.loads(path.read_text(), parse_float=lambda text: round(float(text), 4))))
    run = project.run(STAN)
    assert run.code == 0 and run.table("pit").truth.min() > -100, run.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["simulator.files=none/*.json"], "no file matches `none/*.json`"),
        (["mode=posterior"], "`simulator.files` has its own"),
        (["accept=mean(y) > 0"], "cannot be drawn again"),
        (["simulator.python=sim.py"], "cannot be combined"),
        (["grid.N=[5, 10]"], "the files have their own"),
        (["split_by.truth=mu"], "which the fit does not receive"),
    ],
)
def test_refusals(project, settings, message):
    write_datasets(project, 12)
    run = project.run(STAN, *settings)
    assert run.code == 2 and message in run.text, run.text


def test_copies_of_one_dataset_are_refused(project):
    for sim in range(1, 21):
        project.write(f"sims/{sim}.json", json.dumps(dataset(sim % 10)))
    assert "it repeats itself" in project.run(STAN).text


def test_ensemble_and_budget_use_no_more_files_than_there_are(project):
    write_datasets(project, 12)
    assert "mu" in project.run(STAN, command="ensemble").table("ensemble").quantity.tolist()
    assert project.run(STAN, budget="1h").json["n_sims"] == 12


def test_simulate_writes_the_datasets_of_the_run(project):
    assert simulate(project, NORMAL).code == 0
    own = project.run(NORMAL, out="own")
    assert read(project, "truth_7.json") == {name: own.result.truth(7)[name] for name in ("mu", "sigma")}
    data = read(project, "data_7.json")
    assert data["y"] == own.result.data(7)["y"].tolist() and data["N"] == 5 and data["fail_above"] == "Infinity"
    for pattern in ("*", "data_*", "truth_{sim}"):
        run = project.run(NORMAL, "simulator=null", f"simulator.files=sims/{pattern}.json", "exclude=joint_log_lik")
        assert "Warning" not in run.text
        assert run.table("pit").truth.tolist() == own.table("pit").query("quantity != 'joint_log_lik'").truth.tolist()


@pytest.mark.parametrize("more", ["", FITS, FITS + "model: model.stan\n"], ids=["alone", "fits", "model"])
def test_simulate_then_fit_elsewhere_then_run(project, more):
    assert simulate(project, CONJUGATE + "quantities: [mu]\n" + more, "--n-sims", 50).code == 0
    assert (read(project, "data_1.json").keys(), read(project, "truth_1.json").keys()) == ({"N", "y"}, {"mu"})
    write_fits_of_simulated(project)
    run = project.run(CONJUGATE + (more or FITS))
    assert run.summary.status.to_dict() == {"mu": "pass", "joint_log_lik": "pass"} and run.json["n_sims"] == 50
    assert "the seed and the simulator" in project.run(CONJUGATE + (more or FITS), seed=1, out="other").text
    refused = project.run(CONJUGATE + (more or FITS), seed=1)
    assert refused.code == 2 and "is as it was in run 1, but `y` in its dataset has changed" in refused.text


def test_cmdstans_note_of_its_data_shows_a_changed_seed(project):
    simulate(project, CONJUGATE, "--n-sims", 12)
    write_fits_of_simulated(project)
    path = project.folder / "fits" / "1" / "draws.csv"
    path.write_text(f"# method = sample\n# file = {project.folder}/sims/data_1.json\n{path.read_text()}")
    assert project.run(CONJUGATE + FITS).code == 0
    run = project.run(CONJUGATE + FITS, seed=1)
    assert run.code == 2 and "which has another `y` than simulation 1" in run.text
    assert run.json["verdict"] == "pass"


def test_simulate_never_replaces_a_dataset(project):
    simulate(project, CONJUGATE, "--n-sims", 3)
    before = read(project, "data_1.json")
    run = simulate(project, CONJUGATE, "--n-sims", 5, "--seed", 1)
    assert run.code == 2 and "is never overwritten" in run.text and len(list(project.folder.glob("sims/*"))) == 6
    assert simulate(project, CONJUGATE, "--n-sims", 5).code == 0 and read(project, "data_1.json") == before


def test_a_simulation_without_a_dataset_is_not_waited_for(project):
    project.write(
        "sim.py",
        """
        def prior(rng, data):
            return {"mu": rng.normal()}

        def likelihood(rng, params, data):
            assert rng.random() > 0.05
            return {"y": rng.normal(params["mu"], 1, 10)}
        """,
    )
    experiment = "simulator: {python: sim.py}\nn_sims: 100\nalpha: 0.001\n" + FITS
    assert "gave no dataset" in simulate(project, experiment).text
    write_fits_of_simulated(project)
    run = project.run(experiment)
    assert run.code == 0 and run.json["fits"]["failed"] > 0, run.text


def test_a_grid_has_a_folder_for_each_scenario(project):
    grid = CONJUGATE + "n_sims: 20\ngrid: {N: [3, 30]}\n"
    simulate(project, grid)
    for size in (3, 30):
        assert len(read(project, f"N={size}/data_20.json")["y"]) == size
        write_fits_of_simulated(project, f"sims/N={size}", f"N={size}/")
    assert project.run(grid + FITS.replace("{sim}", "{scenario}/{sim}")).code == 0
    assert "would be a fit of both" in project.run(grid + FITS.replace("{sim}", "N=3/{sim}")).text


def test_a_fixed_truth_is_simulated_for_bias(project):
    fixed = CONJUGATE.replace("normal(0, 1)", "2") + "model: model.stan\nn_sims: 100\n" + FITS
    assert "--for bias" in simulate(project, fixed).text
    assert simulate(project, fixed, "--for", "bias").code == 0
    write_fits_of_simulated(project)
    assert project.run(fixed, command="bias").table("bias").bias[0] == pytest.approx(-2 / 11, abs=0.08)


def test_posterior_mode_writes_pooled_data_and_their_program(project):
    project.write("observed.json", json.dumps({"N": 10, "y": dataset(1)["y"]}))
    experiment = "mode: posterior\nmodel: model.stan\ndata: observed.json\nalpha: 0.001\nn_sims: 120\n" + FITS
    run = simulate(project, experiment + "simulator: from_model")
    assert "sims/model_pooled.stan" in run.text and (project.folder / "sims" / "model_pooled.stan").is_file()
    for path in (project.folder / "sims").glob("data_*"):
        data = json.loads(path.read_text())
        path.write_text(json.dumps({"y": [y for value in data.values() if isinstance(value, list) for y in value]}))
    write_fits_of_simulated(project)
    run = project.run(experiment + "simulator: from_model")
    assert run.summary.status.to_dict() == {"mu": "pass", "joint_log_lik": "pass"}, run.text


def test_truths_that_rounding_has_put_on_their_bound_are_refused(project):
    for sim in range(1, 101):
        rate = np.random.default_rng(sim).gamma(0.2)
        as_jsonlite = round(rate, 4) if rate > 1e-5 else float(f"{rate:.5g}")
        project.write(f"sims/{sim}.json", json.dumps({"mu": as_jsonlite, "N": 1, "y": [1]}))
    run = project.run(STAN)
    assert run.code == 2 and "too coarse for `mu`" in run.text and "digits = NA" in run.text


@pytest.mark.parametrize("truths", ["mode: posterior", "truth: posterior_mean", "mode: prior"])
def test_naming_the_files_changes_no_dataset(project, truths):
    project.write("observed.json", json.dumps({"N": 10, "y": dataset(1)["y"]}))
    experiment = f"{truths}\nmodel: model.stan\ndata: observed.json\nsimulator: from_model\nn_sims: 3\n"
    # The second would refuse to replace a file with other content.
    assert [simulate(project, experiment + more).code for more in ("", FITS)] == [0, 0]
