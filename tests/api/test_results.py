"""What the functions of the API return, and that they leave the caller alone."""

import os
import signal
import sys
import threading

import numpy as np
import pandas as pd
import plotnine
import pytest
from scipy import stats

import sbccli
from sbccli.report.progress import Progress
from tests.support import CASES, CONJUGATE, NORMAL, ROOT, Project, conjugate

EXPERIMENTS = ROOT / "experiments"
ARMS = CONJUGATE + f"arms: {{exact: {conjugate('exact')}, narrow: {conjugate('narrow')}}}\nbaseline: exact\n"


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("grid"))
    return project.run(ARMS + "grid: {N: [3, 10]}\nsplit_by: {level: mean(y)}\nn_sims: 60").result


def assert_tables_are_the_csvs(result):
    assert result.tables
    for name in result.tables:
        written = pd.read_csv(result.folder / f"{name}.csv")
        # A CSV cannot tell empty text from a missing number.
        ours = getattr(result, name).astype(object).replace("", np.nan)
        pd.testing.assert_frame_equal(ours, written.astype(object), rtol=1e-12, atol=0, obj=name)


def test_tables_equal_the_csvs(grid):
    assert {"summary", "pit", "fits", "compare", "splits"} <= set(grid.tables) <= set(dir(grid))
    assert grid.pit.pit.dtype == float and grid.pit.sim.dtype == np.int64
    for result in (grid, sbccli.load(grid.folder), grid.widen(plots=False)):
        assert_tables_are_the_csvs(result)
    assert not hasattr(grid, "bias") and (grid.verdict, grid.exit_code) == ("fail", 1)


@pytest.mark.parametrize(
    ("command", "experiment", "quantity"),
    [
        ("design", EXPERIMENTS / "media_mix_design.yaml", None),
        ("design", ARMS + "n_sims: 30", "mu"),
        ("bias", ARMS + "n_sims: 30", "mu"),
        ("ensemble", EXPERIMENTS / "roi_ensemble.yaml", "best_roi"),
    ],
)
def test_so_do_those_of_the_other_commands(project, command, experiment, quantity):
    result = project.run(experiment, command=command).result
    assert_tables_are_the_csvs(result)
    assert result.verdict is None and repr(result).startswith(command.upper())
    assert all(isinstance(result.plot(name), plotnine.ggplot) for name in result.plots) and result.plots
    if quantity:
        assert result.plot(result.plots[-1], quantities=quantity).data.panel.nunique() == (
            1 if command == "ensemble" else 2
        )


@pytest.mark.filterwarnings("error::plotnine.exceptions.PlotnineWarning")
def test_plots_are_drawn_without_warnings_whatever_their_names(project):
    result = project.run(ARMS.replace("narrow:", "'$\\bad{$':"), n_sims=30).result
    for plot in (result.widen(plots=False).plot(), result.plot(), result.plot("compare")):
        plot.save(project.folder / "plot.png", verbose=False)
        assert (project.folder / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_plot_can_be_narrowed_changed_and_saved(grid, tmp_path):
    plot = grid.plot("ecdf_difference", quantities=["mu"], arms="narrow", scenarios="N=3")
    assert plot.data.panel.nunique() == 3
    (plot + plotnine.labs(title="Mine")).save(tmp_path / "mine.pdf", verbose=False)
    assert (tmp_path / "mine.pdf").read_bytes().startswith(b"%PDF")


def test_one_simulation_agrees_with_pit_csv_and_with_the_closed_form(grid):
    which = {"arm": "exact", "scenario": "N=10"}
    draws, truth, data = (read(7, **which) for read in (grid.draws, grid.truth, grid.data))
    row = grid.pit.query("arm == 'exact' and scenario == 'N=10' and sim == 7 and quantity == 'mu'").iloc[0]
    assert data.keys() == {"N", "y"} and truth.keys() == draws.keys() == {"mu", "joint_log_lik"}
    assert truth["mu"] == row.truth and data["N"] == len(data["y"]) == 10
    assert truth["joint_log_lik"] == pytest.approx(stats.norm.logpdf(data["y"], truth["mu"]).sum())
    assert row["mean"] == pytest.approx(data["y"].sum() / 11, abs=0.15)


def test_the_data_of_a_posterior_refit_are_the_pooled_ones(project):
    result = project.run(CASES / "posterior.yaml", n_sims=2).result
    data, observed = result.data(2), pd.read_csv(CASES / "observed.csv").y.tolist()
    assert data["N"] == 40 and data["y"][:20].tolist() == observed
    assert data["y"][20:].tolist() == result.truth(2)["y in the replicate"].tolist()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda result: result.draws(1), "several arms or scenarios"),
        (lambda result: result.draws(61, arm="exact", scenario="N=3"), "no simulation 61"),
        (lambda result: result.truth(0, arm="exact", scenario="N=3"), "no simulation 0"),
        (lambda result: result.draws(1.5), "must be a whole number"),
        (lambda result: result.data(1, arm="exakt"), "did you mean `exact`"),
        (lambda result: result.plot("ecdf_diference"), "did you mean `ecdf_difference`"),
        (lambda result: result.plot(quantities="nu"), "`nu` matches nothing"),
        (lambda result: result.table("sumary"), "did you mean `summary`"),
        (lambda result: result.widen(rule="zz"), "no rule `zz`"),
        (lambda result: sbccli.load(result.folder, run=9), "has no run 9"),
        (lambda result: sbccli.load(result.folder / "inputs"), "holds no run"),
        (lambda result: sbccli.run("missing.yaml", workers=1), "there is no file"),
        (lambda result: sbccli.run("missing.yaml", workers=0), "`workers` must be from 1"),
    ],
)
def test_errors_are_exceptions(grid, ask, message):
    with pytest.raises(sbccli.InputError, match=message):
        ask(grid)


