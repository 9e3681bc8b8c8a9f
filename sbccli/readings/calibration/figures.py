"""Which plots a run has, and how to read them."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.readings.calibration.assessment import Assessment
from sbccli.readings.calibration.comparison_output import comparison_figures
from sbccli.readings.calibration.panel_data import (
    contractions,
    ecdf_bands,
    estimates,
    histogram_bands,
    overlaid,
    verdict_level,
)
from sbccli.readings.calibration.panels import Arrangement, arrange
from sbccli.readings.calibration.rank_tests import Row
from sbccli.readings.calibration.split_figures import split_figures
from sbccli.readings.calibration.tables import coverage_block, ecdf_block, histogram_block
from sbccli.report.figures import MAX_PANELS, MAX_POINTS, Figure, Panels, contraction_figure
from sbccli.report.labels import View
from sbccli.report.tables import Columns
from sbccli.scoring.results import PLOTTED_LEVEL, PLOTTED_SIMULATIONS

PIT, FOLDED_PIT = "PIT (rank of the truth, scaled to 0-1)", "Folded PIT (level of the central interval)"


def calibration_figures(assessment: Assessment, view: View) -> list[Figure]:
    rows = view.among_rows(assessment.rows, assessment.labels)
    tested = [row for row in rows if row.is_tested]
    if not tested:
        return []
    # A few quantities that are asked for by name each get their own panel.
    overlays = not view.quantities or len({row.quantity for row in tested}) > MAX_PANELS
    arranged = partial(arrange, assessment.record, assessment.labels, overlays=overlays)
    difference, histogram, folded, ecdf = _of_ranks(assessment, arranged(tested), folded=view.folded)
    extras = [*split_figures(assessment, rows), *comparison_figures(assessment, tested)]
    return [difference, *extras, histogram, folded, *_of_posteriors(tested, arranged), ecdf]


def _panels(
    kind: str,
    arrangement: Arrangement,
    block: Callable[[Sequence[Row]], Columns | None],
    bands: Callable[[int], Columns] | None = None,
) -> Panels:
    slots = arrangement.slots
    return Panels(
        kind,
        [panel.title if panel else "" for panel in slots],
        [block(panel.rows) if panel else None for panel in slots],
        arrangement.columns,
        bands=[bands(panel.rows[0].n) if panel else None for panel in slots] if bands else (),
    )


def _of_ranks(assessment: Assessment, arrangement: Arrangement, *, folded: bool) -> list[Figure]:
    record, outer_level = assessment.record, verdict_level(assessment)

    def ecdfs(kind: str, *, folded: bool) -> Panels:
        lines = partial(overlaid, block=partial(ecdf_block, record, folded=folded), names=("u", "ecdf"))
        return _panels(kind, arrangement, lines, partial(ecdf_bands, record, outer_level))

    def caption(*, decides: bool) -> str:
        inner = f"A calibrated quantity stays in the dark band with {100 * record.level:g}% probability."
        outer = f"The light band allows for all {len(assessment.tested):,} that are tested"
        meaning = ": leaving it rejects a quantity." if decides and not record.early_stop else "."
        return f"{arrangement.order} {inner} {outer}{meaning}".strip()

    bars = partial(overlaid, block=partial(histogram_block, record, folded=folded), names=("left", "right", "count"))
    return [
        Figure(
            "ecdf_difference",
            "ECDF difference",
            (PIT, "ECDF minus uniform"),
            "A calibrated line stays in the light band. A valley: the posterior sits too low. A hill: too high. "
            "Up, then down: too narrow. Down, then up: too wide.",
            caption(decides=True),
            ecdfs("difference", folded=False),
        ),
        Figure(
            "rank_histogram",
            "Folded rank histogram" if folded else "Rank histogram",
            (FOLDED_PIT if folded else PIT, "Simulations"),
            "Flat is calibrated. "
            + (
                "Piled to the right: the posterior is too narrow or off centre. To the left: too wide."
                if folded
                else "A cup: the posterior is too narrow. A cap: too wide. Piled to the right: it sits too low. "
                "To the left: too high."
            ),
            caption(decides=False),
            _panels("histogram", arrangement, bars, partial(histogram_bands, record, outer_level)),
        ),
        Figure(
            "ecdf_difference_folded",
            "ECDF difference, folded",
            (FOLDED_PIT, "Coverage minus level"),
            "Below the bands: central intervals cover too seldom. Above them: too often.",
            caption(decides=False),
            ecdfs("difference", folded=True),
        ),
        Figure(
            "ecdf",
            "ECDF of the folded PIT" if folded else "ECDF of the PIT",
            (FOLDED_PIT if folded else PIT, "ECDF"),
            "A calibrated line follows the diagonal. The ECDF difference shows the same with the diagonal taken away.",
            caption(decides=not folded),
            ecdfs("ecdf", folded=folded),
        ),
    ]


def _of_posteriors(tested: Sequence[Row], arranged: Callable[[Sequence[Row]], Arrangement]) -> list[Figure]:
    """The code test gives no posterior, and a bare rank no estimate."""
    with_posterior = [row for row in tested if not row.results.arm.is_code_test]
    estimated = [
        row for row in with_posterior if row.subset == "all" and row.kind != "rank" and len(row.series.defined.sim)
    ]
    varying = [row for row in estimated if row.quantity != JOINT_LOG_LIK and np.ptp(row.series.defined.truth) > 0]
    found = []
    if with_posterior:
        arrangement = arranged(with_posterior)
        points = partial(overlaid, block=coverage_block, names=("level", "coverage", "lower", "upper"))
        found.append(
            Figure(
                "coverage",
                "Coverage of central intervals",
                ("Level of the interval", "Share of truths covered"),
                "Calibrated intervals cover as often as they claim, along the diagonal. Below it they are "
                "overconfident.",
                f"{arrangement.order} Bars are 95% Jeffreys intervals, each for its own point.",
                _panels("coverage", arrangement, points),
            )
        )
    if estimated:
        arrangement = arranged(estimated)
        found.append(
            Figure(
                "estimate_vs_truth",
                "Estimate against truth",
                ("Truth", "Posterior mean"),
                "Points hug the diagonal where the data are informative. A flat cloud means that the posterior stays "
                "near the prior, which is not a fault of calibration.",
                f"{arrangement.order} Lines are central {PLOTTED_LEVEL:.0%} intervals. A panel has up to about "
                f"{PLOTTED_SIMULATIONS} of them.",
                _panels("estimates", arrangement, estimates),
            )
        )
    if varying:
        arrangement = arranged(varying)
        caption = f"{arrangement.order} The prior variance is that of the truths. Up to {MAX_POINTS} points each."
        found.append(contraction_figure("contraction", caption, _panels("contraction", arrangement, contractions)))
    return found
