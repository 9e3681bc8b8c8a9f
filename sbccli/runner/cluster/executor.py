"""The launcher's side of a Dask cluster."""

import itertools
import math
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from typing import Any, Self

from distributed import Client, KilledWorker, as_completed

from sbccli.errors import InputError, SbcError, ToolchainError
from sbccli.runner.cluster.bundle import pack, require_same
from sbccli.runner.cluster.worker import (
    BundlePlugin,
    CleanUpPlugin,
    WorkspacePlugin,
    name_and_versions,
    run_batch,
)
from sbccli.stan.cmdstan.toolchain import Say
from sbccli.workers.base import Lost
from sbccli.workers.local import HEARTBEAT

SECONDS_TO_CONNECT, SECONDS_OF_SILENCE, SECONDS_TO_LEAVE = 10, 20, 2
SECONDS_BETWEEN_LOOKS, LONGEST_LOOK = 0.01, 3
# Dask spends some milliseconds on each of its tasks, so ours go in batches that last a while, and the larger the
# cluster, the longer.
SECONDS_A_BATCH, MAX_BATCHES_A_SECOND = 0.25, 100
MAX_TASKS_A_BATCH, MAX_BYTES_A_BATCH = 1000, 2**23
BATCHES_A_THREAD = 2


class _TaskCost:
    """What a task has lately cost."""

    def __init__(self) -> None:
        self.seconds, self.bytes = math.inf, 1.0

    def note(self, tasks: int, seconds: float, size: int) -> None:
        each = seconds / tasks
        self.seconds = each if math.isinf(self.seconds) else 0.7 * self.seconds + 0.3 * each
        self.bytes = size / tasks

    def batch_size(self, threads: int) -> int:
        seconds = max(SECONDS_A_BATCH, threads / MAX_BATCHES_A_SECOND)
        return max(1, int(min(seconds / self.seconds, MAX_BYTES_A_BATCH / self.bytes, MAX_TASKS_A_BATCH)))


