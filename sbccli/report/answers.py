"""What `sbc design`, `sbc bias` and `sbc ensemble` each hand over to be published, and the pieces that they share."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from sbccli.analysis.advice import by_text
from sbccli.analysis.assessment import Assessment
from sbccli.analysis.health import Health
from sbccli.analysis.tables import Columns, Table
from sbccli.report.figures import Figure, Panels
from sbccli.report.narrative import Narrative, fits_facts
from sbccli.report.panels import MOST_PANELS, MOST_SCENARIOS, columns_for, wrapped
from sbccli.report.sheets import Sheet
from sbccli.report.wording import in_turns
from sbccli.values import Array

BINS = 40
# A few wild values would squeeze the rest into one bar.
SHOWN_QUANTILES = (0.005, 0.995)


@dataclass(frozen=True)
class Answer:
    narrative: Narrative
    tables: dict[str, Table]
    figures: Callable[[], list[Figure]]
    subtitle: str
    obstacles: list[str] = field(default_factory=list)
    """Why too few fits can be relied on."""
    fits: Table | None = None


def number(value: float, digits: int = 3) -> str:
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:#.{digits}g}".rstrip(".") if value else "0"


def share(value: float) -> str:
    return "" if math.isnan(value) else f"{value:z.0%}"


def sheet(title: str, columns: Mapping[str, Sequence[str]], full_table: str, note: str = "", **options: bool) -> Sheet:
    """Without the columns that are empty throughout."""
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    return Sheet(title, list(filled), list(zip(*filled.values(), strict=True)), full_table, note, **options)


def labeller(pairs: Iterable[tuple[str, str]]) -> Callable[[str, str], list[str]]:
    """Given all the scenarios with their arms: what tells one pair from the others."""
    scenarios, arms = (len(set(names)) > 1 for names in zip(*[*pairs] or [("", "")], strict=True))
    return lambda scenario, arm: [scenario] * scenarios + [arm] * arms


def about_fits(assessment: Assessment) -> tuple[list[str], list[str], list[tuple[str, str]]]:
    """Obstacles, notes and facts."""
    obstacles = by_text(assessment, assessment.obstacles_of)
    notes = [f"Warning: {text}" for text in assessment.record.all_warnings]
    notes += by_text(assessment, lambda health: health.notes(passed=False, rejected=False, is_alone=True))
    notes += by_text(
        assessment,
        lambda health: [f"The {health.dropped:,} datasets without a fit are left out."] * bool(health.dropped),
    )
    notes += by_text(assessment, _about_nan)
    return obstacles, notes, fits_facts(assessment)


def _about_nan(health: Health) -> list[str]:
    return [f"{text} Its figures leave those out."] if (text := health.about_nan()) else []


def distributions(items: Sequence[tuple[list[str], Array, float]]) -> Panels:
    """Histograms from titles, values, and a value to mark."""
    shown = items[:MOST_PANELS]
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
        pad = (high - low <= 1e-9 * abs(high)) * 0.01 * (abs(high) or 1)
        edges = np.linspace(low - pad, high + pad, min(BINS, max(8, int(math.sqrt(len(values))))) + 1)
    counts = np.histogram(values, edges)[0]
    return {"left": edges[:-1], "right": edges[1:], "share": counts / len(values), "mark": mark, "status": "pass"}


def beyond_ranges(groups: Mapping[tuple[str, ...], Columns]) -> str:
    """What `ranges` leaves out."""
    is_cut = (
        len(groups) > MOST_SCENARIOS
        or len({name for block in groups.values() for name in block["quantity"]}) > MOST_PANELS
    )
    return f" Only {MOST_PANELS} quantities and {MOST_SCENARIOS} panels fit; the table has all." * is_cut


def first_of(count: int, noun: str) -> str:
    return f"{MOST_PANELS} of {count:,} {noun}. " * (count > MOST_PANELS)


def ranges(groups: Mapping[tuple[str, ...], Columns]) -> Panels:
    """A panel for each group of labelled points with intervals."""
    shown = list(groups.items())[:MOST_SCENARIOS]
    columns = math.ceil(len(shown) / math.ceil(len(shown) / 4))
    ranked = in_turns([(title, name) for title, block in shown for name in block["quantity"]], lambda pair: pair[0])
    chosen = list(dict.fromkeys(name for _, name in ranked))[:MOST_PANELS]
    blocks: list[Columns | None] = [
        {
            name: list(itertools.compress(values, mask)) if isinstance(values, list) else values
            for name, values in block.items()
        }
        for _, block in shown
        for mask in [[name in chosen for name in block["quantity"]]]
    ]
    return Panels([wrapped(title, columns) for title, _ in shown], blocks, columns)
