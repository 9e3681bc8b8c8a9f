"""A folder keeps every run, and never shows a result that its inputs no longer give."""

import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace

import pandas as pd
import pytest

from sbccli.runner.simulation import Simulate, Task
from sbccli.store.database import UPGRADED, Store
from tests.support import (
    CASES,
    CONJUGATE,
    FAULTS,
    MODELS,
    NORMAL,
    PYTHON_SIMULATOR,
    ROOT,
    conjugate,
)

STORES = ROOT / "tests" / "stores"
EXACT = CONJUGATE + f"fit: {conjugate('exact')}\nn_sims: 40\nseed: 1\n"


def test_a_mistyped_seed_loses_nothing(project):
    first = project.run(EXACT)
    pit, inputs = first.pit_bytes, (first.folder / "inputs" / "experiment.yaml").read_text()
    second = project.run(EXACT, seed=11)
    assert "seed 1 -> 11" in second.text and second.pit_bytes != pit and second.json["run"] == 2
    listed = project.sbc("report", "out", "--list").text.splitlines()
    assert listed[1].startswith("1 ") and listed[2].startswith("2 *") and "seed 1 -> 11" in listed[2]

    back = project.sbc("report", "out", "--run", 1, "--no-plots")
    assert back.pit_bytes == pit and (back.folder / "inputs" / "experiment.yaml").read_text() == inputs
    assert "Fitting" not in project.run(EXACT, seed=11).text
    missing = project.sbc("report", "out", "--run", 3)
    assert missing.code == 2 and "--run" in missing.text


def test_an_earlier_run_can_be_inspected_and_widened_after_its_code_changed(project):
    code = (CASES / "conjugate.py").read_text()
    text = CONJUGATE + "fit: {python: 'fit.py:narrow'}"
    project.write("fit.py", code)
    truth = project.run(text).table("pit").set_index(["sim", "quantity"]).truth[3, "mu"]
    project.write("fit.py", code.replace("sd / 2", "sd / 4"))
    assert "fit.py was edited" in project.run(text, seed=2).text
    replay = project.sbc("inspect", "out", "--run", 1, 3, "--no-plots")
    assert replay.code == 0 and "identical" in replay.text and "not identical" not in replay.text, replay.text
    assert json.loads((replay.folder / "inspect" / "run_1_sim_3" / "truth.json").read_text())["mu"] == pytest.approx(
        truth
    )
    widths = [project.sbc("widen", "out", "--run", run, "--no-plots").table("widen").k_z[0] for run in (1, 2)]
    assert widths == pytest.approx([2, 4], rel=0.2)


def test_two_experiments_of_one_name_keep_their_own_runs(project):
    paths = [
        project.write(f"{name}/e.yaml", EXACT.replace("N: 10", f"N: {size}")) for name, size in (("a", 3), ("b", 4))
    ]
    first = project.run(paths[0]).pit_bytes
    assert "the experiment a/e.yaml -> b/e.yaml" in project.run(paths[1]).text
    assert project.sbc("report", "out", "--run", 1, "--no-plots").pit_bytes == first


@pytest.mark.parametrize("engine", ["stanli", "cmdstan"])
def test_comments_and_layout_refit_nothing_and_errors_follow_the_lines(project, engine):
    source = (MODELS / "switchboard.stan").read_text()
    text = NORMAL.replace(str(MODELS / "switchboard.stan"), "model.stan") + f"n_sims: 3\nfit: {{engine: {engine}}}"
    text = text.replace("n_sims: 30\n", "")
    project.write("model.stan", source)
    first = project.run(text).pit_bytes
    edited = "// A new comment,\n// on two lines.\n" + source.replace(
        "  mu ~ normal(0, 1);", "mu  ~\nnormal(0, /* sd */ 1); // prior"
    )
    project.write("model.stan", edited)
    again = project.run(text)
    assert "Compiling" not in again.text and "Fitting" not in again.text and again.pit_bytes == first
    line = 1 + next(at for at, line in enumerate(edited.splitlines()) if "is too large" in line)
    assert f"line {line})" in project.run(text, "data.fail_above=-.inf", n_sims=2).text


@pytest.mark.parametrize("seed", [0, 1])
def test_a_module_that_is_imported_late_refits(project, seed):
    folder = project.copy(FAULTS / "late_import")
    arguments = [folder / "e.yaml", f"seed={seed}", "alpha=0.001"]
    assert project.run(*arguments).code == 0
    assert "Fitting" not in project.run(*arguments).text
    (folder / "helper.py").write_text("K = 0.1\n")
    edited = project.run(*arguments)
    assert edited.code == 1 and "helper.py was edited" in edited.text


@pytest.mark.parametrize(
    "reading",
    [
        "float(open('k.txt').read())",
        "np.loadtxt(Path(__file__).with_name('k.txt'))",
        "float(check_output('cat k.txt', shell=True))",
    ],
)
def test_so_does_a_file_that_the_code_opens(project, reading):
    project.write(
        "fit.py",
        f"""
        from pathlib import Path
        from subprocess import check_output
        import numpy as np

        def fit(rng, data):
            with open("log.txt", "a") as log:
                print("fitted", file=log)
            k = {reading} if abs(np.mean(data["y"])) > 0.6 else 1
            return {{"mu": rng.normal(np.sum(data["y"]) / 11, k * 11**-0.5, 100)}}
        """,
    )
    text = CONJUGATE + "fit: {python: 'fit.py:fit'}"
    project.write("k.txt", "1")
    assert project.run(text).code == 0
    project.write("k.txt", "0.1")
    edited = project.run(text)
    assert edited.code == 1 and "k.txt was edited" in edited.text
    project.write("k.txt", "1")
    back = project.run(text)
    assert back.code == 0 and "Fitting" not in back.text


