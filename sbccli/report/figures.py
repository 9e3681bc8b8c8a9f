"""Which plots a report has, and the numbers in each. Drawing them is left to workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sbccli.analysis.assessment import Assessment
from sbccli.analysis.calibration import Row
from sbccli.analysis.comparison import Difference
from sbccli.analysis.tables import Columns, coverage_block, ecdf_block, histogram_block
from sbccli.report.panels import MOST_PANELS, MOST_SCENARIOS, arrange, panel_title, wrapped

MOST_POINTS = 500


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
    reading: str
    """How to read it, for the page."""
    caption: str
    panels: Panels


def figures(assessment: Assessment, rows: Sequence[Row], *, folded: bool) -> list[Figure]:
    """`rows` are those to show, worst first. `folded` applies to the histogram and the plain ECDF."""
    record, tested = assessment.record, [row for row in rows if row.is_tested]
    if not tested:
        return []
    arrangement = arrange(record, tested)
    order, shown = arrangement.order, [row for row in arrangement.slots if row]
    banded = f"{order} The {100 * record.level:g}% band is per panel, so a passing run can leave it."

    def panels(block: Callable[[Row], Columns]) -> Panels:
        titles = [panel_title(record, row, arrangement.columns) if row else "" for row in arrangement.slots]
        blocks = [{"status": row.status} | block(row) if row else None for row in arrangement.slots]
        return Panels(titles, blocks, arrangement.columns)

    pit, folded_pit = "PIT (rank of the truth, scaled to 0-1)", "Folded PIT (level of the central interval)"
    found = [
        Figure(
            "ecdf_difference",
            "difference",
            "ECDF difference",
            pit,
            "ECDF minus uniform",
            "A calibrated line stays in the band. A valley: the posterior sits too low. A hill: too high. "
            "Up, then down: too narrow. Down, then up: too wide.",
            banded,
            panels(lambda row: ecdf_block(record, row, folded=False)),
        ),
        Figure(
            "rank_histogram",
            "histogram",
            "Folded rank histogram" if folded else "Rank histogram",
            folded_pit if folded else pit,
            "Simulations",
            "Flat is calibrated. "
            + (
                "Piled to the right: the posterior is too narrow or off centre. To the left: too wide."
                if folded
                else "A cup: the posterior is too narrow. A cap: too wide. Piled to the right: it sits too low. "
                "To the left: too high."
            ),
            banded,
            panels(lambda row: histogram_block(record, row, folded=folded)),
        ),
        Figure(
            "ecdf_difference_folded",
            "difference",
            "ECDF difference, folded",
            folded_pit,
            "Coverage minus level",
            "Below the band: central intervals cover too seldom. Above it: too often.",
            banded,
            panels(lambda row: ecdf_block(record, row, folded=True)),
        ),
        Figure(
            "coverage",
            "coverage",
            "Coverage of central intervals",
            "Level of the interval",
            "Share of truths covered",
            "Calibrated intervals cover as often as they claim, along the diagonal. Below it they are overconfident.",
            f"{order} Bars are 95% Jeffreys intervals, each for its own point.",
            panels(coverage_block),
        ),
        Figure(
            "estimate_vs_truth",
            "estimates",
            "Estimate against truth",
            "Truth",
            "Posterior mean",
            "Points hug the diagonal where the data are informative. A flat cloud means that the posterior stays near "
            "the prior, which is no fault of calibration.",
            f"{order} Lines span 2 posterior sd each way."
            + (f" The first {MOST_POINTS} simulations." * (shown[0].n > MOST_POINTS)),
            panels(_estimates),
        ),
        Figure(
            "ecdf",
            "ecdf",
            "ECDF of the folded PIT" if folded else "ECDF of the PIT",
            folded_pit if folded else pit,
            "ECDF",
            "A calibrated line follows the diagonal. The ECDF difference shows the same with the diagonal taken away.",
            banded,
            panels(lambda row: ecdf_block(record, row, folded=folded)),
        ),
    ]
    if all(row.kind == "rank" for row in shown):
        found = [figure for figure in found if figure.kind != "estimates"]
    return found[:1] + _comparison(assessment, tested) + found[1:]


def _comparison(assessment: Assessment, rows: Sequence[Row]) -> list[Figure]:
    in_view = {(row.scenario, row.arm, row.quantity) for row in rows}
    differences = [
        found
        for found in assessment.differences
        if found.baseline_crps > 0 and (found.scenario, found.arm, found.quantity) in in_view
    ]
    if not differences:
        return []
    largest = list(
        dict.fromkeys(found.quantity for found in sorted(differences, key=lambda found: -abs(found.relative)))
    )
    groups: dict[tuple[str, str], list[Difference]] = {}
    for found in differences:
        if found.quantity in largest[:MOST_PANELS]:
            groups.setdefault((found.scenario, found.arm), []).append(found)
    keys = list(groups)[:MOST_SCENARIOS]
    columns, has_grid = min(len(keys), 4), len(assessment.record.scenarios) > 1
    blocks: list[Columns | None] = [
        {
            "quantity": [found.quantity for found in groups[key]],
            "status": ["fail" if found.is_clear and found.delta_crps > 0 else "pass" for found in groups[key]],
            **{
                name: [100 * getattr(found, field) / found.baseline_crps for found in groups[key]]
                for name, field in (("value", "delta_crps"), ("lower", "lower"), ("upper", "upper"))
            },
        }
        for key in keys
    ]
    chosen = f" The {MOST_PANELS} largest of {len(largest):,} quantities." * (len(largest) > MOST_PANELS)
    chosen += f" The first {len(keys)} of {len(groups)} panels." * (len(groups) > len(keys))
    return [
        Figure(
            "compare",
            "intervals",
            f"CRPS against {assessment.record.baseline}",
            "Difference, in % of the baseline's CRPS",
            "",
            "CRPS is the distance of a posterior from its truth. Right of the line, the arm is further off than the "
            "baseline on the same datasets.",
            f"Paired, with 95% intervals. Orange: worse beyond chance.{chosen}",
            Panels([wrapped(key if has_grid else key[1:], columns) for key in keys], blocks, columns),
        )
    ]


def _estimates(row: Row) -> Columns:
    series = row.series
    drawn = np.flatnonzero(np.isfinite(series.truth) & np.isfinite(series.mean) & np.isfinite(series.sd))[:MOST_POINTS]
    return {"truth": series.truth[drawn], "mean": series.mean[drawn], "sd": series.sd[drawn]}
