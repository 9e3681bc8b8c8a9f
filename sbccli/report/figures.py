"""The numbers in a plot, and the layouts that readings share. Drawing is left to `plots`."""

import itertools
import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sbccli.report.tables import Columns
from sbccli.report.wording import round_robin
from sbccli.values import Array

MAX_PANELS, MAX_COLUMNS, MAX_SCENARIOS, MAX_POINTS = 20, 5, 12, 500
LONGEST_LINE = 28
BINS = 40
# A few extreme values would squeeze the rest into one bar.
SHOWN_QUANTILES = (0.005, 0.995)


@dataclass(frozen=True)
class Panels:
    titles: list[str]
    blocks: list[Columns | None]
    """None leaves a place empty."""
    columns: int


@dataclass(frozen=True)
class Figure:
    name: str
    kind: str
    title: str
    x_label: str
    y_label: str
    how_to_read: str
    caption: str
    panels: Panels


def columns_for(count: int) -> int:
    return math.ceil(count / math.ceil(count / MAX_COLUMNS))


def wrapped(lines: Sequence[str], columns: int) -> str:
    width = max(LONGEST_LINE, 3 * (LONGEST_LINE + 4) // columns)
    return "\n".join(textwrap.fill(re.sub(r"/(?=[^/=]+=)", ", ", line), width) for line in lines)


def distributions(items: Sequence[tuple[list[str], Array, float]]) -> Panels:
    """Histograms from titles, values, and a value to mark."""
    shown = items[:MAX_PANELS]
    columns = columns_for(len(shown))
    return Panels([wrapped(title, columns) for title, _, _ in shown], [_bars(*item[1:]) for item in shown], columns)


def _bars(values: Array, mark: float) -> Columns | None:
    values = values[np.isfinite(values)]
    if not len(values):
        return None
    low, high = np.quantile(values, SHOWN_QUANTILES, method="inverted_cdf")
    if (values % 1 == 0).all() and high - low < BINS:
        edges = np.arange(low - 0.5, high + 1)
    else:
        pad = 0.01 * (abs(high) or 1) if high - low <= 1e-9 * abs(high) else 0
        edges = np.linspace(low - pad, high + pad, min(BINS, max(8, int(math.sqrt(len(values))))) + 1)
    counts = np.histogram(values, edges)[0]
    return {"left": edges[:-1], "right": edges[1:], "share": counts / len(values), "mark": mark, "status": "pass"}


def beyond_ranges(groups: Mapping[tuple[str, ...], Columns]) -> str:
    """What `ranges` leaves out."""
    quantities = {name for block in groups.values() for name in block["quantity"]}
    if len(groups) <= MAX_SCENARIOS and len(quantities) <= MAX_PANELS:
        return ""
    return f" At most {MAX_PANELS} quantities and {MAX_SCENARIOS} panels are shown; the table has all."


def first_of(count: int, noun: str) -> str:
    return f"Showing {MAX_PANELS} of {count:,} {noun}. " if count > MAX_PANELS else ""


def ranges(groups: Mapping[tuple[str, ...], Columns]) -> Panels:
    """A panel for each group of labelled points with intervals."""
    shown = list(groups.items())[:MAX_SCENARIOS]
    columns = math.ceil(len(shown) / math.ceil(len(shown) / 4))
    ranked = round_robin([(title, name) for title, block in shown for name in block["quantity"]], lambda pair: pair[0])
    chosen = list(dict.fromkeys(name for _, name in ranked))[:MAX_PANELS]
    blocks: list[Columns | None] = []
    for _, block in shown:
        mask = [name in chosen for name in block["quantity"]]
        lists = {
            name: list(itertools.compress(values, mask)) for name, values in block.items() if isinstance(values, list)
        }
        blocks.append(block | lists)
    return Panels([wrapped(title, columns) for title, _ in shown], blocks, columns)
