"""`sbc inspect`, `split_by` and `--junit`."""

import json
import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest

from sbccli.errors import InputError
from tests.support import CASES, CONJUGATE, NORMAL, conjugate


def test_cancelling(project):
    """Its ranks are uniform overall, so `all` fails one seed in 20, and is judged over five."""
    runs = [project.run(CASES / "cancelling.yaml", seed=seed, out=f"out{seed}") for seed in range(5)]
    summaries = [run.table("summary").set_index("subset") for run in runs]
    assert {run.code for run in runs} == {1} and sum(summary.status["all"] == "pass" for summary in summaries) >= 4
    for summary in summaries:
        assert summary.diagnosis["low level"].startswith("sits too low") and summary.n["low level"] == 250
        assert summary.diagnosis["high level"].startswith("sits too high")
    level, pit = runs[0].table("splits").value, runs[0].table("pit")
    assert summaries[0].z_mean["high level"] == pytest.approx(pit.z[level > level.median()].mean())
    assert set(runs[0].table("ecdf").subset) == {"all", "low level", "high level"}


@pytest.mark.slow
def test_splits_of_a_correct_fit_pass_and_show_where_fits_fail(project):
    splits = "split_by: {first: 'y[1]', most: 'y[2] > -2', size: N}"
    run = project.run(NORMAL + splits, "data.fail_above=2.2", n_sims=200, plots=True)
    assert run.code == 0 and "could not be drawn" not in run.text and "`split_by.size` is the same for all" in run.text
    assert set(run.summary.subset) == {"all", "low first", "high first", "low most", "high most"}
    assert {"split_by.png", "split_by_fits.png"} <= {path.name for path in (run.folder / "plots").iterdir()}
    assert (run.table("splits").query("name == 'first'").value > 2.2).tolist() == (
        run.table("fits").status == "failed"
    ).tolist()


@pytest.mark.parametrize(
    ("split", "message"),
    [("mu", "which the fit does not receive"), ("y", "not one real number"), ("mean(Y)", "did you mean `y`")],
)
def test_splits_that_cannot_work(project, split, message):
    with pytest.raises(InputError, match=message):
        project.plan(NORMAL + f"split_by: {{s: {split}}}")


@pytest.mark.parametrize("engine", ["stanli", "cmdstan"])
@pytest.mark.slow
def test_a_replay_is_exact_from_a_moved_report_and_its_script_repeats_it(project, engine):
    run = project.run(
        NORMAL + "arms: {usual: {}, '../=odd one': {data: {mirrored: 1, fail_above: 1.5}}}", f"fit.engine={engine}"
    )
    shutil.move(run.folder, moved := project.folder / "my runs, v2")
    (project.folder / "experiment.yaml").unlink()
    pit, fits = pd.read_csv(moved / "pit.csv").query("arm != 'usual'"), pd.read_csv(moved / "fits.csv")
    worst, failed = pit.sim[pit.z.abs().idxmax()], fits.query("status == 'failed'").sim.min()
    listed = project.sbc("inspect", moved).text
    assert (
        f"\n  {worst} " in listed
        and f"\n  {failed} " in listed
        and "y[1] is too large" in listed
        and "usual" not in listed
    )

    replay = project.sbc("inspect", moved, worst)
    (folder,) = (moved / "inspect").iterdir()
    assert replay.code == 0 and "identical to the stored fit" in replay.text and "could not be drawn" not in replay.text
    assert {"log.txt", "trace.png", "pairs.png"} <= {path.name for path in folder.iterdir()}
    assert json.loads((folder / "truth.json").read_text())["mu"] == pytest.approx(
        pit.query("sim == @worst and quantity == 'mu'").truth.item()
    )
    outputs = {path: pd.read_csv(path, comment="#") for path in folder.glob("*_output.csv")}
    for path in outputs:
        path.unlink()
    subprocess.run(["sh", folder / "repeat.sh"], check=True, capture_output=True)
    again = {path: pd.read_csv(path, comment="#") for path in outputs}
    assert outputs and all(len(again[path]) == len(before) for path, before in outputs.items())
    assert engine == "stanli" or all(again[path].equals(before) for path, before in outputs.items())

    assert "identical" in project.sbc("inspect", moved, failed, "--no-plots").text
    assert "y[1] is too large" in next((moved / "inspect").glob(f"sim_{failed}_*/log.txt")).read_text()
    assert project.sbc("inspect", moved, 31).code == 2


def test_replays_of_python_fitters_and_posterior_mode(project):
    project.write(
        "f.py",
        "import numpy as np\ndef fit(rng, data):\n    print('hello')\n    return {'mu': np.random.normal(size=100)}",
    )
    project.run(CONJUGATE + "fit: {python: 'f.py:fit'}", n_sims=5)
    assert "NOT the same" in project.sbc("inspect", "out", 2).text
    assert (project.folder / "out" / "inspect" / "sim_2" / "log.txt").read_text() == "hello\n"
    project.run(CASES / "posterior.yaml", n_sims=3, out="more")
    assert "identical" in project.sbc("inspect", "more", 3, "--no-plots").text
    assert json.loads((project.folder / "more" / "inspect" / "sim_3" / "data.json").read_text())["N"] == 40


def test_junit(project):
    project.write(
        "f.py", "def fit(rng, data):\n    assert data['y'][0] < 0, '<\\x01>'\n    return {'mu': rng.normal(size=100)}"
    )
    arms = f'arms: {{exact: {conjugate("exact")}, "<a&\\x02b>": {conjugate("narrow")}, '
    arms += "frail: {python: 'f.py:fit'}}\nexclude: joint_log_lik"
    run = project.run(CONJUGATE + arms, junit="results/junit.xml", n_sims=100)
    suites = ElementTree.parse(project.folder / "results" / "junit.xml").getroot()
    assert run.code == 1 and [suite.get("name").partition(" / ")[2] for suite in suites] == ["exact", "<a&?b>", "frail"]
    assert [(suite.get("tests"), suite.get("failures")) for suite in suites[:2]] == [("2", "0"), ("2", "1")]
    assert suites[1].find("*/failure").get("message").startswith("too narrow")
    assert "fits failed" in suites[2].find("*/error").get("message")
    # An old result must not stand for a run that never started.
    assert project.run("nonsense: 1", junit="results/junit.xml").code == 2
    assert not (project.folder / "results" / "junit.xml").exists()
    assert "not a JUnit file" in project.run(CONJUGATE + arms, junit="f.py").text and (project.folder / "f.py").exists()