def test_a_result_outlives_a_later_run_and_a_change_of_folder(project):
    text = CONJUGATE + f"fit: {conjugate('exact')}"
    first, second = (project.run(text, n_sims=20, seed=seed).result for seed in (1, 2))
    assert first.truth(1)["joint_log_lik"] == first.pit.truth[0] != second.pit.truth[0]
    assert sbccli.load(first.folder, run=1).pit.equals(first.pit)
    assert second.runs.changes.tolist() == ["", "seed 1 -> 2"] and second.runs.shown.tolist() == [False, True]


def test_a_result_whose_run_was_discarded_says_so(project):
    first, _ = (project.run(CONJUGATE + f"fit: {conjugate('exact')}", n_sims=5, fresh=True).result for _ in range(2))
    with pytest.raises(sbccli.InputError, match="this run is gone"):
        first.draws(1)


def test_arguments_as_people_give_them(grid):
    sim, which = grid.pit.sim[0], {"arms": "exact", "scenarios": "N=3"}
    for given in (sim, float(sim)):
        assert dict(grid.inspect(given, plots=False, quantities=None, **which).facts)["Replay"].startswith("identical")
    with pytest.raises(TypeError, match=r"sbccli.run\(\) has no keyword `nsims`: did you mean `n_sims`"):
        sbccli.run("e.yaml", nsims=3)
    with pytest.raises(sbccli.InputError, match="a path or a dict, not function"):
        sbccli.run(conjugate)


def test_check(project):
    path = project.write("e.yaml", NORMAL)
    assert (found := sbccli.check(path)).ok and found.arms[0]["Scored"] == "mu, sigma, joint_log_lik"
    wrong = sbccli.check(path, set={"simulator.prior.mu": "normal(1, 1)"})
    assert not wrong.ok and "suspect the prior of `mu`" in wrong.warnings[0] and "FAIL" in repr(wrong)
    assert "sbc ensemble" in sbccli.check(EXPERIMENTS / "roi_ensemble.yaml").headline


def test_nothing_is_printed_and_the_process_is_left_as_it_was(project, capfd, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("code/sim.py", "from halves import *")
    project.write("code/halves.py", (CASES / "conjugate.py").read_text() + HALVES)
    path = project.write("e.yaml", "data: {N: 4}\nsimulator: {python: code/sim.py}\nfit: {python: 'code/sim.py:exact'}")

    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)]
        return handlers, list(sys.path), dict(os.environ), sys.dont_write_bytecode, "halves" in sys.modules

    before = state()
    result = sbccli.run(path, n_sims=20, workers=1)
    assert state() == before and capfd.readouterr() == ("", "")
    assert result.folder == project.folder / "reports" / "e" and (result.folder / "plots" / "ecdf.png").exists()


HALVES = """
def prior(rng, data): return {"mu": rng.normal()}
def likelihood(rng, params, data): return {"y": rng.normal(params["mu"], 1, data["N"])}
"""


def test_it_runs_off_the_main_thread(project):
    path, results = project.write("e.yaml", CONJUGATE + f"fit: {conjugate('exact')}"), []
    options = {"out": project.folder / "out", "n_sims": 20, "workers": 1, "plots": False}
    thread = threading.Thread(target=lambda: results.append(sbccli.run(path, **options)))
    thread.start()
    thread.join()
    assert results[0].verdict == "pass"


def test_a_keyboard_interrupt_reaches_the_caller_and_keeps_the_finished_fits(project):
    class Impatient(Progress):
        def advance(self, sim, problem):
            if sim == 25:
                raise KeyboardInterrupt

    path = project.write("e.yaml", CONJUGATE + f"fit: {conjugate('exact')}")
    with project.inside(), pytest.raises(KeyboardInterrupt):
        sbccli.run(path, out="out", workers=1, progress=Impatient())
    stored = sbccli.load(project.folder / "out")
    assert stored.verdict == "interrupted" and len(stored.fits) == 25 and not project.processes()
    assert "25 of 200 fits are already" in project.run(path).text
