"""What a reading hands over to be shown."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sbccli.errors import Exit
from sbccli.report.figures import Figure
from sbccli.report.labels import View
from sbccli.report.tables import Table


@dataclass(frozen=True)
class TextTable:
    """A small table in words, which the terminal, the page and summary.md all show."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    full_table: str
    """The file that has it all."""
    note: str = ""
    is_for_page_only: bool = False
    statuses: Sequence[str] = ()
    """For each row, such as `fail`. The page colours its first cell by that."""
    max_rows: int = 40
    max_rows_on_page: int = 200


def text_table(
    title: str, columns: Mapping[str, Sequence[str]], full_table: str, note: str = "", **options: Any
) -> TextTable:
    """Without the columns that are empty throughout."""
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    return TextTable(title, list(filled), list(zip(*filled.values(), strict=True)), full_table, note, **options)


@dataclass(frozen=True)
class Summary:
    label: str
    """The verdict, or the name of a reading that gives none."""
    headline: str
    experiment: str
    subtitle: str
    notes: list[str]
    facts: list[tuple[str, str]]
    tables: list[TextTable]
    versions: Mapping[str, str]
    opening: Sequence[str] = ()
    """The lines that come before the headline."""


@dataclass(frozen=True)
class Output:
    summary: Summary
    tables: Callable[[], dict[str, Table]]
    figures: Callable[[View], list[Figure]]
    exit_code: Exit = Exit.PASS
    verdict: str | None = None
    json: dict[str, Any] = field(default_factory=dict)
    """What summary.json has besides the summary."""
    details: Callable[[View], TextTable] | None = None
    """A long table. It goes to the end of the page, and takes the plots with it."""
