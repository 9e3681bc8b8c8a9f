"""Which plots a report has, and the numbers in each. Drawing them is left to workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sbccli.analysis.assessment import Assessment
from sbccli.analysis.calibration import Row
from sbccli.analysis.tables import Columns, coverage_block, ecdf_block, histogram_block
from sbccli.report.narrative import row_label

MOST_PANELS = 20
MOST_POINTS = 500
FIGURE_NAMES = ("ecdf_difference", "rank_histogram", "ecdf_difference_folded", "coverage", "estimate_vs_truth", "ecdf")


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
    panels: list[Columns]


def figures(assessment: Assessment, rows: Sequence[Row], *, folded: bool) -> list[Figure]:
    """`rows` are those to show, worst first. `folded` applies to the histogram and the plain ECDF."""
    record, shown = assessment.record, [row for row in rows if row.is_tested][:MOST_PANELS]
    if not shown:
        return []
    total = sum(row.is_tested for row in rows)
    order = f"The {len(shown)} worst of {total:,} quantities, worst first." if total > len(shown) else "Worst first."
    banded = f"{order} The {100 * record.level:g}% band is per panel, so a passing run can leave it."

    def panels(block: Callable[[Row], Columns]) -> list[Columns]:
        return [
            {"panel": row_label(assessment, row) + (" (fail)" if row.status == "fail" else ""), "status": row.status}
            | block(row)
            for row in shown
        ]

    pit, folded_pit = "PIT (rank of the truth, scaled to 0-1)", "Folded PIT (level of the central interval)"
    return [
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


def _estimates(row: Row) -> Columns:
    series = row.series
    drawn = np.flatnonzero(np.isfinite(series.truth) & np.isfinite(series.mean) & np.isfinite(series.sd))[:MOST_POINTS]
    return {"truth": series.truth[drawn], "mean": series.mean[drawn], "sd": series.sd[drawn]}
