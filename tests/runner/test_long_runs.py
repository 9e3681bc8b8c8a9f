"""Resuming, growing, killing and starving a run."""

import os
import random
import resource
import shutil
import signal
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as np_st

from sbccli.store.codec import decode, encode
from sbccli.values import as_value, same_value
from tests.support import CASES, NORMAL, PYTHON_SIMULATOR, ROOT, SWITCHBOARD, wait_until

WITH_PYTHON = SWITCHBOARD + "simulator: {python: sim.py}\n"


def stored_fits(project, out="out"):
    try:
        with closing(sqlite3.connect(f"file:{project.folder / out}/store.sqlite?mode=ro", uri=True)) as connection:
            return connection.execute("SELECT COUNT(*) FROM fits").fetchone()[0]
    except sqlite3.OperationalError:
        return 0


def start(project, text, *arguments):
    return project.start("run", project.write("experiment.yaml", text), "--out", "out", "--no-plots", *arguments)


@pytest.mark.slow
def test_killed_resumed_and_grown_equals_one_straight_run(project):
    moments, counts = random.Random(0), [0]
    for workers in (1, 3, 2):
        process = start(project, NORMAL, "--n-sims", 100_000, "--workers", workers)
        wait_until(lambda: stored_fits(project) > counts[-1])
        time.sleep(moments.uniform(0, 0.5))
        process.kill()
        assert "Fitting" in process.communicate()[0] and process.returncode == -signal.SIGKILL
        wait_until(lambda: not project.processes(), 20)
        counts.append(stored_fits(project))
    assert counts == sorted(set(counts)) and counts[-1] < 100_000
    # Past simulation 500 the ESS rule tightens, so the run crosses it.
    first, last = max(480, counts[-1] + 30), max(560, counts[-1] + 60)
    straight = project.run(NORMAL, n_sims=last, workers=2, out="straight")
    assert f"{counts[-1]:,} of {first:,} fits are already" in project.run(NORMAL, n_sims=first).text
    grown = project.run(NORMAL, n_sims=last, workers=3)
    assert f"{first:,} of {last:,} fits are already" in grown.text and grown.pit_bytes == straight.pit_bytes
    fewer = project.run(NORMAL, n_sims=100)
    assert straight.pit_bytes.startswith(fewer.pit_bytes) and stored_fits(project) == last


def test_what_refits_and_what_does_not(project):
    first = project.run(NORMAL)
    fits, pit = first.table("fits"), first.table("pit")
    for setting in ("n_sims=30", "derived.twice=2 * mu", "fit.timeout=99", "alpha=0.002", "exclude=joint_log_lik"):
        again = project.run(NORMAL, setting)
        assert "Fitting" not in again.text and again.table("fits").equals(fits)
        assert again.table("pit").query("quantity == 'mu'").pit.tolist() == pit.query("quantity == 'mu'").pit.tolist()

    refitted = project.run(NORMAL, "fit.adapt_delta=0.9").table("pit")
    assert refitted.truth.equals(pit.truth) and not (refitted["mean"] == pit["mean"]).any()
    for setting in ("seed=5", "data.N=6", "simulator.prior.sigma=lognormal(0, 0.2)", "accept=y[1] > 0"):
        assert "Fitting: 30 to go" in project.run(NORMAL, setting).text

    back = project.run(NORMAL)
    assert "Fitting" not in back.text and back.table("pit").equals(pit)
    assert "Fitting: 30 to go" in project.run(NORMAL, fresh=True).text and stored_fits(project) == 30


def test_an_imported_module_is_fingerprinted_and_copied(project):
    project.write("sim.py", "from parts.scales import SCALE\n" + PYTHON_SIMULATOR.replace("0.3", "SCALE"))
    project.write("parts/scales.py", "SCALE = 0.3")
    first = project.run(WITH_PYTHON)
    assert project.run(first.folder / "inputs" / "experiment.yaml", out="copy").pit_bytes == first.pit_bytes
    project.write("parts/scales.py", "SCALE = 0.30001")
    assert "Fitting: 30 to go" in project.run(WITH_PYTHON).text
    assert not list(project.folder.rglob("__pycache__"))


def test_so_is_one_that_only_log_lik_imports(project):
    project.write(
        "sim.py", PYTHON_SIMULATOR + "def log_lik(params, data): import late; return late.SIGN * params['mu']"
    )
    for sign in ("+1", "-1"):
        project.write("late.py", f"SIGN = {sign}")
        run = project.run(WITH_PYTHON)
        assert "Fitting: 30 to go" in run.text and sign in next(run.folder.rglob("late.py")).read_text()


