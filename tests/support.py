"""Using sbc as a user does, and reading what it leaves. Only what needs a process of its own gets one."""

import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pandas as pd

import sbccli
from sbccli.cli.main import exit_code_of
from sbccli.experiment.import_isolation import as_in_a_new_process
from sbccli.experiment.load import load_experiment
from sbccli.plan.planner import prepare
from tests import forked_workers

ROOT = Path(__file__).parents[1]
CASES = ROOT / "tests" / "cases"
MODELS = ROOT / "tests" / "models"
FAULTS = ROOT / "tests" / "faults"
GALLERY = ROOT / "experiments" / "gallery"
REFERENCE = json.loads((ROOT / "tests" / "reference_values.json").read_text())
COMMAND = [sys.executable, "-P", "-m", "sbccli"]

# Tests that expect a pass use this alpha, so that they hardly depend on their seed.
SWITCHBOARD = f"""
model: {MODELS / "switchboard.stan"}
data: {{N: 5, flat: 0, mirrored: 0, fail_above: .inf, hang_above: .inf, crash_above: .inf, chatter: 0}}
alpha: 0.001
n_sims: 30
"""
NORMAL_SIMULATOR = """
simulator:
  prior:
    mu: normal(0, 1)
    sigma: lognormal(0, 0.3)
  likelihood:
    y[N]: normal(mu, sigma)
"""
NORMAL = SWITCHBOARD + NORMAL_SIMULATOR
CONJUGATE = """
data: {N: 10}
alpha: 0.001
simulator:
  prior:
    mu: normal(0, 1)
  likelihood:
    y[N]: normal(mu, 1)
"""
PYTHON_SIMULATOR = """
import numpy as np

def prior(rng, data):
    return {"mu": rng.normal(), "sigma": rng.lognormal(0, 0.3)}

def likelihood(rng, params, data):
    return {"y": rng.normal(params["mu"], params["sigma"], data["N"])}
"""


def conjugate(name):
    return f"{{python: '{CASES / 'conjugate.py'}:{name}'}}"


@dataclass
class Run:
    code: int
    text: str
    folder: Path
    result: object = None

    def table(self, name):
        return pd.read_csv(self.folder / f"{name}.csv")

    @property
    def summary(self):
        return self.table("summary").set_index("quantity")

    @property
    def json(self):
        return json.loads((self.folder / "summary.json").read_text())

    @property
    def pit_bytes(self):
        return (self.folder / "pit.csv").read_bytes()


class Project:
    """A user's folder."""

    def __init__(self, folder):
        self.folder = folder
        self.scratch = folder / "scratch"
        self.scratch.mkdir(parents=True)
        self.environment = {**os.environ, "TMPDIR": str(self.scratch)}

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def copy(self, source):
        """For a test that edits these files."""
        return shutil.copytree(source, self.folder / source.name)

    def start(self, *arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options
        return subprocess.Popen([*COMMAND, *map(str, arguments)], cwd=self.folder, env=self.environment, **options)

    def run_as_child(self, experiment, *arguments, **options):
        path = self.write("experiment.yaml", experiment) if isinstance(experiment, str) else experiment
        return self.finish(self.start("run", path, "--out", "out", "--no-plots", *arguments, **options))

    def finish(self, process, out="out"):
        text, _ = process.communicate(timeout=900)
        assert "Traceback" not in text, text
        return Run(process.returncode, text, self.folder / out)

    @contextmanager
    def inside(self):
        """In its folder and environment. Gives all that is printed."""
        with (
            chdir(self.folder),
            mock.patch.dict(os.environ, self.environment, clear=True),
            mock.patch.object(tempfile, "tempdir", str(self.scratch)),
            redirect_stdout(printed := io.StringIO()),
            redirect_stderr(printed),
        ):
            yield printed

    def sbc(self, *arguments, out="out"):
        """A command line, in this process."""
        with self.inside() as printed:
            code = exit_code_of(list(map(str, arguments)))
        assert "Traceback" not in printed.getvalue(), printed.getvalue()
        return Run(code, printed.getvalue(), self.folder / out)

    def run(self, experiment, *settings, command="run", out="out", plots=False, workers=1, **options):
        """Through the API. An error becomes an exit code and text, so that one table can hold verdicts and refusals."""
        path = self.write("experiment.yaml", experiment) if isinstance(experiment, str) else experiment
        with self.inside() as printed:
            try:
                result = getattr(sbccli, command)(
                    path, set=settings, out=out, plots=plots, workers=workers, progress=True, **options
                )
            except sbccli.SbcError as error:
                return Run(error.exit_code, f"{printed.getvalue()}Error: {error}\n", self.folder / out)
        return Run(result.exit_code, printed.getvalue(), self.folder / out, result)

    def plan(self, experiment, *settings):
        """The checks alone."""
        with as_in_a_new_process():
            return prepare(load_experiment(self.write("experiment.yaml", experiment), settings), print, {})

    def processes(self):
        """Those that a run in this project started and that are still alive."""
        # A forked worker shows the environment of its server.
        found = [worker.pid for worker in forked_workers.STARTED if worker.scratch.startswith(f"{self.scratch}/")]
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if f"TMPDIR={self.scratch}/".encode() in (entry / "environ").read_bytes():
                    found.append(int(entry.name))
            except OSError:
                continue
        return found


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result
