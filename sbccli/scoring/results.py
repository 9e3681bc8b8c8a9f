"""The scores of all the simulations of one arm."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sbccli.fitters.base import Diagnostics
from sbccli.posterior.base_fits import base_key, block_of
from sbccli.scoring.batches import Batch, FitRow
from sbccli.scoring.intervals import IntervalCollector
from sbccli.scoring.scorer import Scorer
from sbccli.scoring.splits import split_values
from sbccli.stats.uniformity import normal_scores
from sbccli.store.database import Store
from sbccli.store.record import ArmRecord, RunRecord, ScenarioRecord
from sbccli.values import Array


class Series(NamedTuple):
    """One quantity over the simulations that ranked it. The fields after `sim` are the rows of `score_draws`."""

    sim: Array
    truth: Array
    rank: Array
    max_rank: Array
    pit: Array
    mean: Array
    sd: Array
    crps: Array
    is_tied: Array
    has_nan: Array
    """At the truth or a draw."""

    def among(self, mask: Array) -> Series:
        return Series(*(values[mask] for values in self))

    @property
    def defined(self) -> Series:
        """NaN has a rank, but no size."""
        return self.among(self.has_nan == 0)

    @property
    def z(self) -> Array:
        """NaN where the draws have no spread."""
        with np.errstate(all="ignore"):
            return np.where((self.sd > 0) & (self.is_tied == 0), (self.truth - self.mean) / self.sd, np.nan)

    @property
    def misses_without_spread(self) -> Array:
        return (self.sd == 0) & (self.is_tied == 0)

    @property
    def distance(self) -> Array:
        """How far out the truth lies. A rank cannot show how far beyond the draws that is, but the z-score can."""
        distance = np.where(self.is_tied == 0, np.fmax(np.abs(normal_scores(self.pit)), np.abs(self.z)), 0)
        return np.where(self.misses_without_spread, np.inf, distance)


PLOTTED_LEVEL, PLOTTED_SIMULATIONS = 0.9, 200
FIELDS = Series._fields[1:]
Reader = Callable[[Batch], None]
"""Another use of the same simulations, so that the store is gone through once."""


@dataclass(frozen=True, eq=False)
class ArmResults:
    scenario: str
    arm: ArmRecord
    fits: list[FitRow]
    cells: dict[str, int]
    """The position of each quantity along the last axis of `numbers`."""
    numbers: Array
    """Axes: field, row of `fits`, cell. NaN where a fit did not rank a cell."""
    sims: Array
    efficiency: float
    """ESS for each kept draw of a Python fitter."""
    base_fits: list[Diagnostics]
    """Those that supplied the truths, in posterior mode."""
    splits: dict[str, Array]
    """The values of `split_by`, indexed by simulation."""
    unranked: dict[str, list[str]]
    """For each scored variable, the reason in each simulation that has a fit but no rank for it."""
    slow_cells: dict[str, float]
    """Of a code test: the quantities in which its chains are slow, each with their mean sd."""
    left_out: int
    """Fits that diverged, in a report without them. All else here is of the other fits."""
    first_intervals: IntervalCollector
    """Of the first simulations, for a plot."""

    @property
    def key(self) -> tuple[str, str]:
        return self.scenario, self.arm.name

    def series(self, cell: str, among: Array | None = None) -> Series:
        """`among` is a mask, indexed by simulation."""
        numbers = self.numbers[:, :, self.cells[cell]]
        ranked = ~np.isnan(numbers[FIELDS.index("pit")]) & (True if among is None else among[self.sims])
        return Series(self.sims[ranked], *numbers[:, ranked])

    def with_nan(self) -> dict[str, int]:
        """The quantities that are NaN in some simulations, and in how many."""
        counts = np.nansum(self.numbers[FIELDS.index("has_nan")], axis=0).astype(int).tolist()
        return {cell: counts[column] for cell, column in self.cells.items() if counts[column]}

    def is_estimated(self, cell: str) -> bool:
        """Not a constant. One that the data fix exactly counts, although no test can use its ranks."""
        series = self.series(cell).defined
        return len(series.sim) > 0 and (not series.is_tied.all() or series.truth.min() < series.truth.max())


def collect(
    store: Store, record: RunRecord, scenario: ScenarioRecord, arm: ArmRecord, also: Reader | None = None
) -> ArmResults:
    scorer = Scorer(record, scenario, arm)
    fits: list[FitRow] = []
    cells: dict[str, int] = {}
    unranked: dict[str, list[str]] = {}
    count = store.count(arm.fingerprint, record.last_sim)
    numbers = np.full((len(FIELDS), count, len(arm.quantities)), np.nan)
    first_intervals, plotted = IntervalCollector(np.array([PLOTTED_LEVEL])), 0
    last_cells: tuple[str, ...] = ()
    columns = np.zeros(0, dtype=int)
    stored = store.fits(scenario.datasets_of(arm), arm.fingerprint, 1, record.last_sim)
    if record.without_divergent:
        stored = (fit for fit in stored if not fit.outcome.diagnostics.divergences)
    for batch, scores in scorer.scores(stored):
        rows = len(fits) + np.arange(len(batch.fits))
        fits += batch.fits
        for name, reason in batch.unranked.items():
            unranked.setdefault(name, []).extend([reason] * len(batch.fits))
        if scores is None:
            continue
        if batch.cells != last_cells:
            last_cells, columns = batch.cells, np.array([cells.setdefault(cell, len(cells)) for cell in batch.cells])
            if (lacking := len(cells) - numbers.shape[2]) > 0:
                numbers = np.pad(numbers, ((0, 0), (0, 0), (0, lacking)), constant_values=np.nan)
        numbers[:, rows[:, None], columns] = scores
        if plotted < PLOTTED_SIMULATIONS and not arm.is_code_test:
            first_intervals(batch)
            plotted += len(batch.fits)
        if also:
            also(batch)
    blocks = block_of(record.last_sim, arm.block_size) if arm.block_size else 0
    base_fits = [fit.diagnostics for _, fit in store.fits("", base_key(arm.datasets), 1, blocks)]
    return ArmResults(
        scenario.name,
        arm,
        fits,
        cells,
        numbers[:, : len(fits), : len(cells)],
        np.array([fit.sim for fit in fits], dtype=int),
        scorer.efficiency,
        base_fits,
        split_values(store, record, scenario, arm),
        unranked,
        scorer.slow_cells,
        count - len(fits),
        first_intervals,
    )
