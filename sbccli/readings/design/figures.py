"""The plots of `sbc design`."""

from collections.abc import Sequence

from sbccli.readings.design.rows import Resolution, by_variant
from sbccli.report.figures import (
    MAX_PANELS,
    MAX_POINTS,
    Figure,
    Panels,
    beyond_ranges,
    columns_for,
    distributions,
    first_of,
    ranges,
    wrapped,
)
from sbccli.report.labels import Labels
from sbccli.report.tables import Columns


def design_figures(asked: Sequence[Resolution], labels: Labels, levels: str) -> list[Figure]:
    if not asked:
        return []
    is_simulated = bool(asked[0].by_simulation)
    widths: dict[tuple[str, ...], Columns] = {
        tuple(labels.parts(*key)): {
            "quantity": [found.quantity for found in group],
            "value": [found.width for found in group],
            "lower": [found.width_q10 if is_simulated else 0 for found in group],
            "upper": [found.width_q90 if is_simulated else found.width for found in group],
            "mark": [found.gap for found in group],
            "status": ["fail" if found.gap > 0 and not found.is_resolved else "pass" for found in group],
        }
        for key, group in by_variant(asked).items()
    }
    marks = "Black marks are the gaps. Orange: not resolved." if asked[0].gap > 0 else ""
    spread = " Lines span the middle 80% of the simulations." if is_simulated else ""
    figures = [
        Figure(
            "design_widths",
            "intervals",
            "Interval widths against the gap" if marks else "Interval widths",
            f"Width of the central {levels} interval",
            "",
            "A quantity is resolved when its interval is narrower than its gap.",
            f"{marks}{spread}{beyond_ranges(widths)}".strip(),
            ranges(widths),
        )
    ]
    if not is_simulated:
        return figures
    titles = [labels.parts(found.scenario, found.arm, found.quantity) for found in asked]
    columns, chosen = columns_for(len(asked[:MAX_PANELS])), first_of(len(asked), "quantities")
    points: list[Columns | None] = [
        {
            "x": found.by_simulation["contraction"][:MAX_POINTS],
            "y": found.by_simulation["z"][:MAX_POINTS],
            "status": "pass",
        }
        for found in asked[:MAX_PANELS]
    ]
    return [
        *figures,
        Figure(
            "design_width_distribution",
            "distribution",
            "Interval widths over the simulations",
            f"Width of the central {levels} interval",
            "Share of simulations",
            "Left of the line, the data resolve the quantity.",
            f"{chosen}The line is the gap." if marks else chosen,
            distributions(
                [(title, found.by_simulation["width"], found.gap) for title, found in zip(titles, asked, strict=True)]
            ),
        ),
        Figure(
            "design_contraction",
            "contraction",
            "Contraction against z-score",
            "Contraction (1 - posterior variance / prior variance)",
            "z",
            "Points belong on the right, between the lines. On the left the posterior restates the prior; far above or "
            "below, it is confident but wrong.",
            f"{chosen}One point for each simulation, up to {MAX_POINTS}.",
            Panels([wrapped(title, columns) for title in titles[:MAX_PANELS]], points, columns),
        ),
    ]
