"""How a table is laid out, as people and spreadsheets save it: where its header is, and how it writes numbers."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

LINES_LOOKED_AT = 30
NUMBER = re.compile(r"[-+]?((\.[0-9]+|[0-9]+\.?[0-9]*)(e[-+]?[0-9]+)?|inf(inity)?)", re.IGNORECASE)
MINUS = "\N{MINUS SIGN}"
_COMMENT = re.compile(r"#(\s|$)")
_WITH_COMMA = re.compile(r"[-+]?([0-9]+),([0-9]+)(e[-+]?[0-9]+)?", re.IGNORECASE)
_POINT_OR_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}")


class Layout(NamedTuple):
    header: int
    """The index of its line."""
    delimiter: str


def layout(lines: Sequence[str]) -> Layout:
    """Titles and notes above the header are narrower than the table, or set apart from it by an empty line."""
    start = next((at for at, line in enumerate(lines) if line.strip() and not _COMMENT.match(line)), 0)
    top = [
        (at, line) for at, line in enumerate(lines[start : start + LINES_LOOKED_AT], start) if not _COMMENT.match(line)
    ]
    bare = [re.sub(r'"[^"]*"|\[[^\]]*\]', "", line) for _, line in top if line.strip()]
    # Commas may be decimal ones, so a semicolon or tab wins if most lines have one.
    delimiter = next((mark for mark in ";\t" if 2 * sum(mark in line for line in bare) > len(bare)), ",")
    rows = [
        [cell.strip() for cell in next(csv.reader([line[:100_000].rstrip("\r\n")], delimiter=delimiter), [])]
        for _, line in top
    ]
    filled = [sum(map(bool, row)) for row in rows]
    has_numbers = [any(NUMBER.fullmatch(standard(cell, True)) for cell in row) for row in rows]
    # R and pandas leave the column of row names unnamed.
    full = [at for at, row in enumerate(rows) if filled[at] and filled[at] + (not row[0]) >= max(filled)]
    header = next((at for at, count in enumerate(filled) if count), 0)
    for at in full:
        if has_numbers[at]:
            # A note such as `Year,2024` is as wide as a table of two columns.
            if filled[at] > 2 or NUMBER.fullmatch(standard(rows[at][0], True)):
                break
        elif at == full[0] or (not filled[at - 1] and not set(rows[at]) & set(rows[header])):
            header = at
    return Layout(top[header][0] if top else 0, delimiter)


def has_decimal_commas(cells: Iterable[str], delimiter: str) -> bool:
    """Only if some number shows that its comma is not for thousands, and none has a point."""
    if delimiter == ",":
        return False
    is_shown = False
    for cell in cells:
        if "." in cell and NUMBER.fullmatch(cell.replace(",", "").strip(' "')):
            return False
        if not is_shown and "," in cell and (parts := _WITH_COMMA.fullmatch(cell.strip(' "').replace(MINUS, "-"))):
            is_shown = len(parts[2]) != 3 or len(parts[1]) > 3 or parts[1] == "0"
    return is_shown


def doubtful_thousands(columns: Sequence[Sequence[str]], delimiter: str) -> set[str]:
    """Cells such as `1.500`, in a table laid out as where that means 1500, unless another number shows otherwise."""
    if delimiter == ",":
        return set()
    cells = {cell for column in columns for cell in column}
    doubtful = {cell for cell in cells if _POINT_OR_THOUSANDS.fullmatch(standard(cell, False))}
    if not doubtful or any("." in cell and NUMBER.fullmatch(standard(cell, False)) for cell in cells - doubtful):
        return set()
    if delimiter == ";" or any(map(_WITH_COMMA.fullmatch, cells)):
        return doubtful
    # Tabs are used everywhere. But whoever writes 1.5 as 1.500 would not write 950 without decimals beside it.
    is_mixed = any(
        any(map(str.isdigit, column)) and any(cell in doubtful and cell.endswith("0") for cell in column)
        for column in columns
    )
    return doubtful if is_mixed else set()


def standard(cell: str, decimal_commas: bool) -> str:
    """A number as Python reads it."""
    return (cell.replace(",", ".") if decimal_commas else cell).replace(MINUS, "-")
