"""What runs inside a Dask worker.

Each of its threads hands tasks to a process of the local pool. So a fit has the same timeout and crash handling as at
home, and cannot take the Dask worker down with it.
"""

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

from distributed import Reschedule, WorkerPlugin, get_worker

from sbccli.engine.cluster.parcel import Parcel, mirrored, unpack, versions_here
from sbccli.engine.executor import ONE_THREAD
from sbccli.engine.pool import LocalPool
from sbccli.errors import SbcError, ToolchainError, explain_os_error

# A launcher that is killed cannot say that it is done.
SECONDS_IDLE = 120.0


def name_and_versions(libraries: list[str], dask_worker: Any) -> tuple[str, dict[str, str]]:
    return _name(dask_worker), versions_here(libraries)


def _name(worker: Any) -> str:
    return str(worker.address) if worker.name in (None, worker.address) else f"{worker.name} ({worker.address})"


class Shipment(WorkerPlugin):
    """Dask delivers it to every worker, and to those that join later."""

    def __init__(self, parcel: Parcel) -> None:
        self.parcel = parcel


class Site(WorkerPlugin):
    """One launcher's folder and processes on one worker, made when they are first needed."""

    def setup(self, worker: Any) -> None:
        self.lock, self.is_closed = threading.Lock(), threading.Event()
        # Dask clears this folder, even after a worker is killed.
        self.home = worker.local_directory
        self.root: Path | None = None
        self.idle: list[LocalPool] = []
        self.unpacked: tuple[Shipment, Any] | None = None
        self.users, self.last_use = 0, time.monotonic()
        threading.Thread(target=self._tidy, daemon=True).start()

    def teardown(self, worker: Any) -> None:
        self.is_closed.set()
        self._clear_if_unused()

    def _tidy(self) -> None:
        while not self.is_closed.wait(SECONDS_IDLE / 4):
            if time.monotonic() - self.last_use > SECONDS_IDLE:
                self._clear_if_unused()

    def _clear_if_unused(self) -> None:
        # Whoever holds the lock is a user, and clears up in turn.
        if self.lock.acquire(blocking=False):
            try:
                if not self.users and self.root:
                    for pool in self.idle:
                        pool.close()
                    shutil.rmtree(self.root, ignore_errors=True)
                    self.root, self.idle, self.unpacked = None, [], None
            finally:
                self.lock.release()

    @contextmanager
    def using(self, shipment: Shipment, worker: str) -> Iterator[tuple[Any, LocalPool]]:
        pool = None
        try:
            with self.lock:
                self.users += 1
                self.root = self.root or Path(tempfile.mkdtemp(prefix="sbc-site-", dir=self.home))
                if not self.unpacked or self.unpacked[0] is not shipment:
                    self.unpacked = shipment, unpack(shipment.parcel, self.root, worker)
                work, pool = self.unpacked[1], self.idle.pop() if self.idle else _pool(shipment.parcel, self.root)
            yield work, pool
        finally:
            with self.lock:
                self.users, self.last_use = self.users - 1, time.monotonic()
                self.idle += [pool] if pool else []
            if self.is_closed.is_set():
                self._clear_if_unused()


def _pool(parcel: Parcel, root: Path) -> LocalPool:
    # Dask's nanny sets a threshold for the allocator that slows Stan down.
    environment = {name: value for name, value in os.environ.items() if name != "MALLOC_TRIM_THRESHOLD_"}
    own = [os.path.abspath(entry) for entry in environment.get("PYTHONPATH", "").split(os.pathsep) if entry]
    environment["PYTHONPATH"] = os.pathsep.join([*(str(mirrored(root, path)) for path in parcel.import_roots), *own])
    return LocalPool(1, folder=mirrored(root, parcel.folder), environment=ONE_THREAD | environment)


def run_batch(site_name: str, shipment_name: str, batch: bytes) -> bytes:
    """Of tasks with their seconds allowed. Gives the results in order with the seconds they took, or else an error."""
    worker = get_worker()
    key, name = worker.get_current_task(), _name(worker)
    site, shipment = worker.plugins.get(site_name), worker.plugins.get(shipment_name)
    if not (isinstance(site, Site) and isinstance(shipment, Shipment)):
        time.sleep(0.1)
        raise Reschedule
    tasks, limits = pickle.loads(batch)
    places = {id(task): at for at, task in enumerate(tasks)}
    results: list[object] = [None] * len(tasks)
    try:
        with site.using(shipment, name) as (work, pool):
            start = time.perf_counter()
            with closing(pool.run(work, tasks, lambda task: limits[places[id(task)]])) as running:
                for result in running:
                    # Dask cannot stop a thread, so it only marks a task that nobody wants any more.
                    if site.is_closed.is_set() or getattr(worker.state.tasks.get(key), "state", "") == "cancelled":
                        raise Reschedule
                    if result:
                        results[places[id(result[0])]] = result[1]
            return pickle.dumps((results, time.perf_counter() - start))
    except (ToolchainError, OSError) as error:
        cause = explain_os_error(error) if isinstance(error, OSError) else error
        return pickle.dumps(ToolchainError(f"on the worker {name}: {cause}"))
    except SbcError as error:
        return pickle.dumps(error)
