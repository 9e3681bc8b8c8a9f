"""The plots of `split_by`."""

from collections.abc import Sequence

import numpy as np

from sbccli.readings.calibration.assessment import Assessment
from sbccli.readings.calibration.rank_tests import Row
from sbccli.report.figures import MAX_PANELS, Figure, facets
from sbccli.report.tables import Columns
from sbccli.report.wording import round_robin
from sbccli.scoring.health import FitHealth
from sbccli.scoring.results import ArmResults
from sbccli.stats.coverage import jeffreys_interval
from sbccli.stats.uniformity import normal_scores
from sbccli.values import variable_of

MAX_POINTS, MAX_BINS, MIN_IN_A_BIN = 1000, 10, 10
MAX_ELEMENTS = 3


def split_figures(assessment: Assessment, rows: Sequence[Row]) -> list[Figure]:
    """`rows` are those to show, worst first."""
    record, labels = assessment.record, assessment.labels
    if not record.split_by:
        return []
    tested = [row for row in rows if row.is_tested]
    # The strongest trends of many would look like a fault, even in a pass.
    passed = sorted((row for row in tested if row.status == "pass"), key=lambda row: row.results.cells[row.quantity])
    cells = dict.fromkeys(
        (row.results, row.quantity) for row in [*(row for row in tested if row.status != "pass"), *passed]
    )
    chosen = round_robin(
        list(cells),
        lambda pair: (pair[0], variable_of(pair[1])),
        MAX_ELEMENTS if len(cells) > MAX_PANELS else len(cells),
    )
    pairs = [(results, cell, name) for results, cell in chosen for name in record.split_by]
    if not pairs:
        return []
    ranks = Figure(
        "split_by",
        "Ranks against the data",
        ("The summary of the data", "Normal score of the rank"),
        "A calibrated fit is an even cloud about 0, mostly between the lines, whatever the data. Above 0 the "
        "posterior sits too low.",
        f"Failures come first. Up to {MAX_POINTS:,} simulations. Orange: the fit diverged.",
        facets("scores", pairs, lambda pair: labels.parts(*pair[0].key, f"{pair[1]} by {pair[2]}"), _scores),
    )
    in_view = {row.results for row in rows}
    arms = [arm for arm in assessment.health if arm.results in in_view or not arm.results.cells]
    troubled = [(health, name) for health in arms for name in record.split_by if health.dropped or health.divergent]
    if not troubled:
        return [ranks]
    fits = Figure(
        "split_by_fits",
        "Failed and divergent fits against the data",
        ("The summary of the data", "Share of fits"),
        "A slope shows on which datasets the fit struggles.",
        "In bins of equal size, with 95% intervals.",
        facets("failed_fits", troubled, lambda pair: labels.parts(*pair[0].key, pair[1]), _failed_shares),
    )
    return [ranks, fits]


def _scores(panel: tuple[ArmResults, str, str]) -> Columns:
    results, cell, name = panel
    series, divergent = results.series(cell), [fit.sim for fit in results.fits if fit.diagnostics.divergences]
    sims = series.sim[:MAX_POINTS]
    status = np.where(np.isin(sims, divergent), "fail", "pass")
    return {"x": results.splits[name][sims], "y": normal_scores(series.pit[:MAX_POINTS]), "status": status}


def _failed_shares(panel: tuple[FitHealth, str]) -> Columns | None:
    health, name = panel
    values = health.results.splits[name]
    fits = sorted((fit for fit in health.results.fits if np.isfinite(values[fit.sim])), key=lambda fit: values[fit.sim])
    if not fits:
        return None
    bins = np.array_split(np.arange(len(fits)), max(1, min(MAX_BINS, len(fits) // MIN_IN_A_BIN)))
    flags = np.array([[not fit.diagnostics.is_ranked, bool(fit.diagnostics.divergences)] for fit in fits])
    counts = np.array([flags[rows].sum(axis=0) for rows in bins]).T.ravel()
    sizes = np.tile([len(rows) for rows in bins], 2)
    lower, upper = jeffreys_interval(counts, sizes)
    return {
        "series": np.repeat(["failed or timed out", "divergent"], len(bins)),
        "x": np.tile([values[fits[rows[len(rows) // 2]].sim] for rows in bins], 2),
        "y": counts / sizes,
        "lower": lower,
        "upper": upper,
    }
