"""The numbers in each kind of panel."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from sbccli.readings.calibration.assessment import Assessment
from sbccli.readings.calibration.rank_tests import Row, bins_for, final_alpha
from sbccli.readings.calibration.tables import ECDF_POINTS
from sbccli.report.figures import MAX_POINTS, contraction_points
from sbccli.report.tables import Columns
from sbccli.scoring.results import PLOTTED_SIMULATIONS
from sbccli.stats import band, histogram
from sbccli.stats.uniformity import GATING_TESTS
from sbccli.store.record import RunRecord

# Beyond this a band's level is lost in rounding.
SMALLEST_TAIL = 1e-9
BAND_POINTS = np.union1d(ECDF_POINTS, (1 - np.cos(np.linspace(0, np.pi, 101))) / 2)


def verdict_level(assessment: Assessment) -> float:
    """That of the band whose crossing rejects a quantity, at the step at which Holm's procedure stopped."""
    passing = max(1, sum(row.status == "pass" for row in assessment.tested))
    return 1 - max(SMALLEST_TAIL, final_alpha(assessment.record) / (GATING_TESTS * passing))


def ecdf_bands(record: RunRecord, outer_level: float, n: int) -> Columns:
    lower, upper = band.smooth_ecdf_limits(n, record.level, BAND_POINTS)
    outer_lower, outer_upper = band.smooth_ecdf_limits(n, outer_level, BAND_POINTS)
    return {"u": BAND_POINTS, "lower": lower, "upper": upper, "outer_lower": outer_lower, "outer_upper": outer_upper}


def histogram_bands(record: RunRecord, outer_level: float, n: int) -> Columns:
    bins = bins_for(record, n)
    limits = [limit for level in (record.level, outer_level) for limit in histogram.count_limits(n, bins, level)]
    return dict(zip(("lower", "upper", "outer_lower", "outer_upper"), limits, strict=True)) | {"expected": [n / bins]}


def overlaid(rows: Sequence[Row], block: Callable[[Row], Columns], names: Sequence[str]) -> Columns:
    """These columns of each row's block, one after another."""
    blocks = list(map(block, rows))
    lengths = [len(one[names[0]]) for one in blocks]
    return {name: np.concatenate([one[name] for one in blocks]) for name in names} | {
        "element": np.repeat([row.quantity for row in rows], lengths),
        "status": np.repeat([row.status for row in rows], lengths),
    }


def estimates(rows: Sequence[Row]) -> Columns | None:
    places = {row.quantity: at for at, row in enumerate(rows)}

    def block(row: Row) -> Columns:
        found = row.results.first_intervals.of(row.quantity)
        table = {"truth": found.truth, "mean": found.mean, "lower": found.lower[0], "upper": found.upper[0]}
        return _share_of(table, places[row.quantity], len(rows), PLOTTED_SIMULATIONS)

    known = [row for row in rows if row.quantity in row.results.first_intervals.places]
    return overlaid(known, block, ("truth", "mean", "lower", "upper")) if known else None


@np.errstate(all="ignore")
def contractions(rows: Sequence[Row]) -> Columns:
    places = {row.quantity: at for at, row in enumerate(rows)}

    def block(row: Row) -> Columns:
        series = row.series.defined
        # The truths are draws from the prior, whatever the fit takes that to be.
        contraction = 1 - series.sd**2 / series.truth.var(ddof=1) if len(series.sd) > 1 else series.sd * np.nan
        # Draws without spread hit the truth, or miss it by infinitely many sd.
        z = np.where(series.is_tied > 0, 0, (series.truth - series.mean) / series.sd)
        return _share_of(contraction_points(contraction, z), places[row.quantity], len(rows), MAX_POINTS)

    return overlaid(rows, block, ("x", "y"))


def _share_of(table: Columns, at: int, elements: int, most: int) -> Columns:
    """The elements of a panel share its points, each from other simulations."""
    finite = np.flatnonzero(np.isfinite(list(table.values())).all(axis=0))
    count = math.ceil(most / elements)
    chosen = np.roll(finite, -at * count)[:count]
    return {name: values[chosen] for name, values in table.items()}
