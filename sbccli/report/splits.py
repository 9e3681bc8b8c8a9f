"""The plots of `split_by`."""

from collections.abc import Sequence

import numpy as np

from sbccli.analysis.assessment import Assessment, arm_label
from sbccli.analysis.calibration import Row
from sbccli.analysis.health import Health
from sbccli.analysis.results import ArmResults
from sbccli.analysis.tables import Columns
from sbccli.report.figures import Figure, Panels
from sbccli.report.panels import MOST_PANELS, columns_for, wrapped
from sbccli.stats.coverage import jeffreys_interval
from sbccli.stats.uniformity import normal_scores
from sbccli.values import Array

MOST_POINTS, MOST_BINS, FEWEST_IN_A_BIN = 1000, 10, 10


def split_figures(assessment: Assessment, rows: Sequence[Row]) -> list[Figure]:
    """`rows` are those to show, worst first."""
    record = assessment.record
    worst = dict.fromkeys((row.results, row.quantity) for row in rows if row.is_tested)
    pairs = [(results, cell, name) for results, cell in worst for name in record.split_by]
    pairs = sorted(pairs, key=lambda pair: -_trend(*pair))[:MOST_PANELS]
    if not pairs:
        return []
    scores: list[Columns | None] = []
    for results, cell, name in pairs:
        series, divergent = results.series(cell), [fit.sim for fit in results.fits if fit.diagnostics.divergences]
        sims = series.sim[:MOST_POINTS]
        status = np.where(np.isin(sims, divergent), "fail", "pass")
        scores.append({"x": results.splits[name][sims], "y": normal_scores(series.pit[:MOST_POINTS]), "status": status})
    columns = columns_for(len(pairs))
    titles = [
        wrapped([*filter(None, [arm_label(record, results)]), f"{cell} by {name}"], columns)
        for results, cell, name in pairs
    ]
    figures = [
        Figure(
            "split_by",
            "scores",
            "Ranks against the data",
            "The summary of the data",
            "Normal score of the rank",
            "A calibrated fit is an even cloud about 0, mostly between the lines, whatever the data. Above 0 the "
            "posterior sits too low.",
            f"Strongest trend first. Up to {MOST_POINTS:,} simulations. Orange: the fit diverged.",
            Panels(titles, scores, columns),
        )
    ]
    in_view = {row.results for row in rows}
    troubled = [
        (health, name)
        for health in assessment.health
        for name in record.split_by
        if (health.dropped or health.divergent) and (health.results in in_view or not health.results.cells)
    ][:MOST_PANELS]
    if troubled:
        columns = columns_for(len(troubled))
        titles = [
            wrapped([*filter(None, [arm_label(record, health.results)]), name], columns) for health, name in troubled
        ]
        figures.append(
            Figure(
                "split_by_fits",
                "troubles",
                "Failed and divergent fits against the data",
                "The summary of the data",
                "Share of fits",
                "A slope shows on which datasets the fit struggles.",
                "In bins of equal size, with 95% intervals.",
                Panels(titles, [_troubles(health, health.results.splits[name]) for health, name in troubled], columns),
            )
        )
    return figures


def _trend(results: ArmResults, cell: str, name: str) -> float:
    series = results.series(cell)
    values = results.splits[name][series.sim]
    with np.errstate(all="ignore"):
        order = np.searchsorted(np.sort(values), values)
        return float(np.nan_to_num(abs(np.corrcoef(order, series.pit)[0, 1]))) if len(values) > 2 else 0.0


def _troubles(health: Health, values: Array) -> Columns | None:
    fits = sorted((fit for fit in health.results.fits if np.isfinite(values[fit.sim])), key=lambda fit: values[fit.sim])
    if not fits:
        return None
    bins = np.array_split(np.arange(len(fits)), max(1, min(MOST_BINS, len(fits) // FEWEST_IN_A_BIN)))
    flags = np.array([[not fit.diagnostics.is_ranked, bool(fit.diagnostics.divergences)] for fit in fits])
    counts, sizes = (
        np.array([flags[rows].sum(axis=0) for rows in bins]).T.ravel(),
        np.tile([len(rows) for rows in bins], 2),
    )
    lower, upper = jeffreys_interval(counts, sizes)
    return {
        "series": np.repeat(["failed or timed out", "divergent"], len(bins)),
        "x": np.tile([values[fits[rows[len(rows) // 2]].sim] for rows in bins], 2),
        "y": counts / sizes,
        "lower": lower,
        "upper": upper,
    }
