"""Numbers and names in words."""

import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence


def p_text(p: float) -> str:
    return "< 1e-12" if p < 1e-12 else f"{p:.2g}"


def number(value: float, digits: int = 3) -> str:
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:#.{digits}g}".rstrip(".") if value else "0"


def two_decimals(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.2f}"


def with_error(value: float, se: float) -> str:
    return f"{number(value)} (se {number(se, 2)})" if math.isfinite(se) else number(value)


def share(value: float) -> str:
    return "" if math.isnan(value) else f"{value:z.0%}"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def simulations_text(counts: Sequence[int], total: int) -> str:
    """`counts` has, for each quantity, how many of the `total` it rests on."""
    fewest, most = min(counts, default=total), max(counts, default=total)
    if fewest < most:
        return f"{fewest:,} to {counted(most, 'simulation')}"
    every = counted(total, "simulation")
    return every if most == total else f"{most:,} of {every}"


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


def round_robin[Item](items: Sequence[Item], group: Callable[[Item], Hashable], most: float = math.inf) -> list[Item]:
    """The first of each group, then the second of each, up to `most`: a long vector must not crowd out the rest."""
    seen: Counter[Hashable] = Counter()
    turns = []
    for item in items:
        seen[group(item)] += 1
        turns.append((seen[group(item)], item))
    return [item for turn, item in sorted(turns, key=lambda pair: pair[0]) if turn <= most]
