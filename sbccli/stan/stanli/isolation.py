"""Where stanli runs. A crash or an endless loop takes its process along, so the launcher calls it in a worker."""

import math
import operator
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from sbccli.stan.failures import StanError, TimeLimitError, UnsupportedError
from sbccli.stan.iterations import iteration_log
from sbccli.workers.base import Executor, Lost, ending_worker_after
from sbccli.workers.local import LocalExecutor

# For the sampler to finish its iteration and stop by itself, which spares the worker.
GRACE_SECONDS, GRACE_SHARE = 0.5, 0.1

_workers: ContextVar[Executor | None] = ContextVar("workers", default=None)


@contextmanager
def isolated(workers: Executor | None = None) -> Iterator[None]:
    """Calls inside go to these workers, which must be idle then; or else to an outer block's, or to a new one."""
    with closing(LocalExecutor(1, "sbccli.stan.stanli.calls")) as own:
        token = _workers.set(workers or _workers.get() or own)
        try:
            yield
        finally:
            _workers.reset(token)


def call[Result](function: Callable[..., Result], *arguments: Any, deadline: float = math.inf) -> Result:
    """Outside `isolated`, this process is taken to be a worker."""
    workers, seconds = _workers.get(), deadline - time.monotonic()
    if seconds <= 0:
        raise TimeLimitError
    if workers is None:
        with ending_worker_after(seconds + GRACE_SECONDS + GRACE_SHARE * seconds):
            return function(*arguments)
    task = partial(_result_or_error, function, *arguments)
    for answer in workers.run(operator.call, [task], lambda _: seconds):
        if answer:
            _, result = answer
        elif log := iteration_log():
            log.show_if_due()
    if isinstance(result, Lost):
        raise TimeLimitError if result.timed_out else UnsupportedError(f"stanli crashed on it: {result.reason}")
    if isinstance(result, Exception):
        raise result
    return result


def _result_or_error(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except (StanError, TimeLimitError, UnsupportedError) as error:
        return error
