"""What the loop asks of whoever runs its tasks."""

import signal
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

GRACE_SECONDS = 5.0
LONGEST_TIMER = 1e8
# Workers already fill the cores, and a threaded BLAS would make results depend on their number.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


def seconds_allowed(timeout: float) -> float:
    """Fits keep their own time. The executor's limit is for the rest: the simulator, the density, a stuck worker."""
    return 2 * timeout + GRACE_SECONDS


@contextmanager
def ending_worker_after(seconds: float) -> Iterator[None]:
    """For compiled code that cannot be interrupted. SIGPROF counts processor time, and ends a process by default."""
    signal.setitimer(signal.ITIMER_PROF, min(seconds, LONGEST_TIMER))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@dataclass(frozen=True)
class Lost:
    """A task that gave no result, because its worker died twice or it overran its time."""

    reason: str
    timed_out: bool = False


class Executor(Protocol):
    @property
    def size(self) -> int:
        """How many tasks it can run at once."""

    def run[Task, Result](
        self, work: Callable[[Task], Result], tasks: Iterable[Task], seconds_for: Callable[[Task], float]
    ) -> Generator[tuple[Task, Result | Lost] | None]:
        """Yield results as they come, and None several times a second while there are none.

        `work` is pickled and sent to each worker once. An SbcError that it raises is raised here. Closing the generator
        ends the tasks under way.
        """
