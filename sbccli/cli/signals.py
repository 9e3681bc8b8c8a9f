"""Ctrl-C, SIGTERM from a job scheduler and a closed terminal all mean the same: stop, and keep what is finished."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from sbccli.report.progress import Progress


@contextmanager
def handled_by(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    # nohup asks for this one to be ignored.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


def terminal() -> Progress:
    from sbccli.report.terminal import Terminal

    class InterruptibleTerminal(Terminal):
        @contextmanager
        def fitting(self) -> Iterator[None]:
            # A signal only sets a flag here, so it can never land between two writes to the store.
            with handled_by(lambda *_: setattr(self, "is_interrupted", True)), super().fitting():
                yield

    return InterruptibleTerminal()
