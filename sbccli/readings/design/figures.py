"""The plots of `sbc design`."""

from collections.abc import Sequence

from sbccli.readings.design.rows import Resolution
from sbccli.report.figures import MAX_POINTS, Figure, bars, contraction_figure, contraction_points, facets, intervals
from sbccli.report.labels import Labels
from sbccli.report.tables import Columns


def design_figures(asked: Sequence[Resolution], labels: Labels, levels: str) -> list[Figure]:
    if not asked:
        return []
    is_simulated, has_gap, width = (
        bool(asked[0].by_simulation),
        asked[0].gap > 0,
        f"Width of the central {levels} interval",
    )
    marks = "Black marks are the gaps. Orange: not resolved. " if has_gap else ""
    widths = Figure(
        "design_widths",
        "Interval widths against the gap" if has_gap else "Interval widths",
        (width, ""),
        "A quantity is resolved when its interval is narrower than its gap.",
        f"{marks}Lines span the middle 80% of the simulations." if is_simulated else marks,
        intervals(asked, labels, _point),
    )
    if not is_simulated:
        return [widths]
    distribution = Figure(
        "design_width_distribution",
        "Interval widths over the simulations",
        (width, "Share of simulations"),
        "Left of the line, the data resolve the quantity.",
        "The line is the gap." if has_gap else "",
        facets("distribution", asked, labels.parts_of_row, lambda found: bars(found.by_simulation["width"], found.gap)),
    )
    contraction = contraction_figure(
        "design_contraction",
        f"One point for each simulation, up to {MAX_POINTS}.",
        facets("contraction", asked, labels.parts_of_row, _contractions),
    )
    return [widths, distribution, contraction]


def _point(found: Resolution) -> Columns:
    lower, upper = (found.width_q10, found.width_q90) if found.by_simulation else (0, found.width)
    status = "fail" if found.gap > 0 and not found.is_resolved else "pass"
    return {"value": found.width, "lower": lower, "upper": upper, "mark": found.gap, "status": status}


def _contractions(found: Resolution) -> Columns:
    numbers = found.by_simulation
    return contraction_points(numbers["contraction"][:MAX_POINTS], numbers["z"][:MAX_POINTS]) | {"status": "pass"}