def test_too_short_a_timeout_leaves_no_trace_after_the_resume(project):
    assert project.run(NORMAL, "fit.timeout=1e-5").json["fits"]["timeout"] == 30
    assert project.run(NORMAL).pit_bytes == project.run(NORMAL, out="straight").pit_bytes


TROUBLE = """
import os, signal, time
from pathlib import Path

draw = prior

def prior(rng, data):
    params = draw(rng, data)
    here = Path(__file__).parent
    if params["mu"] > 1.5 and "sbc-worker" in os.environ["TMPDIR"] and not (here / "calm").exists():
        {}
    return params
"""


def troubled(project, action):
    """A simulator that misbehaves in the workers for large truths; and the run that it gives when it does not."""
    project.write("sim.py", PYTHON_SIMULATOR + TROUBLE.format(action))
    calm = project.write("calm", "")
    clean = project.run(WITH_PYTHON, "fit.chains=1", n_sims=60, out="clean")
    calm.unlink()
    return clean, set(clean.table("pit").query("quantity == 'mu' and truth > 1.5").sim)


def test_a_worker_that_dies_once_costs_nothing(project):
    action = 'mark = here / str(params["mu"]); mark.exists() or (mark.touch(), os.kill(os.getpid(), signal.SIGKILL))'
    clean, victims = troubled(project, action)
    assert victims and project.run(WITH_PYTHON, "fit.chains=1", n_sims=60).pit_bytes == clean.pit_bytes


@pytest.mark.parametrize(
    ("action", "status", "message"),
    [("os.abort()", "failed", "its worker died twice"), ("os.system('sleep 1000')", "timeout", "within the timeout")],
)
@pytest.mark.slow
def test_a_lost_or_stuck_worker_costs_its_own_simulation_until_the_resume(project, action, status, message):
    clean, victims = troubled(project, action)
    arguments = ["fit.chains=1", "n_sims=60"]
    lost = project.run(WITH_PYTHON, *arguments, "fit.timeout=1", workers=4).table("fits").query("status == @status")
    assert victims and set(lost.sim) == victims and lost.message.str.contains(message).all()
    assert not project.processes() and not list(project.scratch.iterdir())
    project.write("calm", "")
    resumed = project.run(WITH_PYTHON, *arguments)
    assert f"Fitting: {len(victims)} to go" in resumed.text and resumed.pit_bytes == clean.pit_bytes


def test_a_stan_process_that_is_killed_from_outside_changes_nothing(project):
    text = NORMAL.replace("N: 5", "N: 1000") + "fit: {engine: cmdstan, chains: 1, iter_warmup: 200, iter_sampling: 200}"
    straight = project.run(text, n_sims=2, out="straight")
    process = start(project, text, "--n-sims", 2, "--workers", 1)

    def kill_stan():
        for pid in project.processes():
            with suppress(OSError):
                if b"num_warmup=200" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    os.kill(pid, signal.SIGTERM)
                    return True

    wait_until(kill_stan)
    process.communicate()
    assert (project.folder / "out" / "pit.csv").read_bytes() == straight.pit_bytes


def test_failed_fits_are_not_retried(project):
    runs = [project.run(NORMAL, "data.fail_above=1") for _ in range(2)]
    assert runs[0].json["fits"]["failed"] > 0 and "Fitting" not in runs[1].text


@pytest.mark.parametrize(("number", "engine"), [(signal.SIGINT, "stanli"), (signal.SIGTERM, "cmdstan")])
def test_an_interrupt_leaves_no_child_and_reports_what_is_finished(project, number, engine):
    # Both workers end up in a fit that never ends, so the run can only stop by killing them.
    process = start(
        project,
        NORMAL,
        "--n-sims",
        2000,
        "--workers",
        2,
        "--set",
        "data.hang_above=3",
        "--set",
        f"fit={{chains: 1, engine: {engine}}}",
    )
    wait_until(lambda: stored_fits(project))
    second = project.run(NORMAL)
    assert second.code == 2 and "another sbc is using" in second.text
    process.send_signal(number)
    text, _ = process.communicate(timeout=60)
    assert process.returncode == 130 and "INTERRUPTED" in text and "Traceback" not in text
    assert not project.processes() and not list(project.scratch.iterdir())
    assert second.json["verdict"] == "interrupted" and len(second.table("fits")) == stored_fits(project) > 0


