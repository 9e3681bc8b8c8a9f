"""`--scheduler`, on a real Dask scheduler and workers on loopback."""

import json
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import pytest
import yaml
from distributed import Client

from sbccli import Normal
from tests.elsewhere.support import FITS, FROM_FILES, write_datasets, write_fits
from tests.support import CASES, CONJUGATE, GALLERY, NORMAL, PYTHON_SIMULATOR, Project, wait_until

DASK = [sys.executable, "-m", "dask"]
SLOW = """
import time
import helper
from sbccli import Normal

def fit(rng, data):
    time.sleep(data["pause"])
    return {"mu": Normal(data["y"].sum() / 11, helper.SD)}
"""
# The trial at home goes through.
STUCK = """
import os

def fit(rng, data):
    os.system("sleep 600" * ("sbc-site" in os.getcwd()))
    return {"mu": rng.normal(size=100)}
"""


class Cluster:
    def __init__(self, folder, caches, toolchain):
        self.folder, self.caches, self.toolchain, self.processes = folder, caches, toolchain, []
        file = folder / "scheduler.json"
        options = ["--host", "127.0.0.1", "--port", "0", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        self.scheduler = self._start(Project(folder / "scheduler"), "scheduler", *options, "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address, self.homes = json.loads(file.read_text())["address"], []

    def _start(self, home, *arguments):
        log = (home.folder / "log").open("w")
        with log:
            process = subprocess.Popen(
                [*DASK, *map(str, arguments)], cwd=home.folder, env=home.environment, stdout=log, stderr=log
            )
        self.processes.append(process)
        return process

    def add_worker(self, name, **environment):
        """With a folder and a compile cache of its own. CmdStan is shared, since installing it has its own test."""
        home = Project(self.folder / name)
        home.environment |= {
            "SBC_CACHE_DIR": str(self.caches / name),
            "CMDSTAN": str(self.toolchain.path),
            **environment,
        }
        self.homes.append(home)
        options = ["--name", name, "--nthreads", 1, "--no-nanny", "--host", "127.0.0.1", "--no-dashboard"]
        process = self._start(home, "worker", self.address, *options, "--dashboard-address", "127.0.0.1:0")
        wait_until(lambda: "Registered to" in (home.folder / "log").read_text())
        return process

    def leftovers(self):
        return [found for home in self.homes for found in (*home.processes(), *home.scratch.glob("sbc-*"))]


@pytest.fixture
def caches(tmp_path_factory):
    return tmp_path_factory.mktemp("caches")


@pytest.fixture
def cluster(tmp_path_factory, caches, toolchain):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"), caches, toolchain)
    yield cluster
    for process in cluster.processes:
        process.kill()
        process.wait()


def stored(project):
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"file:{project.folder}/out/store.sqlite?mode=ro", uri=True)) as store,
    ):
        return store.execute("SELECT COUNT(*) FROM fits").fetchone()[0]
    return 0


def start(project, cluster, text, *arguments):
    return project.start(
        "run", project.write("e.yaml", text), "--out", "out", "--no-plots", "--scheduler", cluster.address, *arguments
    )


def slow(project, pause):
    project.write("code/fit.py", SLOW)
    project.write("code/helper.py", "SD = 11**-0.5")
    return CONJUGATE.replace("{N: 10}", f"{{N: 10, pause: {pause}}}") + "fit: {python: 'code/fit.py:fit'}\n"


@pytest.mark.parametrize("mode", ["prior", "posterior"])
@pytest.mark.slow
def test_stan_gives_the_local_ranks_although_a_worker_is_killed(project, cluster, mode):
    text = NORMAL.replace("n_sims: 30", "n_sims: 400")
    if mode == "posterior":
        text = text.replace("data: {", "data: {y: [0.3, 1.2, -0.4, 2, 0.9], ")
        text += "mode: posterior\npool: {stack: {N: y}}\nfit: {chains: 1, draws: 50}\n"
    local = project.run(text, out="local", workers=2)
    first, _ = cluster.add_worker("first"), cluster.add_worker("second")
    process = start(project, cluster, text)
    # Both are at work.
    wait_until(lambda: stored(project) > 20 and all(home.processes() for home in cluster.homes))
    first.kill()
    assert stored(project) < local.json["n_sims"]
    run = project.finish(process)
    assert run.code == 0 and run.pit_bytes == local.pit_bytes and run.json["fits"] == local.json["fits"]
    assert not list(cluster.caches.iterdir())
    wait_until(lambda: not cluster.leftovers() and not list(cluster.homes[1].scratch.glob("*/worker-*/sbc-site-*")), 10)


