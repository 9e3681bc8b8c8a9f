"""Worker processes on this machine.

The standard library's process executor fails as a whole when one worker dies, and cannot end a single task. Here a
death or an overrun costs only the task that was running. This module imports little, so that workers can start while
the launcher is still loading.
"""

import itertools
import math
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Pipe, wait
from pathlib import Path
from typing import Any, Self

from sbccli.errors import ToolchainError
from sbccli.workers.base import ONE_THREAD, Lost

HEARTBEAT = 0.1
# Fast tasks are queued ahead so that a worker never waits for the launcher; slow ones are not, to share out the last.
SECONDS_QUEUED = 0.1
MAX_QUEUED = 64
STARTED_EARLY = 4
TIMED_OUT = Lost("it did not end within the timeout", timed_out=True)
# NUTS allocates and frees vectors at every step, and by default glibc keeps handing that memory back to the kernel.
# Other C libraries ignore the setting.
ALLOCATOR = {
    "GLIBC_TUNABLES": "glibc.malloc.trim_threshold=268435456:glibc.malloc.mmap_threshold=33554432"
    ":glibc.malloc.tcache_count=1000"
}
CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Within the limits of the job scheduler or container."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        # Without a limit, the quota is `max` in version 2 of cgroups and -1 in version 1.
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((CGROUP / name).read_text() for name in names).split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


class _Worker:
    def __init__(self, preload: str, folder: Path | None, environment: Mapping[str, str], path: list[str]) -> None:
        self.scratch = tempfile.mkdtemp(prefix="sbc-worker-")
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "sbccli.workers.local_worker",
                    str(theirs.fileno()),
                    preload,
                    *path,
                ],
                # With one hash seed, a set of strings has the same order in all workers.
                env={**ONE_THREAD, **ALLOCATOR, **environment, "TMPDIR": self.scratch, "PYTHONHASHSEED": "0"},
                cwd=folder,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self.is_ready = self.is_exhausted = False
        self.work: bytes | None = None
        self.queue: deque[tuple[Any, bool]] = deque()
        """Each task, and whether it has already cost a worker."""
        self.busy_since = 0.0
        self.typical_seconds = SECONDS_QUEUED

    def room_for(self, work: bytes) -> int:
        # Its pace at other work says nothing of this.
        capacity = max(1, min(MAX_QUEUED, int(SECONDS_QUEUED / self.typical_seconds))) if work is self.work else 1
        return capacity - len(self.queue) if len(self.queue) <= capacity // 2 else 0

    def give(self, work: bytes, tasks: list[tuple[Any, bool]]) -> None:
        if not self.queue:
            self.busy_since = time.monotonic()
        self.queue.extend(tasks)
        # If it has died, reading from it will tell.
        with suppress(OSError):
            if self.work is not work:
                self.work, self.typical_seconds = work, SECONDS_QUEUED
                self.connection.send_bytes(work)
            self.connection.send(("tasks", [task for task, _ in tasks]))

    def receive(self) -> Iterator[tuple[Any, Any]]:
        kind, content = self.connection.recv()
        if kind == "error":
            raise content
        now = time.monotonic()
        if kind == "result":
            self.typical_seconds += 0.3 * (now - self.busy_since - self.typical_seconds) + 1e-9
        self.is_ready, self.is_exhausted, self.busy_since = True, kind == "spent", now
        if kind == "result":
            yield self.queue.popleft()[0], content

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def reap(self) -> str:
        """How it ended."""
        self.kill()
        code = self.process.wait()
        self.connection.close()
        shutil.rmtree(self.scratch, ignore_errors=True)
        return str(signal.strsignal(-code)) if code < 0 else f"exit code {code}"


class LocalExecutor:
    def __init__(
        self,
        size: int,
        preload: str = "sbccli.runner.simulation",
        *,
        folder: Path | None = None,
        environment: Mapping[str, str] = os.environ,
        import_roots: Sequence[Path] = (),
    ) -> None:
        """Workers import `preload` while the launcher is still busy. They find the modules that it would find."""
        path = [os.path.abspath(entry) for entry in (*map(str, import_roots), *sys.path)]
        self.size, self.start_worker = size, partial(_Worker, preload, folder, environment, path)
        self.last_work: tuple[object, bytes] = None, b""
        self.workers: list[_Worker] = []

    def __enter__(self) -> Self:
        self.workers = [self.start_worker() for _ in range(min(self.size, STARTED_EARLY))]
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stop(self.workers)

    def _stop(self, workers: list[_Worker]) -> list[str]:
        self.workers = [worker for worker in self.workers if worker not in workers]
        for worker in workers:
            worker.kill()
        return [worker.reap() for worker in workers]

    def run[Task, Result](
        self, work: Callable[[Task], Result], tasks: Iterable[Task], seconds_for: Callable[[Task], float]
    ) -> Generator[tuple[Task, Result | Lost] | None]:
        if self.last_work[0] is not work:
            self.last_work = work, pickle.dumps(("work", work))
        message = self.last_work[1]
        fresh = ((task, False) for task in tasks)
        again: deque[tuple[Task, bool]] = deque()

        def take(count: int) -> list[tuple[Task, bool]]:
            return [again.popleft()] if again and count else list(itertools.islice(fresh, count))

        try:
            while True:
                for worker in self.workers:
                    if batch := take(worker.room_for(message)):
                        worker.give(message, batch)
                while len(self.workers) < self.size and (batch := take(1)):
                    self.workers.append(self.start_worker())
                    self.workers[-1].give(message, batch)
                busy = [worker for worker in self.workers if worker.queue]
                if not busy:
                    return
                readable = wait([worker.connection for worker in busy], HEARTBEAT)
                for worker in busy:
                    if worker.connection in readable:
                        try:
                            yield from list(worker.receive())
                        except EOFError, OSError:
                            yield from self._after_death(worker, again)
                        if worker.is_exhausted:
                            self._stop([worker])
                            again.extend(worker.queue)
                    elif worker.process.poll() is not None and not worker.connection.poll():
                        # A child that compiled code has forked may still hold its connection open.
                        yield from self._after_death(worker, again)
                    elif worker.is_ready and time.monotonic() - worker.busy_since > seconds_for(worker.queue[0][0]):
                        self._stop([worker])
                        task, _ = worker.queue.popleft()
                        again.extend(worker.queue)
                        yield task, TIMED_OUT
                if not readable:
                    yield None
        finally:
            self._stop([worker for worker in self.workers if worker.queue])

    def _after_death[Task](self, worker: _Worker, again: deque[tuple[Task, bool]]) -> Iterator[tuple[Task, Lost]]:
        (ending,) = self._stop([worker])
        if not worker.is_ready and worker.process.returncode > 0:
            raise ToolchainError(f"a worker could not start ({ending})", "reinstall sbc")
        task, is_second_try = worker.queue.popleft()
        again.extend(worker.queue)
        if worker.process.returncode == -signal.SIGPROF:
            yield task, TIMED_OUT
        elif is_second_try:
            yield task, Lost(f"its worker died twice ({ending})")
        else:
            again.appendleft((task, True))
