"""`fit.files`."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import sbccli
from sbccli.values import cell_columns, cells_of
from tests.elsewhere.support import FITS, FROM_FILES, MODEL, dataset, draws_for, write_datasets, write_fit, write_fits
from tests.elsewhere.test_formats import FORMATS
from tests.support import CASES, NORMAL

BOTH = FROM_FILES + FITS


@pytest.fixture
def files(project):
    write_datasets(project, 40)
    write_fits(project, range(1, 41))
    return project


def test_ranks_equal_a_direct_count(files):
    run = files.run(BOTH)
    assert (run.code, run.json["n_sims"]) == (0, 40), run.text
    counted = [(draws_for(dataset(sim)["y"], sim)[3::4] < dataset(sim)["mu"]).sum() for sim in range(1, 41)]
    assert run.table("pit")["rank"].tolist() == counted
    assert run.result.data(7)["y"].tolist() == dataset(7)["y"] and run.result.truth(7) == {"mu": dataset(7)["mu"]}


def test_a_narrow_posterior_fails_and_can_be_widened_and_is_not_called_misnumbered(project):
    write_datasets(project, 200)
    write_fits(project, range(1, 201), width=0.5)
    run = project.run(BOTH)
    assert run.code == 1 and "too narrow" in run.text and "misnumbered" not in run.text
    with project.inside():
        widened = run.result.widen(apply="fits/1/draws.csv", plots=False)
    assert widened.widen["k_z"][0] == pytest.approx(2, abs=0.25)
    assert pd.read_csv(project.folder / widened.applied.paths[0]).mu.std() == pytest.approx(11**-0.5, rel=0.2)


def test_our_own_draws_give_the_same_ranks_when_read_back(project):
    own = project.run(CASES / "schools.yaml", "n_sims=30", out="own")
    for sim in range(1, 31):
        columns = {
            cell: column
            for name, draws in own.result.draws(sim).items()
            if name != "joint_log_lik"
            for cell, column in zip(cells_of(name, draws[0, ...]), cell_columns(draws).T, strict=True)
        }
        write_fit(project, sim, columns)
    pattern = f"fit={{files: '{project.folder}/fits/{{sim}}/*.csv'}}"
    read = project.run(CASES / "schools.yaml", "fit=null", pattern, "n_sims=30")
    assert read.code == own.code == 0, read.text
    key = ["sim", "quantity"]
    pd.testing.assert_frame_equal(*(run.table("pit").set_index(key).sort_index() for run in (own, read)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "fit",
    [
        "{engine: cmdstan, chains: 2, iter_warmup: 30, iter_sampling: 200, adapt_delta: 0.3, max_treedepth: 2}",
        "{method: meanfield}",
        "{method: fullrank}",
        "{method: pathfinder}",
        "{method: laplace}",
    ],
)
def test_cmdstans_files_give_the_ranks_and_diagnostics_of_our_own_fits(project, fit):
    own = project.run(f"{NORMAL}fit: {fit}", "n_sims=3", out="own")
    for sim in (1, 2, 3):
        with project.inside():
            replay = own.result.inspect(sim, plots=False).folder
        (project.folder / "fits" / str(sim)).mkdir(parents=True)
        for path in replay.glob("step*_output.csv"):
            shutil.copy(path, project.folder / "fits" / str(sim))
    read = project.run(NORMAL + FITS, "n_sims=3")
    assert read.table("pit")["rank"].tolist() == own.table("pit")["rank"].tolist(), read.text
    assert read.table("arms").method[0] == own.table("arms").method[0]
    columns = ["rhat", "ess", "divergences", "treedepth_hits", "distinct_draws"]
    pd.testing.assert_frame_equal(read.table("fits")[columns], own.table("fits")[columns])


def test_tables_get_diagnostics(files):
    for sim in range(1, 41):
        mu = np.repeat(draws_for(dataset(sim)["y"], sim, count=20), 20)
        write_fit(files, sim, {"mu": mu, ".chain": np.repeat([1, 2], 200), "divergent__": np.arange(400) < sim})
    run = files.run(BOTH)
    fits = run.table("fits")
    assert run.code == 3 and "sample longer" in run.text
    assert fits.divergences.tolist() == list(range(1, 41)) and (fits.status == "short").all() and fits.rhat.max() > 1.05


def test_tables_that_are_thinned_already_are_judged_as_a_run(files):
    write_fits(files, range(1, 41), count=100)
    assert files.run(BOTH).json["fits"]["ok"] == 40
    for sim in range(1, 41):
        write_fit(files, sim, {"mu": np.sort(draws_for(dataset(sim)["y"], sim, count=100))})
    run = files.run(BOTH)
    assert run.code == 3 and "Successive draws are correlated" in run.text


def test_missing_fits_interrupt_the_run_until_they_come(files):
    whole = files.run(BOTH, out="whole")
    shutil.rmtree(files.folder / "fits" / "7")
    run = files.run(BOTH)
    assert run.code == 130 and "1 simulation has no fit yet, such as `fits/7/*.csv`" in run.text
    assert files.run(BOTH, command="bias", out="bias").code == 130
    write_fits(files, [7])
    run = files.run(BOTH)
    assert "39 of 40 fits are already" in run.text and run.pit_bytes == whole.pit_bytes and len(run.result.runs) == 1


def test_a_changed_file_is_read_again_and_the_earlier_run_is_kept(files):
    first = files.run(BOTH).table("pit")
    path = write_fit(files, 5, {"mu": draws_for(dataset(5)["y"], 5) + 100})
    run = files.run(BOTH)
    assert "fits/5/draws.csv was edited" in run.text and "39 of 40 fits are already" in run.text
    assert run.table("pit").compare(first).index.tolist() == [4] and run.table("pit")["rank"][4] == 0
    path.touch()
    assert "40 of 40 fits are already" in files.run(BOTH).text
    shutil.rmtree(files.folder / "fits")
    shutil.rmtree(files.folder / "sims")
    earlier = sbccli.load(run.folder, run=1)
    assert earlier.pit["rank"].tolist() == first["rank"].tolist() and earlier.data(1)["N"] == 10


@pytest.mark.parametrize("sim", [1, 20])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it needs a row of column names"),
        ("mu,lp__\n1,2\n3,4\n5", "may be cut off"),
        ("mu\n1\n2\n", "it has 2 draws, and 100 are to be ranked"),
        ("mu.1,mu.2\n" + "1,2\n" * 100, "`mu` is shape [2] here, but its truth is a single number"),
        ("mu\n" + "NA\n" * 100, "all its draws are missing values"),
        ("nu\n" + "1\n" * 100, "it lacks `mu`"),
        ("mu,.chain\n" + "1,1\n" * 100 + "1,2\n" * 50, "the chains have from 50 to 100 draws"),
    ],
)
def test_a_faulty_file_costs_only_its_own_simulation(files, sim, content, message):
    files.write(f"fits/{sim}/draws.csv", content)
    run = files.run(BOTH)
    assert run.code == 0 and run.json["fits"]["failed"] == 1
    assert f"fits/{sim}/draws.csv" in run.text and message in run.text
    write_fits(files, [sim])
    assert files.run(BOTH).json["fits"]["ok"] >= 39 and len(run.result.runs) == 1


def as_cmdstan(draws, data_file):
    return f"# method = sample\n# num_samples = {len(draws)}\n# file = {data_file}\nmu\n" + "".join(
        f"{mu}\n" for mu in draws
    )


def test_chains_of_two_fits_in_one_folder_are_not_mixed(files):
    for name in ("draws", "older"):
        files.write(f"fits/9/{name}.csv", as_cmdstan(draws_for(dataset(9)["y"], len(name)), f"{name}.json"))
    shutil.copy(files.folder / "fits/10/draws.csv", files.folder / "fits/10/copy.csv")
    run = files.run(BOTH)
    assert "fits/9/older.csv: it is not of the same fit" in run.text and "repeats the draws" in run.text


def test_fits_that_do_not_pair_up_are_refused(files):
    def refusal(experiment=BOTH, *settings):
        run = files.run(experiment, *settings)
        assert run.code == 2, run.text
        return run.text

    assert "does not say which fit" in refusal(FROM_FILES + "fit: {files: fits/*.csv}")
    assert "did you mean `{sim}`" in refusal(BOTH.replace("{sim}", "{SIM}"))
    assert "no file matches `fit/{sim}/*.csv`" in refusal(BOTH.replace("fits/", "fit/"))
    assert "only 40 datasets" in refusal(BOTH, "n_sims=41")
    for number in (0, 41):
        write_fits(files, [1], lambda _, number=number: number)
        assert f"fits/{number}/draws.csv has no dataset" in refusal()
        shutil.rmtree(files.folder / "fits" / str(number))
    write_fits(files, [3], lambda _: 4)
    assert "fits/3/draws.csv and fits/4/draws.csv have the same draws" in refusal()
    files.write("fits/4/draws.csv", as_cmdstan(draws_for(dataset(5)["y"], 5), "sims/sim_5.json"))
    assert "CmdStan fitted it to sims/sim_5.json, the data of simulation 5" in refusal()


@pytest.mark.parametrize("number", [lambda sim: sim - 1, lambda sim: sim + (sim > 20)], ids=["from 0", "a gap"])
def test_numbers_in_the_names_pair_files_only_if_that_is_asked_for(project, number):
    write_datasets(project, 40, lambda sim: f"sim_{number(sim):03}")
    write_fits(project, range(1, 41), number)
    run = project.run(BOTH)
    assert run.code == 2 and "write `{sim}` for that number in `simulator.files` too" in run.text
    run = project.run(BOTH.replace("sims/*", "sims/sim_{sim}"))
    assert run.code == 0 and run.table("pit")[["truth", "mean"]].corr().iloc[0, 1] > 0.9


AS_TEXT = sorted(range(1, 121), key=str)


@pytest.mark.parametrize(
    ("dataset_of", "words"),
    [
        (lambda fit: fit % 120 + 1, "simulation 1 to 119, fit k follows the truths of dataset k + 1"),
        (lambda fit: fit - (fit > 60), "fit k follows the truths of dataset k - 1"),
        (lambda fit: AS_TEXT[fit - 1], "sorted as text"),
        (lambda fit: fit + 1000, "their estimates vary, but do not follow the truths"),
    ],
)
def test_misnumbering_is_named(project, dataset_of, words):
    write_datasets(project, 120)
    for fit in range(1, 121):
        write_fit(project, fit, {"mu": draws_for(dataset(dataset_of(fit))["y"], fit)})
    run = project.run(BOTH)
    assert run.code == 1 and words in run.json["arms"][0]["misnumbering"]
    assert run.text.index("misnumbered") < run.text.index("FAIL")
    assert project.sbc("widen", "out").code == 2
    assert project.run(BOTH, command="bias").code == 3


@pytest.mark.parametrize("wrong", [lambda draws: -draws, lambda draws: draws + 5, lambda draws: 0.1 * draws])
def test_other_faults_are_not_called_misnumbering(project, wrong):
    write_datasets(project, 100)
    for sim in range(1, 101):
        write_fit(project, sim, {"mu": wrong(draws_for(dataset(sim)["y"], sim))})
    run = project.run(BOTH)
    assert run.code == 1 and run.json["arms"][0]["misnumbering"] is None


@pytest.mark.parametrize(("truth", "digits"), [(1 / 3, "%.6g"), (0.3333, "%.17g")])
def test_rounding_does_not_decide_a_rank(project, truth, digits):
    for sim in range(1, 41):
        values = (
            dataset(sim)
            if truth == 1 / 3
            else json.loads(json.dumps(dataset(sim)), parse_float=lambda text: round(float(text), 4))
        )
        project.write(f"sims/{sim}.json", json.dumps(values | {"third": truth}))
        write_fit(project, sim, {"mu": draws_for(values["y"], sim), "third": 1 / 3}, float_format=digits)
    run = project.run(BOTH)
    assert run.code == 0 and run.summary.status["third"] == "constant"
    assert ("rounded to 4 decimals" in run.text) == (truth == 0.3333)


@pytest.mark.parametrize("fit", [FITS, "fit: {python: 'fit.py:fit'}"], ids=["files", "python"])
def test_a_fixed_truth_is_refused_if_the_fit_holds_another_constant(project, fit):
    project.write("fit.py", "def fit(rng, data):\n    return {'mu': rng.normal(size=100), 'third': [0.5] * 100}")
    for sim in range(1, 41):
        halves = {"truth": {"mu": dataset(sim)["mu"], "third": 1 / 3}, "data": {"y": dataset(sim)["y"]}}
        project.write(f"sims/{sim}.json", json.dumps(halves))
        write_fit(project, sim, {"mu": draws_for(dataset(sim)["y"], sim), "third": 0.5}, float_format="%.6g")
    run = project.run(FROM_FILES + fit)
    assert run.code == 2 and "`third` never moves" in run.text, run.text


def test_draws_of_another_program_are_not_widened_by_files_of_a_model(files):
    files.write("model.stan", MODEL)
    files.write("real.csv", "# model = other_model\nmu\n1\n2\n")
    files.run(BOTH + "model: model.stan")
    refused = files.sbc("widen", "out", "--no-plots", "--apply", "real.csv")
    assert refused.code == 2 and "CmdStan calls it `other`" in refused.text, refused.text


def test_a_model_catches_fits_that_ignore_their_data(files):
    files.write("model.stan", MODEL)
    assert files.run(BOTH + "model: model.stan").summary.status.to_dict() == {"mu": "pass", "joint_log_lik": "pass"}
    for sim in range(1, 41):
        write_fit(files, sim, {"mu": draws_for([], sim), "unknown": 1})
    run = files.run(BOTH)
    assert (
        run.code == 0 and "a fit that ignores its data could pass" in run.text and "`unknown`: not tested" in run.text
    )
    run = files.run(BOTH + "model: model.stan")
    assert run.summary.status["joint_log_lik"] == "fail" and "--set fit.effort=code" in run.text
    assert files.run(BOTH + "model: model.stan", "fit.effort=code").code == 0


def test_files_beside_other_arms(files):
    files.write("model.stan", MODEL)
    arms = f"arms: {{stan: {{}}, r: {FITS[5:-1]}, python: {{python: '{CASES}/conjugate.py:exact'}}}}\nbaseline: stan\n"
    run = files.run(FROM_FILES + "model: model.stan\n" + arms)
    assert run.table("arms").verdict.tolist() == ["pass"] * 3, run.text
    means = run.table("pit").query("quantity == 'mu'").pivot(index="sim", columns="arm", values="mean")
    assert means.corr().min().min() > 0.99
    replay = files.sbc("inspect", "out", 3, "--arm", "r", "--no-plots")
    assert "identical to the stored fit" in replay.text and "fits/3/draws.csv" in replay.text
    assert files.sbc("bias", "out", "--no-plots").code == files.sbc("design", "out", "--no-plots").code == 0


def test_a_table_of_arviz_is_widened_element_by_element(project):
    project.write(
        "fit.py",
        """
        def fit(rng, data):
            return {"th": rng.normal(data["y"] / 2, [0.5**0.5, 0.5**1.5], (100, 2))}
        """,
    )
    simulator = "simulator: {prior: {'th[2]': 'normal(0, 1)'}, likelihood: {y: 'normal(th, 1)'}}\n"
    run, table = project.run(simulator + "fit: {python: 'fit.py:fit'}"), FORMATS / "arviz_posterior.csv"
    widened = run.result.widen(apply=table, to=project.folder / "widened", plots=False)
    ratios = pd.read_csv(widened.applied.paths[0]).std() / pd.read_csv(table).std()
    assert ratios[["('th[0]', 'Zed x')", "('th[1]', 'Abe')"]].tolist() == pytest.approx([1, 2], rel=0.15)


def test_the_first_fits_do_not_decide_what_is_tested(project):
    for sim in range(1, 41):
        values, size = dataset(sim), 0 if sim < 30 else 1 + sim % 2
        b = np.random.default_rng(sim).normal(size=size).tolist()
        project.write(f"sims/{sim}.json", json.dumps(values | {"tau": values["mu"], "b": b[0] if size == 1 else b}))
        far = {"tau": 9} if sim > 3 else {}
        columns = {name: draws_for([], sim) + 9 for name in [*far, *(f"b[{at + 1}]" for at in range(size))]}
        write_fit(project, sim, {"mu": draws_for(values["y"], sim)} | columns)
    run = project.run(BOTH)
    assert run.summary.status.to_dict() == {"mu": "pass", "tau": "fail", "b[1]": "fail", "b[2]": "fail"}
    assert run.summary.n["b[1]"] == 11 and "fits/1/draws.csv: it lacks `tau`" in run.text


def test_a_truth_without_draws_is_named(project):
    for sim in range(1, 41):
        project.write(f"sims/{sim}.json", json.dumps(dataset(sim) | {"tau": sim}))
    write_fits(project, range(1, 41))
    assert "`N`, `tau`, `y` taken as data" in project.run(BOTH).text


@pytest.mark.parametrize(("digits", "offset", "code"), [("%.2f", 0, 0), ("%.6g", 50_000, 0), ("%.6g", 500_000, 2)])
def test_coarse_draws_tie_or_are_refused(project, digits, offset, code):
    for sim in range(1, 41):
        project.write(f"sims/{sim}.json", json.dumps(dataset(sim) | {"mu": dataset(sim)["mu"] + offset}))
        write_fit(project, sim, {"mu": draws_for(dataset(sim)["y"], sim) + offset}, float_format=digits)
    run = project.run(BOTH)
    assert run.code == code and ("too coarse for the posterior of `mu`" in run.text) == bool(code), run.text


def test_fits_of_a_discrete_parameter_may_be_alike(project):
    for sim in range(1, 41):
        project.write(f"sims/{sim}.json", json.dumps({"z": sim % 2, "y": sim % 2 + sim / 1000}))
        write_fit(project, sim, {"z": [sim % 2] * 400})
    run = project.run(BOTH)
    assert "Nothing was ranked" in run.text and run.json["fits"]["ok"] == 40


@pytest.mark.parametrize(("shift", "verdict"), [(0, "inconclusive"), (0.5, "fail")])
def test_a_shared_seed_explains_only_a_slight_rejection(project, shift, verdict):
    write_datasets(project, 300)
    noise = np.random.default_rng(0).normal(size=100)
    # As one unlucky seed gives them.
    noise += 0.3 - noise.mean()
    for sim in range(1, 301):
        write_fit(project, sim, {"mu": sum(dataset(sim)["y"]) / 11 + noise / 11**0.5 + shift})
    run = project.run(BOTH)
    assert run.json["verdict"] == verdict and ("share one seed" in run.text) == (not shift)
