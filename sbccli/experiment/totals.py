"""Finding a row of totals, which a spreadsheet puts among the data and which would be read as one more observation."""

import math
import re
from collections.abc import Sequence

from sbccli.experiment.table_layout import NUMBER

_LABEL = re.compile(r"(grand |sub-? ?)?(totals?|sum|summe|gesamt|totale|totaal|mean|average)\b\W*", re.IGNORECASE)
# Small counts add up to the last of them by chance, as 1, 1, 2, 4 do.
FEWEST_TERMS, SMALLEST_LONE_TOTAL = 3, 50


def totals_row(columns: Sequence[Sequence[str]]) -> int | None:
    """Its index, if there is one. Numbers are written as Python reads them."""
    count = len(columns[0])
    if count < 3:
        return None
    for cells in columns:
        labelled = [row for row, cell in enumerate(cells) if _LABEL.fullmatch(cell)]
        for row in labelled:
            # Such a word may also be one of a column's own labels.
            is_lone_at_an_end = len(labelled) == 1 and row in (0, count - 1)
            if is_lone_at_an_end or _sums(columns, row, _start_of_group(labelled, row)):
                return row
    sums = _sums(columns, count - 1, 0)
    has_blank = any(not cells[-1] and all(cells[:-1]) for cells in columns)
    for terms in sums:
        total = math.fsum(terms)
        is_striking = len(sums) > 1 or (min(terms) >= 0 and (total >= SMALLEST_LONE_TOTAL or total % 1))
        if has_blank or (is_striking and sum(term != 0 for term in terms) >= FEWEST_TERMS):
            return count - 1
    return None


def _start_of_group(labelled: list[int], row: int) -> int:
    return max((other + 1 for other in labelled if other < row), default=0)


def _sums(columns: Sequence[Sequence[str]], row: int, start: int) -> list[list[float]]:
    """The terms of each number in this row, if all of them are the sums of the rows from `start`; else nothing."""
    found = []
    for cells in columns:
        if NUMBER.fullmatch(cells[row]):
            terms = [float(cell) for cell in cells[start:row] if NUMBER.fullmatch(cell)]
            if len(terms) < 2 or not math.isclose(sum(terms), float(cells[row]), rel_tol=1e-9, abs_tol=1e-12):
                return []
            found.append(terms)
    return [terms for terms in found if any(terms)]
