"""The tables of a calibration report, a row at a time."""

import math
from collections.abc import Iterator

import numpy as np

from sbccli.readings.calibration.assessment import Assessment
from sbccli.readings.calibration.comparison import Difference
from sbccli.readings.calibration.rank_tests import Row, bins_for
from sbccli.report.tables import Columns, Table, table_of
from sbccli.scoring.health import FitHealth
from sbccli.scoring.results import ArmResults, Series
from sbccli.stats import band, coverage, histogram
from sbccli.stats.pit import fold
from sbccli.store.record import RunRecord
from sbccli.values import Array

COVERAGE_LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])
_TAIL = np.array([0.0005, 0.001, 0.002, 0.005])
ECDF_POINTS = np.unique(np.concatenate([np.arange(101) / 100, _TAIL, 1 - _TAIL]))
ROWS_AT_ONCE = 20_000
DIAGNOSTICS = ("rhat", "ess", "divergences", "treedepth_hits", "message", "converged", "pareto_k", "distinct_draws")


def histogram_block(record: RunRecord, row: Row, *, folded: bool) -> Columns:
    bins = bins_for(record, row.n)
    lower, upper = histogram.count_limits(row.n, bins, record.level)
    pit, edges = row.series.pit, np.arange(bins + 1) / bins
    return {
        "folded": folded,
        "bin": np.arange(1, bins + 1),
        "left": edges[:-1],
        "right": edges[1:],
        "count": histogram.bin_counts(fold(pit) if folded else pit, bins),
        "expected": row.n / bins,
        "lower": lower,
        "upper": upper,
    }


def ecdf_block(record: RunRecord, row: Row, *, folded: bool) -> Columns:
    ordered = np.sort(fold(row.series.pit) if folded else row.series.pit)
    points = ECDF_POINTS
    if not (row.inside_band_folded if folded else row.inside_band):
        # The grid could step over the place where the ECDF leaves the band.
        worst = ordered[band.local_p_values(ordered).argmin()]
        points = np.union1d(points, [np.nextafter(worst, 0), worst])
    lower, upper = band.ecdf_limits(row.n, record.level, points)
    ecdf = np.searchsorted(ordered, points, side="right") / row.n
    return {"folded": folded, "u": points, "ecdf": ecdf, "lower": lower, "upper": upper}


def coverage_block(row: Row) -> Columns:
    hits = coverage.hits(row.series.pit, COVERAGE_LEVELS)
    lower, upper = coverage.jeffreys_interval(hits, row.n)
    return {"level": COVERAGE_LEVELS, "coverage": hits / row.n, "lower": lower, "upper": upper}


def calibration_tables(assessment: Assessment) -> dict[str, Table]:
    record, rows = assessment.record, assessment.tested
    key, last = ("scenario", "arm", "quantity"), ["subset"] if record.split_by else []

    def named(row: Row, block: Columns) -> Columns:
        return {"scenario": row.scenario, "arm": row.arm, "quantity": row.quantity, "subset": row.subset, **block}

    pit = ("truth", "rank", "max_rank", "pit", "pit_folded", "mean", "sd", "z", "crps", "kind")
    comparison = {"compare": table_of(Difference, assessment.differences)} if record.baseline is not None else {}
    arms = [_arm_row(assessment, health) for health in assessment.health]
    return {
        "summary": table_of(Row, assessment.rows),
        "arms": Table(tuple(arms[0]), [{name: [arm[name] for arm in arms] for name in arms[0]}]),
        **comparison,
        **({"splits": Table(("scenario", "arm", "sim", "name", "value"), _split_blocks(assessment))} if last else {}),
        "pit": Table(("scenario", "arm", "sim", "quantity", *pit), _pit_blocks(assessment)),
        "fits": fits_table(assessment),
        "histogram": Table(
            (*key, "folded", "bin", "left", "right", "count", "expected", "lower", "upper", *last),
            (named(row, histogram_block(record, row, folded=folded)) for row in rows for folded in (False, True)),
        ),
        "ecdf": Table(
            (*key, "folded", "u", "ecdf", "lower", "upper", *last),
            (named(row, ecdf_block(record, row, folded=folded)) for row in rows for folded in (False, True)),
        ),
        "coverage": Table(
            (*key, "level", "coverage", "lower", "upper", *last),
            (named(row, coverage_block(row)) for row in rows if not row.results.arm.is_code_test),
        ),
    }


def _of_arm(results: ArmResults) -> Columns:
    return {"scenario": results.scenario, "arm": results.arm.name}


def _arm_row(assessment: Assessment, health: FitHealth) -> Columns:
    arm, rows = health.results.arm, assessment.tested_in(health)
    return {
        **_of_arm(health.results),
        "model": arm.model,
        "method": arm.method,
        "verdict": assessment.verdict_of(health),
        "quantities": len(rows),
        "miscalibrated": sum(row.status == "fail" for row in rows),
        **health.counts,
        **{name: getattr(health, name) for name in ("unconverged", "divergent", "high_rhat", "high_pareto_k")},
        "seconds": round(health.seconds, 3),
        "seconds_per_fit": round(health.seconds / health.total, 6) if health.total else None,
    }


def _split_blocks(assessment: Assessment) -> Iterator[Columns]:
    for results in (health.results for health in assessment.health):
        for name, values in results.splits.items():
            yield _of_arm(results) | {"sim": results.sims, "name": name, "value": values[results.sims]}


def _pit_blocks(assessment: Assessment) -> Iterator[Columns]:
    for health in assessment.health:
        results = health.results
        names = np.array(list(results.cells), dtype=object)
        kinds = np.array([results.arm.kind_of(cell) for cell in names], dtype=object)
        step = math.ceil(ROWS_AT_ONCE / max(1, len(names)))
        for start in range(0, len(results.sims), step):
            numbers = results.numbers[:, start : start + step]
            fit, cell = np.nonzero(~np.isnan(Series(results.sims, *numbers).pit))
            series = Series(results.sims[start + fit], *numbers[:, fit, cell])
            yield series._asdict() | {
                **_of_arm(results),
                "quantity": names[cell].tolist(),
                "rank": _whole(series.rank),
                "max_rank": _whole(series.max_rank),
                "pit_folded": fold(series.pit),
                "z": series.z,
                "kind": kinds[cell].tolist() if results.arm.kinds else "draws",
            }


def _whole(numbers: Array) -> Array | list[int | None]:
    if np.isnan(numbers).any():
        return [None if math.isnan(number) else int(number) for number in numbers.tolist()]
    return numbers.astype(int)


def fits_table(assessment: Assessment) -> Table:
    return Table(("scenario", "arm", "sim", "status", "seconds", "seed", *DIAGNOSTICS), _fit_blocks(assessment))


def _fit_blocks(assessment: Assessment) -> Iterator[Columns]:
    for health in assessment.health:
        fits = health.results.fits
        yield {
            **_of_arm(health.results),
            "sim": [fit.sim for fit in fits],
            "seconds": [round(fit.seconds, 6) for fit in fits],
            "seed": [fit.seed for fit in fits],
            **{name: [getattr(fit.diagnostics, name) for fit in fits] for name in ("status", *DIAGNOSTICS)},
        }
