"""Who hears what a command is doing."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sbccli.report.summary import Summary


class Progress:
    """This one shows nothing."""

    is_interrupted = False
    """Setting this during `fitting` stops the fits, and the finished ones are reported."""

    def say(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...

    def fitting(self) -> AbstractContextManager[object]:
        return nullcontext()

    def start(self, done: int, total: int) -> None: ...

    def advance(self, sim: int, problem: str | None) -> None: ...

    def show(self, summary: Summary, page: str) -> None: ...
