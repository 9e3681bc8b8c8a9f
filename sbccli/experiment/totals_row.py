"""Finding a row of totals, which a spreadsheet puts among the data and which would be read as one more observation."""

import math
import re
from collections.abc import Sequence

from sbccli.experiment.table_layout import NUMBER

_LABEL = re.compile(r"(grand |sub-? ?)?(totals?|sum|summe|gesamt|totale|totaal|mean|average)\b\W*", re.IGNORECASE)
_HINT = re.compile(r"total|\b(totaal|sum|summe|gesamt|all|overall)\b", re.IGNORECASE)
# Small counts add up to the last of them by chance, as 1, 1, 2, 4 do.
MIN_TERMS, SMALLEST_LONE_TOTAL = 3, 50


def totals_row(columns: Sequence[Sequence[str]]) -> int | None:
    """Its index, if there is one. Numbers are written as Python reads them."""
    count = len(columns[0])
    if count < 3:
        return None
    for cells in columns:
        labelled = [row for row, cell in enumerate(cells) if _LABEL.fullmatch(cell)]
        # Such a word may also be one of a column's own labels.
        if len(labelled) == 1 and labelled[0] in (0, count - 1):
            return labelled[0]
        hinted = [row for row, cell in enumerate(cells) if _HINT.search(cell)]
        for above, row in zip([-1, *hinted], hinted, strict=False):
            sums, others = _sums(columns, row, range(above + 1, row) if row else range(1, count))
            if (sums and not others) or any(map(_is_striking, sums)):
                return row
    sums, others = _sums(columns, count - 1, range(count - 1))
    has_blank = any(not cells[-1] and all(cells[:-1]) for cells in columns)
    long_sums = [terms for terms in sums if sum(term != 0 for term in terms) >= MIN_TERMS]
    is_striking = any(map(_is_striking, long_sums))
    if others:
        # Beside the sums there may be a rate or a mean.
        is_total = is_striking and (has_blank or len(long_sums) > 1)
    else:
        is_total = bool(sums and has_blank) or is_striking or (bool(long_sums) and len(sums) > 1)
    return count - 1 if is_total else None


def _is_striking(terms: list[float]) -> bool:
    total = math.fsum(terms)
    return min(terms) >= 0 and (total >= SMALLEST_LONE_TOTAL or total % 1 != 0)


def _sums(columns: Sequence[Sequence[str]], row: int, rows: range) -> tuple[list[list[float]], int]:
    """The terms of each number in this row that is the sum of these rows, and how many of its numbers are not."""
    found, others = [], 0
    for cells in columns:
        if NUMBER.fullmatch(cells[row]):
            terms = [float(cells[at]) for at in rows if NUMBER.fullmatch(cells[at])]
            if len(terms) < 2 or not math.isclose(sum(terms), float(cells[row]), rel_tol=1e-9, abs_tol=1e-12):
                others += 1
            elif any(terms):
                found.append(terms)
    return found, others
