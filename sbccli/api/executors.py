"""Starting the workers of a command."""

import importlib.util
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from sbccli.errors import InputError
from sbccli.workers.base import Executor
from sbccli.workers.local import LocalExecutor

PLOTTING = "sbccli.report.plots"


@contextmanager
def executors(workers: int, scheduler: str | None, say: Callable[[str], None]) -> Iterator[tuple[Executor, Executor]]:
    """One for the fits, and one on this machine for the checks and the plots."""
    if scheduler is None:
        # Its workers load their libraries while this process loads its own and checks the experiment.
        with LocalExecutor(workers) as local:
            yield local, local
        return
    if not scheduler.strip():
        raise InputError("--scheduler: the address is empty", "write it as in tcp://host:8786")
    if not importlib.util.find_spec("distributed"):
        raise InputError("--scheduler needs Dask", "pip install 'sbccli[dask]'")
    from sbccli.runner.cluster.executor import Cluster

    with Cluster(scheduler, say) as cluster, closing(LocalExecutor(workers, PLOTTING)) as local:
        yield cluster, local
