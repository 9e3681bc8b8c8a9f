"""Which cells are scored."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from sbccli.values import variable_of

JOINT_LOG_LIK = "joint_log_lik"


@cache
def _regex(pattern: str) -> re.Pattern[str]:
    # Brackets are literal, so fnmatch will not do.
    squeezed = re.sub(r"\*+", "*", "".join(pattern.split()))
    return re.compile(re.escape(squeezed).replace(r"\*", ".*").replace(r"\?", "."))


def matches(pattern: str, cell: str) -> bool:
    """A pattern names a cell, or the variable or tuple slot that holds it."""
    return any(map(_regex(pattern).fullmatch, (cell, variable_of(cell), cell.rpartition("[")[0] or cell)))


def unmatched(patterns: Iterable[str], cells: list[str]) -> list[str]:
    return [pattern for pattern in patterns if not any(matches(pattern, cell) for cell in cells)]


@dataclass(frozen=True)
class Selection:
    quantities: tuple[str, ...] | None = None
    """None for everything."""
    exclude: tuple[str, ...] = ()

    def wants(self, cell: str) -> bool:
        if any(matches(pattern, cell) for pattern in self.exclude):
            return False
        if self.quantities is None or cell == JOINT_LOG_LIK:
            return True
        return any(matches(pattern, cell) for pattern in self.quantities)
