"""Which plots a run has, and the numbers in each."""

from collections.abc import Callable

import numpy as np

from sbccli.readings.calibration.assessment import Assessment
from sbccli.readings.calibration.comparison_output import comparison_figures
from sbccli.readings.calibration.panels import arrange, panel_title
from sbccli.readings.calibration.rank_tests import Row
from sbccli.readings.calibration.split_figures import MAX_POINTS, split_figures
from sbccli.readings.calibration.tables import coverage_block, ecdf_block, histogram_block
from sbccli.report.figures import Figure, Panels
from sbccli.report.labels import View
from sbccli.report.tables import Columns


def calibration_figures(assessment: Assessment, view: View) -> list[Figure]:
    record, folded, rows = assessment.record, view.folded, view.among_rows(assessment.rows, assessment.labels)
    tested = [row for row in rows if row.is_tested]
    if not tested:
        return []
    arrangement = arrange(record, tested)
    order, shown = arrangement.order, [row for row in arrangement.slots if row]
    banded = f"{order} The {100 * record.level:g}% band holds for each panel alone, so a passing run can leave it."

    def panels(kind: str, block: Callable[[Row], Columns], *, needs_posterior: bool = False) -> Panels:
        slots = [None if row and needs_posterior and row.results.arm.is_code_test else row for row in arrangement.slots]
        titles = [panel_title(assessment.labels, row, arrangement.columns) if row else "" for row in slots]
        blocks = [{"status": row.status} | block(row) if row else None for row in slots]
        return Panels(kind, titles, blocks, arrangement.columns)

    pit, folded_pit = "PIT (rank of the truth, scaled to 0-1)", "Folded PIT (level of the central interval)"
    found = [
        Figure(
            "ecdf_difference",
            "ECDF difference",
            (pit, "ECDF minus uniform"),
            "A calibrated line stays in the band. A valley: the posterior sits too low. A hill: too high. "
            "Up, then down: too narrow. Down, then up: too wide.",
            banded,
            panels("difference", lambda row: ecdf_block(record, row, folded=False)),
        ),
        Figure(
            "rank_histogram",
            "Folded rank histogram" if folded else "Rank histogram",
            (folded_pit if folded else pit, "Simulations"),
            "Flat is calibrated. "
            + (
                "Piled to the right: the posterior is too narrow or off centre. To the left: too wide."
                if folded
                else "A cup: the posterior is too narrow. A cap: too wide. Piled to the right: it sits too low. "
                "To the left: too high."
            ),
            banded,
            panels("histogram", lambda row: histogram_block(record, row, folded=folded)),
        ),
        Figure(
            "ecdf_difference_folded",
            "ECDF difference, folded",
            (folded_pit, "Coverage minus level"),
            "Below the band: central intervals cover too seldom. Above it: too often.",
            banded,
            panels("difference", lambda row: ecdf_block(record, row, folded=True)),
        ),
        Figure(
            "coverage",
            "Coverage of central intervals",
            ("Level of the interval", "Share of truths covered"),
            "Calibrated intervals cover as often as they claim, along the diagonal. Below it they are overconfident.",
            f"{order} Bars are 95% Jeffreys intervals, each for its own point.",
            panels("coverage", coverage_block, needs_posterior=True),
        ),
        Figure(
            "estimate_vs_truth",
            "Estimate against truth",
            ("Truth", "Posterior mean"),
            "Points hug the diagonal where the data are informative. A flat cloud means that the posterior stays near "
            "the prior, which is not a fault of calibration.",
            f"{order} Lines span 2 posterior sd each way. Up to {MAX_POINTS} simulations are shown.",
            panels("estimates", _estimates, needs_posterior=True),
        ),
        Figure(
            "ecdf",
            "ECDF of the folded PIT" if folded else "ECDF of the PIT",
            (folded_pit if folded else pit, "ECDF"),
            "A calibrated line follows the diagonal. The ECDF difference shows the same with the diagonal taken away.",
            banded,
            panels("ecdf", lambda row: ecdf_block(record, row, folded=folded)),
        ),
    ]
    if all(row.kind == "rank" for row in shown):
        found = [figure for figure in found if figure.name != "estimate_vs_truth"]
    if all(row.results.arm.is_code_test for row in shown):
        found = [figure for figure in found if figure.name not in ("estimate_vs_truth", "coverage")]
    return [found[0], *split_figures(assessment, rows), *comparison_figures(assessment, tested), *found[1:]]


def _estimates(row: Row) -> Columns:
    series = row.series
    drawn = np.flatnonzero(np.isfinite(series.truth) & np.isfinite(series.mean) & np.isfinite(series.sd))[:MAX_POINTS]
    return {"truth": series.truth[drawn], "mean": series.mean[drawn], "sd": series.sd[drawn]}
