"""The numbers in a plot, and the layouts that readings share. Drawing is left to `plots`."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sbccli.report.labels import Labels, Named
from sbccli.report.tables import Columns
from sbccli.report.wording import round_robin
from sbccli.values import Array

MAX_PANELS, MAX_COLUMNS, MAX_SCENARIOS, MAX_POINTS = 20, 5, 12, 500
LARGEST_Z = 8
BINS = 40
# A few extreme values would squeeze the rest into one bar.
SHOWN_QUANTILES = (0.005, 0.995)


@dataclass(frozen=True)
class Panels:
    kind: str
    """How `plots` draws them."""
    titles: list[str]
    blocks: Sequence[Columns | None]
    """None leaves a place empty."""
    columns: int | None = None
    """None if they may flow, as many in a row as there is room for."""
    left_out: str = ""
    """For the caption."""
    bands: Sequence[Columns | None] = ()
    """For each panel, what lies behind its data."""


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    axes: tuple[str, str]
    how_to_read: str
    caption: str
    panels: Panels


def panel_title(lines: Sequence[str]) -> str:
    """The axes of a scenario's name are set apart, so that it can be wrapped."""
    return "\n".join(re.sub(r"/(?=[^/=]+=)", ", ", line) for line in lines)


def facets[Item](
    kind: str, items: Sequence[Item], title: Callable[[Item], Sequence[str]], block: Callable[[Item], Columns | None]
) -> Panels:
    """A panel for each of the first items."""
    shown = items[:MAX_PANELS]
    left_out = f"The first {len(shown)} of {len(items):,} panels are shown." if len(items) > len(shown) else ""
    return Panels(kind, [panel_title(title(item)) for item in shown], list(map(block, shown)), left_out=left_out)


def contraction_points(contraction: Array, z: Array) -> Columns:
    """The panels share their axes, which one wild fit must not stretch."""
    return {"x": np.maximum(contraction, -1), "y": np.clip(z, -LARGEST_Z, LARGEST_Z)}


def contraction_figure(name: str, caption: str, panels: Panels) -> Figure:
    return Figure(
        name,
        "Contraction against z-score",
        ("Contraction (1 - posterior variance / prior variance)", "z"),
        "Points belong on the right, between the lines. Near a contraction of 0 the posterior restates the prior: it "
        "may be calibrated, but has learnt nothing. Far above or below, it is confident but wrong.",
        f"{caption} A contraction below -1, or a z beyond {LARGEST_Z}, is drawn there.",
        panels,
    )


def bars(values: Array, mark: float) -> Columns | None:
    """A histogram, with a value to mark."""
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


def intervals[NamedRow: Named](
    rows: Sequence[NamedRow], labels: Labels, point: Callable[[NamedRow], dict[str, Any]]
) -> Panels:
    """A panel for each arm. `point` gives a row's `value`, `lower`, `upper`, `status`, and perhaps a `mark`."""
    keys = list(dict.fromkeys((row.scenario, row.arm) for row in rows))[:MAX_SCENARIOS]
    in_view = round_robin([row for row in rows if (row.scenario, row.arm) in keys], lambda row: (row.scenario, row.arm))
    quantities = list(dict.fromkeys(row.quantity for row in in_view))[:MAX_PANELS]
    shown = [row for row in in_view if row.quantity in quantities]
    blocks = []
    for key in keys:
        points = [{"quantity": row.quantity} | point(row) for row in shown if (row.scenario, row.arm) == key]
        blocks.append({name: [one[name] for one in points] for name in points[0]})
    columns = math.ceil(len(keys) / math.ceil(len(keys) / 4))
    left_out = f"{len(shown)} of {len(rows):,} rows are shown; the table has all." if len(shown) < len(rows) else ""
    return Panels("intervals", [panel_title(labels.parts(*key)) for key in keys], blocks, columns, left_out)
