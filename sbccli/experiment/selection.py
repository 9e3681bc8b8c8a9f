"""Choosing cells and scenarios by name or glob."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from sbccli.errors import Location, listing, suggest, suggest_key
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


def chosen_scenarios(patterns: Sequence[str], names: Sequence[str], where: Location) -> list[str]:
    for pattern in patterns:
        if not any(_matches_scenario(pattern, name) for name in names):
            known = [*names, *(part for name in names for part in name.split("/"))]
            raise where.error(
                f"`{pattern}` matches no scenario", suggest_key(pattern, known, f"choose from {listing(names)}")
            )
    return [name for name in names if not patterns or any(_matches_scenario(pattern, name) for pattern in patterns)]


def _matches_scenario(pattern: str, name: str) -> bool:
    """A pattern names a scenario, or some of its `axis=label` parts in any order."""
    parts = "".join(name.split()).split("/")
    if _regex(pattern).fullmatch("/".join(parts)):
        return True
    return all(any(map(_regex(wanted).fullmatch, parts)) for wanted in pattern.split("/"))


def matches_any(pattern: str, cells: Iterable[str]) -> bool:
    return any(matches(pattern, cell) for cell in cells)


def require_matches(patterns: Iterable[str], cells: Sequence[str], where: Location) -> None:
    for pattern in patterns:
        if not matches_any(pattern, cells):
            names = dict.fromkeys(map(variable_of, cells))
            fix = suggest(pattern, [*names, *cells[:2000]], f"choose from {listing(names, 20)}")
            raise where.error(f"`{pattern}` matches nothing", fix)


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
