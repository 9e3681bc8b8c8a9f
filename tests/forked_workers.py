"""Workers for runs inside a test's own process, forked from a server that has their libraries loaded.

Starting Python and importing SciPy anew for each of some thousand workers would be half the time of the suite.
A run that a test starts as a process has ordinary workers.
"""

import multiprocessing
import os
import runpy
import sys
from importlib.machinery import ModuleSpec
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from pathlib import Path
from unittest import mock

from sbccli.workers import local_worker
from sbccli.workers.base import ONE_THREAD

CONTEXT = multiprocessing.get_context("forkserver")
MAIN = str(Path(__file__).with_name("forked_worker_main.py"))
STARTED = []
# multiprocessing runs the main module again in each child, unless it has this name.
_NO_MAIN = ModuleSpec("__main__", None)


def start_server():
    CONTEXT.set_forkserver_preload(
        [
            "sbccli.workers.local_worker",
            "sbccli.plan.planner",
            "sbccli.report.plots",
            "sbccli.fitters.approximations",
            "scipy.stats",
            "stanli",
            "bridgestan",
        ]
    )
    with mock.patch.dict(os.environ, ONE_THREAD, PYTHONHASHSEED="0"):
        forkserver.ensure_running()


class ForkedWorker:
    """What `LocalExecutor` uses of `subprocess.Popen`."""

    def __init__(self, command, *, env, cwd, pass_fds, **_):
        arguments = command[command.index(local_worker.__name__) + 2 :]
        with (
            Connection(os.dup(pass_fds[0])) as connection,
            mock.patch.object(sys.modules["__main__"], "__spec__", _NO_MAIN),
        ):
            given = connection, arguments, cwd or os.getcwd(), env
            self.process = CONTEXT.Process(target=runpy.run_path, args=(MAIN, {"GIVEN": given}))
            self.process.start()
        self.pid, self.scratch = self.process.pid, env["TMPDIR"]
        STARTED.append(self)

    @property
    def returncode(self):
        return self.process.exitcode

    def poll(self):
        return self.process.exitcode

    def wait(self):
        # It may not lead its own process group yet, through which it is killed.
        self.process.kill()
        self.process.join()
        STARTED.remove(self)
        return self.process.exitcode