@pytest.mark.slow
def test_derived_programs_reach_the_workers(project, cluster):
    project.write("m.stan", "data { vector[2] y; } parameters { real mu; } model { y ~ normal(mu, 1); }")
    text = "mode: posterior\nmodel: m.stan\ndata: {y: [1, 2]}\nsimulator: from_model\nfit: {effort: auto}\nalpha: 0.001"
    cluster.add_worker("deriving")
    assert project.finish(start(project, cluster, text)).pit_bytes == project.run(text, out="local").pit_bytes


@pytest.mark.slow
def test_the_code_test_and_the_cause(project, cluster, time_for_the_cause):
    cluster.add_worker("a")
    remote = project.run(NORMAL, "fit.effort=code", scheduler=cluster.address)
    assert remote.code == 0 and remote.pit_bytes == project.run(NORMAL, "fit.effort=code", out="local").pit_bytes
    censored = GALLERY / "ignored_censoring.yaml"
    run = project.run(censored, scenarios="version=mistake", n_sims=40, scheduler=cluster.address, out="censored")
    assert run.result.cause == "code" and run.json["arms"][0]["code_test"]["verdict"] == "fail"


@pytest.mark.slow
def test_a_worker_compiles_for_cmdstan_into_its_own_cache(project, cluster):
    text = NORMAL + "fit: {engine: cmdstan}"
    cluster.add_worker("compiling")
    assert project.finish(start(project, cluster, text)).pit_bytes == project.run(text, out="local").pit_bytes
    assert len(list((cluster.caches / "compiling" / "models").glob("*/model"))) == 1


def test_workers_may_join_late_and_need_none_of_the_launchers_files(project, cluster):
    text = slow(project, 0)
    local = project.run(text, out="local")
    process = start(project, cluster, text)
    assert any("Waiting for workers" in line for line in iter(process.stdout.readline, ""))
    shutil.rmtree(project.folder / "code")
    cluster.add_worker("late")
    assert project.finish(process).pit_bytes == local.pit_bytes


def test_the_api_sends_a_callable_to_the_cluster(project, cluster):
    cluster.add_worker("only")
    experiment = yaml.safe_load(CONJUGATE) | {"fit": lambda rng, data: {"mu": Normal(data["y"].sum() / 11, 11**-0.5)}}
    remote = project.run(experiment, scheduler=cluster.address)
    assert remote.code == 0 and remote.pit_bytes == project.run(experiment, out="local").pit_bytes


@pytest.mark.slow
def test_the_other_looping_commands(project, cluster):
    cluster.add_worker("only")
    project.write("parts/__init__.py", PYTHON_SIMULATOR)
    project.write("s.py", "from parts import prior, likelihood")
    project.write(
        "e.yaml",
        f"data: {{N: 10}}\nsimulator: {{python: s.py}}\nfit: {{python: '{CASES / 'conjugate.py'}:exact'}}\nn_sims: 50",
    )
    for command in ("bias", "design", "ensemble"):
        local, remote = (
            project.sbc(command, "e.yaml", "--no-plots", "--out", out, *options, out=out)
            for out, options in ((f"{command}1", []), (f"{command}2", ["--scheduler", cluster.address]))
        )
        assert "Workers in the cluster: 1\n" in remote.text and remote.table(command).equals(local.table(command))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_remote_fits_end_with_their_timeout_and_with_the_launcher(project, cluster, ending):
    cluster.add_worker("only")
    text = slow(project, "0").replace("code/fit.py", "stuck.py")
    project.write(
        "stuck.py",
        STUCK,
    )
    if ending == signal.SIGINT:
        timed = project.finish(start(project, cluster, text, "--set", "fit.timeout=0.2", "--n-sims", 1))
        assert timed.code == 3 and timed.json["fits"]["timeout"] == 1
        wait_until(lambda: not cluster.leftovers(), 10)
    process = start(project, cluster, text)
    wait_until(lambda: len(cluster.homes[0].processes()) > 1)
    assert list(cluster.homes[0].scratch.glob("*/worker-*/sbc-site-*"))
    process.send_signal(ending)
    assert project.finish(process).code == (130 if ending == signal.SIGINT else -signal.SIGKILL)
    wait_until(
        lambda: not cluster.homes[0].processes() and not list(cluster.homes[0].scratch.glob("*/worker-*/sbc-site-*")),
        10,
    )
    with Client(cluster.address, set_as_default=False) as client:
        kept = client.run_on_scheduler(lambda dask_scheduler: [*dask_scheduler.plugins, *dask_scheduler.worker_plugins])
    assert not [name for name in kept if name.startswith("sbc")]


