"""What runs inside Dask.

A worker's threads hand their tasks to processes of a LocalExecutor. So a fit has the same timeout and crash handling as
in a local run, and cannot take the Dask worker down with it.
"""

import asyncio
import itertools
import os
import pickle
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from distributed import Reschedule, SchedulerPlugin, WorkerPlugin, get_worker

from sbccli.errors import SbcError, ToolchainError, explain_os_error
from sbccli.experiment.file_reads import MIRROR
from sbccli.runner.cluster.bundle import Bundle, mirrored, unpack, versions_here
from sbccli.workers.local import LocalExecutor


def name_and_versions(libraries: list[str], dask_worker: Any) -> tuple[str, dict[str, str]]:
    return _name(dask_worker), versions_here(libraries)


def _name(worker: Any) -> str:
    return str(worker.address) if worker.name in (None, worker.address) else f"{worker.name} ({worker.address})"


class BundlePlugin(WorkerPlugin):
    """Dask delivers it to every worker, and to those that join later."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle


class CleanUpPlugin(SchedulerPlugin):
    """Takes a launcher's plugins away when it leaves, even if it is killed."""

    def __init__(self, client: str, prefix: str) -> None:
        self.client, self.prefix = client, prefix

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client:
            scheduler.remove_plugin(self.prefix)
            ours = [name for name in scheduler.worker_plugins if name.startswith(self.prefix)]
            asyncio.gather(*(scheduler.unregister_worker_plugin(None, name) for name in ours), return_exceptions=True)


class WorkspacePlugin(WorkerPlugin):
    """One launcher's folder and processes on one worker, made when they are first needed."""

    def setup(self, worker: Any) -> None:
        self.lock, self.is_closed = threading.Lock(), threading.Event()
        # Dask clears this folder, even after a worker is killed.
        self.home = worker.local_directory
        self.root: Path | None = None
        self.idle: dict[tuple[Path, ...], list[LocalExecutor]] = {}
        self.unpacked: tuple[BundlePlugin, Any] | None = None
        self.users = 0

    def teardown(self, worker: Any) -> None:
        self.is_closed.set()
        self._clear_if_unused()

    def _clear_if_unused(self) -> None:
        # Whoever holds the lock is a user, and clears up in turn.
        if self.lock.acquire(blocking=False):
            try:
                if not self.users and self.root:
                    for executor in itertools.chain(*self.idle.values()):
                        executor.close()
                    shutil.rmtree(self.root, ignore_errors=True)
                    self.root, self.idle, self.unpacked = None, {}, None
            finally:
                self.lock.release()

    @contextmanager
    def using(self, delivery: BundlePlugin, worker: str) -> Iterator[tuple[Any, LocalExecutor]]:
        executor = None
        try:
            with self.lock:
                self.users += 1
                self.root = self.root or Path(tempfile.mkdtemp(prefix="sbc-site-", dir=self.home))
                if not self.unpacked or self.unpacked[0] is not delivery:
                    self.unpacked = delivery, unpack(delivery.bundle, self.root, worker)
                # A process cannot be told later where to import from.
                idle = self.idle.setdefault(tuple(delivery.bundle.import_roots), [])
                work, executor = self.unpacked[1], idle.pop() if idle else _local_executor(delivery.bundle, self.root)
            yield work, executor
        finally:
            with self.lock:
                self.users -= 1
                if executor:
                    idle.append(executor)
            if self.is_closed.is_set():
                self._clear_if_unused()


def _local_executor(bundle: Bundle, root: Path) -> LocalExecutor:
    # Dask's nanny sets a threshold for the allocator that slows Stan down.
    environment = {name: value for name, value in os.environ.items() if name != "MALLOC_TRIM_THRESHOLD_"}
    environment[MIRROR] = str(root)
    roots = [mirrored(root, path) for path in bundle.import_roots]
    return LocalExecutor(1, folder=mirrored(root, bundle.folder), environment=environment, import_roots=roots)


def run_batch(workspace_name: str, delivery_name: str, batch: bytes) -> bytes:
    """Of tasks with their seconds allowed. Gives the results in order with the seconds they took, or else an error."""
    worker = get_worker()
    key, name = worker.get_current_task(), _name(worker)
    workspace, delivery = worker.plugins.get(workspace_name), worker.plugins.get(delivery_name)
    if not (isinstance(workspace, WorkspacePlugin) and isinstance(delivery, BundlePlugin)):
        time.sleep(0.1)
        raise Reschedule
    tasks, limits = pickle.loads(batch)
    places = {id(task): at for at, task in enumerate(tasks)}
    results: list[object] = [None] * len(tasks)
    try:
        with workspace.using(delivery, name) as (work, executor):
            start = time.perf_counter()
            with closing(executor.run(work, tasks, lambda task: limits[places[id(task)]])) as running:
                for result in running:
                    # Dask cannot stop a thread, so it only marks a task that nobody wants any more.
                    if workspace.is_closed.is_set() or getattr(worker.state.tasks.get(key), "state", "") == "cancelled":
                        raise Reschedule
                    if result:
                        results[places[id(result[0])]] = result[1]
            return pickle.dumps((results, time.perf_counter() - start))
    except (ToolchainError, OSError) as error:
        cause = explain_os_error(error) if isinstance(error, OSError) else error
        return pickle.dumps(ToolchainError(f"on the worker {name}: {cause}"))
    except SbcError as error:
        return pickle.dumps(error)
