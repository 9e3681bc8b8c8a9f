"""What the terminal shows. Everything is printed as text, never as markup, since names hold brackets."""

import os
import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from sbccli.errors import printable
from sbccli.report.wording import MOST_FAILURES_SHOWN, MOST_SHEET_ROWS

if TYPE_CHECKING:
    from rich.progress import Progress

    from sbccli.report.narrative import Narrative
    from sbccli.report.sheets import Sheet

SECONDS_BETWEEN_LINES = 10.0
STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow", "interrupted": "bold yellow"}


class _Console(Console):
    def print(self, *objects: Any, **options: Any) -> None:
        super().print(*(printable(item) if isinstance(item, str) else item for item in objects), **options)

    def on_broken_pipe(self) -> None:
        # rich would exit with 1, which here means a failed calibration.
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def _console(stream: TextIO) -> Console:
    # Off a terminal nothing is wrapped, so that logs can be searched.
    return _Console(file=stream, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 10_000)


out, err = _console(sys.stdout), _console(sys.stderr)


def say(message: str) -> None:
    err.print(message)


def warn(message: str) -> None:
    err.print(Text.assemble(("Warning: ", "bold yellow"), printable(message)))


def show_columns(rows: Sequence[Sequence[str]], *, indent: int = 0) -> None:
    rows = [list(map(printable, row)) for row in rows]
    if not out.is_terminal:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        out.print("\n".join(" " * indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))
        return
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    for _ in rows[0][1:]:
        table.add_column(overflow="fold")
    for first, *rest in rows:
        table.add_row(" " * indent + first, *rest)
    out.print(table)


def show_sheet(sheet: "Sheet") -> None:
    out.print(Text(printable(sheet.title), "bold"))
    show_columns([sheet.header, *sheet.rows[:MOST_SHEET_ROWS]], indent=2)
    more = len(sheet.rows) - MOST_SHEET_ROWS
    for line in filter(None, [f"and {more:,} more in {sheet.full_table}" * (more > 0), sheet.note]):
        out.print(f"  {line}")
    out.print()


def show_summary(narrative: "Narrative", report: str) -> None:
    style = STYLES.get(narrative.verdict, "bold")
    out.print(Text.assemble("\n", (narrative.verdict.upper(), style), f": {printable(narrative.headline)}\n"))
    for sheet in (sheet for sheet in narrative.sheets if not sheet.is_for_page_only):
        show_sheet(sheet)
    if narrative.failures:
        show_columns([("quantity", "the posterior", "adjusted p"), *narrative.failures[:MOST_FAILURES_SHOWN]], indent=2)
        if len(narrative.failures) > MOST_FAILURES_SHOWN:
            out.print(f"  and {len(narrative.failures) - MOST_FAILURES_SHOWN:,} more in summary.csv")
        out.print()
    if narrative.advice:
        out.print("\n".join(narrative.advice) + "\n")
    show_columns([*narrative.facts, ("Report", report)])


class FitProgress:
    """A bar on a terminal; elsewhere a plain line now and then."""

    def __init__(self) -> None:
        self.bar: Progress | None = None
        self.done = self.total = self.dropped = self.done_at_start = 0
        self.started_at = self.last_line = time.monotonic()

    def start(self, done: int, total: int) -> None:
        self.done, self.done_at_start, self.total = done, done, total
        self.started_at = self.last_line = time.monotonic()
        if done:
            say(f"{done:,} of {total:,} fits are already in the store")
        if done < total and err.is_terminal:
            from rich import progress

            columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
            note = progress.TextColumn("{task.description}", style="yellow")
            self.bar = progress.Progress("Fitting", *columns, note, console=err, transient=True, refresh_per_second=4)
            self.task = self.bar.add_task("", total=total, completed=done)
            self.bar.start()
        elif done < total:
            say(f"Fitting: {total - done:,} to go")

    def advance(self, sim: int, problem: str | None) -> None:
        self.done += 1
        if problem is not None:
            self.dropped += 1
            if self.dropped == 1:
                warn(f"simulation {sim} gave no fit: {problem}")
        dropped = f"{self.dropped:,} failed or timed out" if self.dropped else ""
        now = time.monotonic()
        if self.bar:
            self.bar.update(self.task, completed=self.done, description=dropped)
        elif now - self.last_line >= max(SECONDS_BETWEEN_LINES, (now - self.started_at) / 20):
            self.last_line = now
            left = (now - self.started_at) * (self.total - self.done) / (self.done - self.done_at_start)
            remaining = f"{left / 60:,.0f} min" if left > 100 else f"{left:.0f} s"
            say(", ".join(filter(None, [f"{self.done:,} of {self.total:,} fits", f"about {remaining} left", dropped])))

    def close(self) -> None:
        if self.bar:
            self.bar.stop()
