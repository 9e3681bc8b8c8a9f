"""Telling the user how far a fit has come, from the lines that Stan's sampler prints."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import NamedTemporaryFile

from sbccli.errors import duration

REFRESH = 10
SECONDS_BETWEEN_LINES = 5.0
_LINE = re.compile(r"(?:Chain \[(\d+)\] )?Iteration: *(\d+) / (\d+) .*\((\w+)\)")


class IterationLog:
    def __init__(self, path: Path, say: Callable[[str], None]) -> None:
        """Both engines write the sampler's lines to `path`."""
        self.path, self.say = path, say
        self.started = self.last_line = time.monotonic()

    def append(self, printed: bytes) -> None:
        with self.path.open("ab") as file:
            file.write(b"".join(line for line in printed.splitlines(keepends=True) if b"Iteration:" in line))

    def show_if_due(self) -> None:
        now = time.monotonic()
        if now - self.last_line < max(SECONDS_BETWEEN_LINES, (now - self.started) / 10):
            return
        self.last_line, text = now, f"  {duration(now - self.started)} so far"
        if lines := _LINE.findall(self.path.read_text(errors="replace")):
            chain, iteration, total, phase = lines[-1]
            chain = chain or sum(line[1] == "1" for line in lines)
            text += f": chain {chain}, iteration {int(iteration):,} of {int(total):,} ({phase.lower()})"
        self.say(text)


_log: ContextVar[IterationLog | None] = ContextVar("log", default=None)


def iteration_log() -> IterationLog | None:
    return _log.get()


@contextmanager
def showing_iterations(say: Callable[[str], None]) -> Iterator[None]:
    with NamedTemporaryFile(prefix="sbc-") as file, _log.set(IterationLog(Path(file.name), say)):
        yield
