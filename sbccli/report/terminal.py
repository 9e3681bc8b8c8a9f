"""What the terminal shows. Everything is printed as text, never as markup, since names hold brackets."""

import io
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from sbccli.errors import duration, printable
from sbccli.report.progress import Progress

if TYPE_CHECKING:
    from rich import progress

    from sbccli.report.summary import Summary, TextTable

SECONDS_BETWEEN_LINES = 10.0
STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow", "interrupted": "bold yellow"}


class _Console(Console):
    def print(self, *objects: Any, **options: Any) -> None:
        super().print(*(printable(item) if isinstance(item, str) else item for item in objects), **options)

    def on_broken_pipe(self) -> None:
        # rich would exit with 1, which here means a failed calibration.
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


class Screen:
    def __init__(self, stream: TextIO) -> None:
        self.console = _Console(
            file=stream,
            markup=False,
            highlight=False,
            emoji=False,
            force_jupyter=False,
            force_terminal=stream.isatty(),
            # Off a terminal nothing is wrapped, so that logs can be searched.
            width=None if stream.isatty() else 10_000,
        )
        self.print = self.console.print

    def columns(self, rows: Sequence[Sequence[str]], *, indent: int = 0) -> None:
        rows = [list(map(printable, row)) for row in rows]
        if not self.console.is_terminal:
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            self.print(
                "\n".join(" " * indent + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
            )
            return
        grid = Grid.grid(padding=(0, 2))
        grid.add_column(style="bold", no_wrap=True)
        for _ in rows[0][1:]:
            grid.add_column(overflow="fold")
        for first, *rest in rows:
            grid.add_row(" " * indent + first, *rest)
        self.print(grid)

    def table(self, table: TextTable) -> None:
        self.print(Text(printable(table.title), "bold"))
        self.columns([table.header, *table.rows[: table.max_rows]], indent=2)
        if len(table.rows) > table.max_rows:
            self.print(f"  and {len(table.rows) - table.max_rows:,} more in {table.full_table}")
        self.print(f"  {table.note}\n" if table.note else "")

    def summary(self, summary: Summary, page: str) -> None:
        style = STYLES.get(summary.label, "bold")
        self.print(Text("\n".join(["", *map(printable, summary.opening)]), "bold"))
        self.print(Text.assemble((summary.label.upper(), style), f": {printable(summary.headline)}\n"))
        for table in summary.tables:
            if not table.is_for_page_only:
                self.table(table)
        if summary.notes:
            self.print("\n".join(summary.notes) + "\n")
        self.columns([*summary.facts, ("Report", page)])


def as_text(show: Callable[[Screen], None]) -> str:
    show(Screen(stream := io.StringIO()))
    return stream.getvalue().strip()


class Terminal(Progress):
    """Summaries go to standard output. Progress is a bar on a terminal, and elsewhere a plain line now and then."""

    def __init__(self) -> None:
        self.out, self.err = Screen(sys.stdout), Screen(sys.stderr)
        self.bar: progress.Progress | None = None

    def say(self, message: str) -> None:
        self.err.print(message)

    def warn(self, message: str) -> None:
        self.err.print(Text.assemble(("Warning: ", "bold yellow"), printable(message)))

    def show(self, summary: Summary, page: str) -> None:
        self.out.summary(summary, page)

    @contextmanager
    def fitting(self) -> Iterator[None]:
        try:
            yield
        finally:
            if self.bar:
                self.bar.stop()
                self.bar = None

    def start(self, done: int, total: int) -> None:
        self.done, self.done_at_start, self.total, self.dropped = done, done, total, 0
        self.started_at = self.last_line = time.monotonic()
        if done:
            self.say(f"{done:,} of {total:,} fits are already in the store")
        if done < total and self.err.console.is_terminal:
            from rich import progress

            columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
            note = progress.TextColumn("{task.description}", style="yellow")
            self.bar = progress.Progress(
                "Fitting", *columns, note, console=self.err.console, transient=True, refresh_per_second=4
            )
            self.task = self.bar.add_task("", total=total, completed=done)
            self.bar.start()
        elif done < total:
            self.say(f"Fitting: {total - done:,} to go")

    def advance(self, sim: int, problem: str | None) -> None:
        self.done += 1
        if problem is not None:
            self.dropped += 1
            if self.dropped == 1:
                self.warn(f"simulation {sim} gave no fit: {problem}")
        dropped = f"{self.dropped:,} failed or timed out" if self.dropped else ""
        now = time.monotonic()
        if self.bar:
            self.bar.update(self.task, completed=self.done, description=dropped)
        elif now - self.last_line >= max(SECONDS_BETWEEN_LINES, (now - self.started_at) / 20):
            self.last_line = now
            left = (now - self.started_at) * (self.total - self.done) / (self.done - self.done_at_start)
            self.say(
                ", ".join(
                    filter(None, [f"{self.done:,} of {self.total:,} fits", f"about {duration(left)} left", dropped])
                )
            )