@pytest.mark.parametrize(("engine", "processes"), [("stanli", 2), ("cmdstan", 4)])
def test_a_killed_run_leaves_no_child_and_no_stale_verdict(project, engine, processes):
    assert project.run(NORMAL).json["verdict"] == "pass"
    process = start(
        project,
        NORMAL,
        "--workers",
        2,
        "--set",
        "data.hang_above=2",
        "--set",
        f"fit={{chains: 1, engine: {engine}}}",
        "--n-sims",
        500,
    )
    wait_until(lambda: stored_fits(project) > 30 and len(project.processes()) == processes)
    process.kill()
    process.communicate()
    wait_until(lambda: not project.processes(), 20)
    assert not list(project.scratch.glob("sbc-*")) and not (project.folder / "out" / "summary.json").exists()
    assert project.sbc("report", "out", "--no-plots").json["verdict"] == "interrupted"


@pytest.mark.slow
def test_a_full_disk_is_a_clear_error_and_the_run_resumes(project):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    project.run(NORMAL)
    full = project.run_as_child(NORMAL, "--n-sims", 400, preexec_fn=small_disk)
    assert full.code == 4 and "stored so far are safe" in full.text and "free space" in full.text
    assert 30 <= len(project.sbc("report", "out", "--no-plots").table("fits")) < 400
    assert project.run(NORMAL, n_sims=400).pit_bytes == project.run(NORMAL, n_sims=400, out="b").pit_bytes


def test_fail_fast_stops_early_at_a_point_that_workers_do_not_change(project):
    runs = [project.run(CASES / "scale_for_rate.yaml", fail_fast=True, workers=n, out=f"out{n}") for n in (1, 3)]
    stop = runs[0].json["stopped_early_at"]
    assert [run.code for run in runs] == [1, 1] and stop <= 40 and stored_fits(project, "out1") < 100
    assert runs[0].pit_bytes == runs[1].pit_bytes and runs[0].table("pit").sim.max() == stop
    assert runs[0].summary.status["scale"] == "fail"
    assert project.sbc("report", "out1", "--no-plots", out="out1").json["stopped_early_at"] == stop
    assert project.run(CASES / "scale_for_rate.yaml", out="out1").table("pit").sim.max() == 100


def test_fail_fast_never_stops_to_pass(project):
    run = project.run(NORMAL, fail_fast=True, n_sims=100)
    assert run.code == 0 and run.json["stopped_early_at"] is None and (run.summary.n == 100).all()


def test_folders_that_are_not_ours_are_left_alone(project):
    notes = project.write("out/summary.csv", "mine")
    run = project.run(NORMAL, fresh=True)
    assert run.code == 2 and "sbc did not make it" in run.text and os.listdir(run.folder) == [notes.name]
    with closing(sqlite3.connect(run.folder / "store.sqlite")) as connection:
        connection.execute("CREATE TABLE theirs (x)")
    assert "was not made by sbc" in project.run(NORMAL, fresh=True).text and notes.read_text() == "mine"
    (run.folder / "store.sqlite").write_text("no database, but long enough to be read as one")
    assert "is damaged" in project.run(NORMAL).text


def test_bad_input_with_fresh_discards_nothing_and_a_newer_store_is_refused(project):
    project.run(NORMAL)
    assert project.run(NORMAL, "simulator.prior.mu=1", fresh=True).code == 2 and stored_fits(project) == 30
    with closing(sqlite3.connect(project.folder / "out" / "store.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    assert "has format 99" in project.run(NORMAL).text


plain_arrays = np_st.arrays(
    st.sampled_from([np.int64, np.float64, np.complex128]), np_st.array_shapes(min_dims=0, min_side=0, max_side=3)
)


@given(
    st.recursive(
        plain_arrays, lambda inner: st.tuples(inner, inner) | st.lists(st.tuples(inner), min_size=1, max_size=2)
    )
)
def test_values_survive_the_store(raw):
    value = as_value(raw)
    assert same_value(decode(encode({"x": value}))["x"], value)


@pytest.mark.parametrize("store", sorted((ROOT / "tests" / "stores").glob("*.sqlite")), ids=lambda path: path.stem)
def test_a_store_of_each_format_opens_whole(project, store):
    (project.folder / "out").mkdir()
    shutil.copy(store, project.folder / "out" / "store.sqlite")
    run = project.sbc("report", "out", "--no-plots")
    assert run.code == 0
    pd.testing.assert_frame_equal(run.table("pit"), pd.read_csv(store.with_suffix(".pit.csv")))