class Cluster:
    def __init__(self, address: str, say: Say) -> None:
        self.address, self.say, self.name = address, say, f"sbc-{uuid.uuid4().hex[:12]}"
        self.numbers = itertools.count()
        self.threads, self.silence, self.last_look = 0, 0.0, time.monotonic()
        self.is_done = threading.Event()

    def __enter__(self) -> Self:
        try:
            self.client: Any = Client(self.address, timeout=SECONDS_TO_CONNECT, set_as_default=False, name=self.name)
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(
                f"--scheduler: cannot use `{self.address}`: {error}",
                "write tcp://host:8786, or tls://host:8786 with a client certificate in Dask's settings",
            ) from None
        except OSError as error:
            raise ToolchainError(
                f"no Dask scheduler answers at {self.address}: {error.__cause__ or error}",
                "check the address, that it runs, and any TLS settings and files; or leave out --scheduler",
            ) from None
        self.has_workspace = False
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.is_done.set()
        self._try(self.client.close)

    @property
    def size(self) -> int:
        return self.threads

    def _watch(self) -> None:
        while True:
            with suppress(Exception):
                self.threads, self.silence = sum(self.client.nthreads().values()), 0.0
            if self.is_done.wait(1):
                return

    def _require_scheduler(self) -> None:
        # Time in which the launcher itself was suspended is not the scheduler's silence.
        now = time.monotonic()
        self.silence, self.last_look = self.silence + min(now - self.last_look, LONGEST_LOOK), now
        if self.client.status != "running" or self.silence > SECONDS_OF_SILENCE:
            raise self._lost()

    def _lost(self) -> ToolchainError:
        return ToolchainError(
            f"the Dask scheduler at {self.address} is lost. The simulations stored so far are safe.",
            "run the same command to resume, with or without --scheduler",
        )

    def _start(self, call: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[threading.Thread, list[Any]]:
        """Dask's calls wait for ever on a scheduler that has gone silent."""
        answers: list[Any] = []

        def ask() -> None:
            try:
                answers.append(call(*arguments, **keywords))
            except Exception as error:
                answers.append(error)

        thread = threading.Thread(target=ask, daemon=True)
        thread.start()
        return thread, answers

    def _try(self, call: Callable[..., Any], *arguments: Any) -> None:
        self._start(call, *arguments)[0].join(SECONDS_TO_LEAVE)

    def _ask(self, call: Callable[..., Any], *arguments: Any, **keywords: Any) -> Generator[None, None, Any]:
        """It yields while it waits, so that Ctrl-C is seen."""
        thread, answers = self._start(call, *arguments, **keywords)
        while not answers:
            thread.join(HEARTBEAT)
            self._require_scheduler()
            yield None
        if isinstance(answers[0], Exception):
            raise ToolchainError(f"the Dask cluster at {self.address} failed: {answers[0]!r}")
        return answers[0]

    def run[Task, Result](
        self, work: Callable[[Task], Result], tasks: Iterable[Task], seconds_for: Callable[[Task], float]
    ) -> Generator[tuple[Task, Result | Lost] | None]:
        waiting = iter(tasks)
        if not (first := list(itertools.islice(waiting, 1))):
            return
        delivery = yield from self._ship(work)
        try:
            yield from self._results(delivery, itertools.chain(first, waiting), seconds_for)
        finally:
            self._try(self.client.unregister_worker_plugin, delivery)

    def _ship(self, work: object) -> Generator[None, None, str]:
        bundle, name = pack(work), f"{self.name}-{next(self.numbers)}"
        if not self.has_workspace:
            # Those that join later check themselves, with their first batch.
            answers = yield from self._ask(self.client.run, name_and_versions, list(bundle.versions), on_error="return")
            for address, answer in answers.items():
                if isinstance(answer, OSError):
                    continue
                if isinstance(answer, Exception):
                    raise InputError(f"the worker {address} is refused: {answer!r}", "install the same sbccli there")
                require_same(answer[0], answer[1], bundle.versions)
            self.say(
                f"Workers in the cluster: {len(answers):,}" if answers else "Waiting for workers to join the cluster"
            )
            self.has_workspace = True
            yield from self._ask(self.client.register_plugin, CleanUpPlugin(self.client.id, self.name), self.name)
            yield from self._ask(self.client.register_plugin, WorkspacePlugin(), self.name)
        yield from self._ask(self.client.register_plugin, BundlePlugin(bundle), name)
        return name

    def _results[Task](
        self, delivery: str, tasks: Iterator[Task], seconds_for: Callable[[Task], float]
    ) -> Iterator[Any]:
        cost, last_yield = _TaskCost(), time.monotonic()
        under_way: dict[Any, list[Task]] = {}
        finished = as_completed(loop=self.client.loop, with_results=True, raise_errors=False)
        try:
            while True:
                self._require_scheduler()
                while len(under_way) < BATCHES_A_THREAD * max(1, self.threads):
                    if not (batch := list(itertools.islice(tasks, cost.batch_size(self.threads)))):
                        break
                    content = pickle.dumps((batch, list(map(seconds_for, batch))))
                    key = f"{self.name}-{next(self.numbers)}"
                    future = self.client.submit(run_batch, self.name, delivery, content, key=key)
                    under_way[future] = batch
                    finished.add(future)
                if not under_way:
                    return
                arrived = finished.next_batch(block=False)
                for future, answer in arrived:
                    yield from self._opened(under_way.pop(future), answer, cost)
                    future.release()
                if not arrived:
                    time.sleep(SECONDS_BETWEEN_LOOKS)
                if time.monotonic() - last_yield > HEARTBEAT:
                    last_yield = time.monotonic()
                    yield None
        except Exception:
            # Dask says in many ways that its connection has closed.
            self._require_scheduler()
            raise
        finally:
            if under_way:
                self._try(self.client.cancel, list(under_way))

    def _opened[Task](self, batch: list[Task], answer: Any, cost: _TaskCost) -> Iterator[Any]:
        if isinstance(answer, bytes):
            content = pickle.loads(answer)
            if isinstance(content, SbcError):
                raise content
            cost.note(len(batch), content[1], len(answer))
            yield from zip(batch, content[0], strict=True)
        elif not isinstance(answer, tuple):
            # Only the loss of the scheduler cancels a batch.
            raise self._lost()
        elif isinstance(answer[1], KilledWorker):
            yield from ((task, Lost("several Dask workers were lost while they held it")) for task in batch)
        else:
            raise ToolchainError(
                f"a Dask worker could not run its batch: {answer[1]!r}", "install the same sbccli there"
            )
