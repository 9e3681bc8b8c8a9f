"""The full tables of a report, and their CSV files.

Numbers keep all their digits, a missing one is an empty cell, and text never becomes a formula.
"""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sbccli.errors import printable

Columns = dict[str, Any]
"""A block of rows: each column is an array or a list, or one value for them all."""


class Table(NamedTuple):
    header: tuple[str, ...]
    blocks: Iterable[Columns]


def table_of(kind: Any, rows: Sequence[Any]) -> Table:
    """From dataclasses whose columns are the fields that are not keyword-only."""
    header = tuple(field.name for field in fields(kind) if not field.kw_only)
    return Table(header, [{name: [getattr(row, name) for row in rows] for name in header}])


@lru_cache(maxsize=65_536)
def _text(text: str) -> str:
    if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")):
        text = "'" + text
    text = printable(text)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def _cell(value: Any) -> str:
    if isinstance(value, str | tuple):
        return _text(str(value))
    return "" if value is None or value != value else str(value)


def _cells(column: Any) -> Iterable[str]:
    # A column at a time is several times faster than the csv module, and pit.csv can have millions of rows.
    if isinstance(column, np.ndarray):
        return map(_cell if np.isnan(column).any() else repr, column.tolist())
    return map(_cell, column) if isinstance(column, list) else itertools.repeat(_cell(column))


def write_csv(path: Path, table: Table) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(table.header) + "\n")
        for block in table.blocks:
            rows = zip(*(_cells(block[name]) for name in table.header), strict=False)
            file.write("".join([",".join(row) + "\n" for row in rows]))
