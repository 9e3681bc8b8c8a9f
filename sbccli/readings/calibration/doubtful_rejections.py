"""Rejections that something other than the posterior could explain: lost simulations, or draws that mix poorly.

Each is tested again in a way that allows for those. If it then no longer holds, it is `inconclusive`.
"""

import math
from collections.abc import Sequence

import numpy as np

from sbccli.posterior.base_fits import block_of, is_poor_base_fit
from sbccli.readings.calibration.rank_tests import Row, final_alpha
from sbccli.runner.seeds import stream
from sbccli.scoring.batches import BatchReader
from sbccli.scoring.health import FitHealth
from sbccli.scoring.scorer import TieBreaks
from sbccli.stats import missing
from sbccli.stats.pit import pit_from_position, position
from sbccli.stats.predictives import Predictive
from sbccli.stats.sequential import EARLY_SHARE_OF_ALPHA
from sbccli.stats.thinning import independent_rows, mixing
from sbccli.stats.uniformity import holm
from sbccli.store.database import Store
from sbccli.store.record import RunRecord
from sbccli.values import Array, variable_of

DRAWS_FOR_A_SHARED_RANK = 3


def reconsider(store: Store, record: RunRecord, rows: Sequence[Row], arms: Sequence[FitHealth]) -> None:
    tested = [row for row in rows if row.is_tested]
    cautious: dict[int, float] = {}
    for health in arms:
        failed = {at: row for at, row in enumerate(tested) if row.status == "fail" and row.results is health.results}
        if failed and health.doubts():
            thinned = _thinned_pits(store, record, health, {row.quantity for row in failed.values()})
            cautious |= {at: _cautious_p(row, health, thinned[row.quantity]) for at, row in failed.items()}
    if not cautious:
        return
    p_values = np.array([max(row.p_quantity, cautious.get(at, 0.0)) for at, row in enumerate(tested)])
    limit = EARLY_SHARE_OF_ALPHA * record.alpha if record.early_stop else final_alpha(record)
    adjusted = holm(p_values)
    for at in cautious:
        if adjusted[at] >= limit:
            tested[at].status = "inconclusive"


def _cautious_p(row: Row, health: FitHealth, thinned: Array) -> float:
    series, results = row.series, health.results
    if results.arm.is_code_test and health.has_doubtful_truths:
        return 1.0
    pit = np.where(np.isnan(thinned[series.sim]), series.pit, thinned[series.sim])
    unranked = sum(len(why) for name, why in results.unranked.items() if variable_of(name) == variable_of(row.quantity))
    pit = pit[_has_independent_truth(health, series.sim)]
    if results.arm.shares_seed:
        # One set of draws serves all the fits, and so few simulations cannot tell it from the posterior.
        pit = pit[: math.ceil(results.arm.draws / DRAWS_FOR_A_SHARED_RANK)]
    return missing.p_value(pit, health.lost_by_truth + unranked)


def _has_independent_truth(health: FitHealth, sims: Array) -> Array:
    """A base fit that mixed poorly supplies only half as many as its ESS. They come in random order."""
    size, fits = health.results.arm.block_size, health.results.base_fits
    if not health.poor_base_fits:
        return np.ones(len(sims), dtype=bool)
    usable = np.array([fit.ess_for_rule // 2 if is_poor_base_fit(fit, size) else size for fit in fits])
    return (sims - 1) % size < usable[[block_of(sim, size) - 1 for sim in sims]]


def _thinned_pits(store: Store, record: RunRecord, health: FitHealth, cells: set[str]) -> dict[str, Array]:
    """Indexed by simulation: the PIT among only as many draws as the fit is worth; NaN where that is all of them."""
    results, arm = health.results, health.results.arm
    pits = {cell: np.full(record.last_sim + 1, np.nan) for cell in cells}
    if not (health.short_of_ess or health.is_autocorrelated):
        return pits
    scenario = next(scenario for scenario in record.scenarios if scenario.name == results.scenario)
    short, tie_breaks = {fit.sim for fit in health.short_of_ess}, TieBreaks(record.seed, scenario.name)
    stored = store.fits(scenario.datasets_of(arm), arm.fingerprint, 1, record.last_sim)
    for batch in BatchReader(record, scenario, arm).batches(stored):
        if not batch.blocks or isinstance(draws := batch.blocks[0].posterior, Predictive):
            continue
        columns = [at for at, cell in enumerate(batch.cells[batch.blocks[0].columns]) if cell in cells]
        truth, v = batch.blocks[0].truth, tie_breaks.at(batch.sims, tie_breaks.streams_of(batch.cells))
        for at, fit in enumerate(batch.fits):
            if not columns or not (fit.sim in short or health.is_autocorrelated):
                continue
            ess = fit.diagnostics.ess_for_rule
            if fit.sim not in short:
                # A Python fitter reports no ESS. That of the kept draws misses interleaved chains; the run's does not.
                ess = min(mixing(draws[:, at].T[:, None]).ess_for_rule, results.efficiency * len(draws))
            rows = independent_rows(len(draws), ess, stream(record.seed, "thinning", scenario.name, fit.sim).random())
            place = position(draws[rows, at][:, columns], truth[at, columns])
            for column, pit in zip(columns, pit_from_position(place, len(rows), v[at, columns]), strict=True):
                pits[batch.cells[column]][fit.sim] = pit
    return pits