def test_ctrl_c_is_heard_while_a_worker_is_frozen(project, cluster):
    cluster.add_worker("frozen").send_signal(signal.SIGSTOP)
    process = start(project, cluster, slow(project, 0))
    assert any("Fitting" in line for line in iter(process.stdout.readline, ""))
    process.send_signal(signal.SIGINT)
    assert process.wait(20) == project.finish(process).code == 130


def test_fits_that_lack_a_file_on_the_workers_are_redone_locally(project, cluster):
    cluster.add_worker("only")
    project.write("sd.txt", "0.3015")
    # It has the name of one of Python's own modules, which it must not hide.
    project.write(
        "own/signal.py", SLOW.replace("import helper", "").replace("helper.SD", "float(open('sd.txt').read())")
    )
    text = slow(project, 0).replace("code/fit.py", "own/signal.py")
    remote = project.finish(start(project, cluster, text))
    assert remote.code == 3 and "FileNotFoundError" in remote.text
    assert project.run(text).pit_bytes == project.run(text, out="local").pit_bytes


@pytest.mark.parametrize("loss", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.slow
def test_a_lost_scheduler_is_an_error_and_the_run_resumes_locally(project, cluster, loss):
    text = slow(project, 0.02)
    cluster.add_worker("only")
    process = start(project, cluster, text)
    wait_until(lambda: stored(project) > 5)
    cluster.scheduler.send_signal(loss)
    began, run = time.monotonic(), project.finish(process)
    assert (
        run.code == 4
        and "is lost. The simulations stored so far are safe" in run.text
        and time.monotonic() - began < 30
    )
    resumed = project.run(text)
    assert (
        "fits are already in the store" in resumed.text
        and resumed.pit_bytes == project.run(text, out="fresh").pit_bytes
    )


@pytest.mark.parametrize("is_late", [False, True])
def test_a_worker_with_other_versions_is_refused_by_name(project, cluster, tmp_path_factory, is_late):
    site = tmp_path_factory.mktemp("site")
    (site / "scipy-1.0.dist-info").mkdir()
    (site / "scipy-1.0.dist-info" / "METADATA").write_text("Metadata-Version: 2.1\nName: scipy\nVersion: 1.0\n")
    if not is_late:
        cluster.add_worker("old-node", PYTHONPATH=str(site))
    process = start(project, cluster, slow(project, 0))
    if is_late:
        assert any("Waiting for workers" in line for line in iter(process.stdout.readline, ""))
        cluster.add_worker("old-node", PYTHONPATH=str(site))
    run = project.finish(process)
    assert run.code == 2 and "the worker old-node (tcp://" in run.text and "scipy is 1.0 there" in run.text
    assert stored(project) == 0


@pytest.mark.slow
def test_an_address_where_nothing_listens(project):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        run = project.run(slow(project, 0), scheduler=f"tcp://127.0.0.1:{ours.getsockname()[1]}")
    assert run.code == 4 and "no Dask scheduler answers at tcp://127.0.0.1:" in run.text
    assert [project.run(CONJUGATE, scheduler=address).code for address in ("", "nonsense://x")] == [2, 2]


def test_without_the_extra_the_message_gives_the_command(project):
    code = "import sys; sys.modules['distributed'] = None; from sbccli.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "run", "e.yaml", "--scheduler", "tcp://127.0.0.1:1"],
        capture_output=True,
        text=True,
        cwd=project.folder,
    )
    assert done.returncode == 2 and "pip install 'sbccli[dask]'" in done.stderr


@pytest.mark.slow
def test_workers_read_datasets_and_fits_from_a_shared_disk(project, cluster):
    write_datasets(project, 30)
    write_fits(project, range(1, 31))
    cluster.add_worker("first")
    run = project.finish(start(project, cluster, FROM_FILES + FITS))
    assert run.code == 0 and run.pit_bytes == project.run(FROM_FILES + FITS, out="local").pit_bytes