@pytest.mark.parametrize("command", ["design", "bias"])
def test_an_answer_does_not_outlive_its_data(project, command):
    path = project.write("experiment.yaml", EXACT)
    answer = project.sbc(command, path, "--out", "out", "--no-plots").folder / f"{command}.csv"
    project.run(path)
    assert answer.exists()
    project.run(path, "data.N=3")
    assert not answer.exists()
    assert not (project.sbc("report", "out", "--no-plots").folder / answer.name).exists()


def test_a_stan_simulators_timeout_is_retried(project):
    text = NORMAL.replace("  likelihood:\n    y[N]: normal(mu, sigma)", f"  stan: {MODELS / 'likelihood_half.stan'}")
    (job,) = project.plan(text).jobs
    hurried = replace(job.source, simulator=replace(job.source.simulator, timeout=1e-6))
    diagnostics = Simulate((replace(job, source=hurried),))(Task(0, 1)).diagnostics
    assert diagnostics.simulator_failed and diagnostics.retry_on_resume


def test_an_error_that_only_speaks_of_a_timeout_is_not_retried(project):
    project.write(
        "sim.py",
        PYTHON_SIMULATOR.replace('    return {"y"', "    assert params['mu'] < 1.5, 'the timeout'\n    return {\"y\""),
    )
    text = f"data: {{N: 3}}\nsimulator: {{python: sim.py}}\nfit: {conjugate('exact')}"
    assert project.run(text).json["fits"]["failed"] > 0
    assert "Fitting" not in project.run(text).text


@pytest.fixture
def released(project, monkeypatch):
    """A folder with the store of sbc 0.2.0, and the libraries' versions as they were then."""
    (project.folder / "out").mkdir()
    shutil.copy(STORES / "format_2.sqlite", project.folder / "out" / "store.sqlite")
    project.write(
        "site-packages/sitecustomize.py",
        "import numpy, scipy\nnumpy.__version__, scipy.__version__ = '2.4.6', '1.17.1'",
    )
    monkeypatch.setattr("numpy.__version__", "2.4.6")
    monkeypatch.setattr("scipy.__version__", "1.17.1")
    # A forked worker would have the versions that its server has imported.
    monkeypatch.setattr("sbccli.workers.local.subprocess", subprocess)
    project.environment["PYTHONPATH"] = str(project.folder / "site-packages")
    return project


@pytest.mark.parametrize("name", ["python_simulator", "posterior", "stan_simulator"])
def test_python_fits_of_the_last_release_resume(released, toolchain, name):
    if name == "stan_simulator" and toolchain.version != "2.39.0":
        pytest.skip("the stored datasets were simulated with another CmdStan")
    settings = ["fit.engine=cmdstan"] if name == "stan_simulator" else []
    run = released.run(STORES / "format_2" / f"{name}.yaml", *settings)
    assert "12 of 12 fits are already in the store" in run.text, run.text
    pd.testing.assert_frame_equal(run.table("pit"), pd.read_csv(STORES / "format_2" / f"{name}.pit.csv"))


def test_but_not_after_a_module_changed_that_they_may_have_imported(project):
    folder = project.copy(FAULTS / "late_import")
    project.run(folder / "e.yaml", "alpha=0.001")
    with closing(sqlite3.connect(project.folder / "out" / "store.sqlite")) as connection:
        # As an upgrade leaves it.
        connection.execute("DELETE FROM files_read")
        connection.execute("DELETE FROM notes WHERE key LIKE 'versions of %'")
        Store(connection).set_note(UPGRADED, (folder / "helper.py").stat().st_mtime)
    (folder / "helper.py").write_text("K = 0.1\n")
    assert project.run(folder / "e.yaml", "alpha=0.001").code == 1


def test_optimised_fits_are_flagged_and_never_resumed(released):
    old = released.sbc("report", "out", "--no-plots")
    assert "stanc --O1" in old.text and (old.folder / "bias.csv").exists() and (old.folder / "widen.csv").exists()
    number, pit = old.json["run"], old.pit_bytes
    new = released.run(STORES / "format_2" / "arms.yaml")
    assert "12 of 24 fits are already in the store" in new.text and "no longer built with `stanc --O1`" in new.text
    assert "may be wrong" not in new.text
    assert released.sbc("report", "out", "--run", number, "--no-plots").pit_bytes == pit


def test_the_page_of_an_upgraded_folder_keeps_its_parts(released):
    assert released.sbc("widen", "out", "--no-plots").code == 0
    page = (released.folder / "out" / "report.html").read_text()
    assert re.findall(r'<section id="(\w+)"', page) == ["run", "widen", "bias", "details"]


def test_the_page_is_written_from_the_store_and_never_read(project):
    page = project.run(EXACT).folder / "report.html"
    page.write_text(page.read_text().replace("PASS", "EDITED BY HAND"))
    project.sbc("widen", "out", "--no-plots")
    whole = page.read_text()
    assert "EDITED" not in whole and "<h1>PASS" in whole and "<h1>WIDEN" in whole
    page.unlink()
    project.sbc("widen", "out", "--no-plots")
    assert page.read_text() == whole
