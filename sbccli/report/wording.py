"""Numbers in words, and how many lines of a kind a summary shows."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

MOST_FAILURES_SHOWN = 15
MOST_SHEET_ROWS = 40

Item = TypeVar("Item")


def p_text(p: float) -> str:
    return "< 1e-12" if p < 1e-12 else f"{p:.2g}"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def simulations_text(counts: Sequence[int], total: int, noun: str = "simulation") -> str:
    """`counts` has, for each quantity, how many of the `total` it rests on."""
    fewest, most = min(counts, default=total), max(counts, default=total)
    if fewest < most:
        return f"{fewest:,} to {counted(most, noun)}"
    return counted(total, noun) if most == total else f"{most:,} of {counted(total, noun)}"


def seconds_text(seconds: float) -> str:
    return "< 0.001" if seconds < 0.001 else f"{seconds:.2g}" if seconds < 10 else f"{seconds:,.0f}"


def by_variable(cells: Sequence[str]) -> str:
    """Names, with the count of each one's elements."""
    groups: dict[str, list[str]] = {}
    for cell in cells:
        groups.setdefault(re.sub(r"\[.*", "", cell), []).append(cell)
    return ", ".join(
        members[0] if len(members) == 1 else f"{name} ({len(members):,})" for name, members in groups.items()
    )


def in_turns(items: Sequence[Item], group: Callable[[Item], Hashable]) -> list[Item]:
    """The first of each group, then the second of each: a long vector must not crowd out the rest."""
    seen: Counter[Hashable] = Counter()

    def turn(item: Item) -> int:
        seen[group(item)] += 1
        return seen[group(item)]

    return sorted(items, key=turn)
