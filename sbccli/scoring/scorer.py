"""From stored simulations to the position of each truth in its posterior."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sbccli.experiment.spec import FILES, PYTHON
from sbccli.runner.seeds import stream
from sbccli.scoring.batches import Batch, BatchReader
from sbccli.stats.crps import crps_of_draws
from sbccli.stats.pit import pit_from_position, position, rank_from_position
from sbccli.stats.predictives import Discrete, Predictive, Rank
from sbccli.stats.short_chains import sticking_of_slow_chains
from sbccli.stats.thinning import efficiency, sticking
from sbccli.store.database import StoredFit
from sbccli.store.record import ArmRecord, RunRecord, ScenarioRecord
from sbccli.values import Array

MOMENTS = slice(4, 7)
"""The rows of `score_draws` with the mean, the sd and the CRPS."""


class Scored(NamedTuple):
    batch: Batch
    numbers: Array | None
    """Axes: the fields of a Series after `sim`, the batch's simulations, its cells."""


class TieBreaks:
    """A uniform number for each cell and simulation.

    Each cell has its own stream, so that adding or excluding a quantity changes no other's PIT.
    """

    def __init__(self, seed: int, scenario: str) -> None:
        self.seed, self.scenario = seed, scenario
        self.streams: dict[str, int] = {}
        self.table = np.zeros((0, 0))
        self.last: tuple[tuple[str, ...], Array] = (), np.zeros(0, dtype=int)

    def streams_of(self, cells: tuple[str, ...]) -> Array:
        if cells != self.last[0]:
            self.last = cells, np.array([self.streams.setdefault(cell, len(self.streams)) for cell in cells], dtype=int)
        return self.last[1]

    def at(self, sims: Array, streams: Array) -> Array:
        """A row for each of these ascending simulations."""
        if len(self.table) < len(self.streams) or self.table.shape[1] < sims[-1]:
            rngs = (stream(self.seed, "pit", self.scenario, cell) for cell in self.streams)
            self.table = np.array([rng.random(2 * sims[-1] + 1000) for rng in rngs])
        return self.table[streams, sims[:, None] - 1]


class Scorer:
    def __init__(self, record: RunRecord, scenario: ScenarioRecord, arm: ArmRecord) -> None:
        self.reader = BatchReader(record, scenario, arm)
        self.tie_breaks = TieBreaks(record.seed, scenario.name)
        # Stan's usual fits judge their own mixing, as do long tables.
        self.sticking: dict[str, Array] | None = {} if arm.method in (PYTHON, FILES) or arm.is_code_test else None
        self.chain_sds: dict[str, Array] = {}
        self.draws, self.is_code_test = arm.draws, arm.is_code_test

    @property
    def efficiency(self) -> float:
        """ESS for each kept draw, over the simulations scored so far. The code test's ranks do not depend on it."""
        if self.is_code_test:
            return 1.0
        sums = [pair for pair in (self.sticking or {}).values() if pair[1].all()]
        total, count = (np.array([pair[part] for pair in sums]) for part in (0, 1))
        return efficiency(total / count, count, self.draws)

    @property
    def slow_cells(self) -> dict[str, float]:
        """Those in which the chains of a code test move too slowly to cross the posterior, with their mean sd."""
        if not self.is_code_test:
            return {}
        limit = sticking_of_slow_chains(self.draws)
        slow = [cell for cell, (total, count) in (self.sticking or {}).items() if total[0] > limit * count[0]]
        return {cell: float(np.divide(*self.chain_sds[cell])) for cell in slow}

    def scores(self, fits: Iterable[StoredFit]) -> Iterator[Scored]:
        for batch in self.reader.batches(fits):
            yield Scored(batch, self._numbers(batch) if batch.blocks else None)

    def _numbers(self, batch: Batch) -> Array:
        v = self.tie_breaks.at(batch.sims, self.tie_breaks.streams_of(batch.cells))
        first = batch.blocks[0]
        unjudged = np.isnan([fit.diagnostics.ess_for_rule for fit in batch.fits])
        if self.sticking is not None and not isinstance(first.posterior, Predictive) and unjudged.any():
            found = sticking(first.posterior if unjudged.all() else first.posterior[:, unjudged])
            sums = np.array([np.nansum(found, axis=0), (~np.isnan(found)).sum(axis=0)])
            for cell, pair in zip(batch.cells[first.columns], sums.swapaxes(0, 1), strict=True):
                self.sticking[cell] = self.sticking.get(cell, 0) + pair
        numbers = np.concatenate(
            [
                score_predictive(block.truth, block.posterior, v[:, block.columns])
                if isinstance(block.posterior, Predictive)
                else score_draws(block.truth, block.posterior, v[:, block.columns])
                for block in batch.blocks
            ],
            axis=-1,
        )
        if self.is_code_test:
            _, sds, _ = numbers[MOMENTS]
            for cell, total in zip(batch.cells, np.nansum(sds, axis=0).tolist(), strict=True):
                self.chain_sds[cell] = self.chain_sds.get(cell, 0) + np.array([total, len(sds)])
            # Its states stay near the truth, so they are no estimate of it.
            numbers[MOMENTS] = np.nan
        return numbers


def score_draws(truth: Array, draws: Array, v: Array) -> Array:
    """`draws` has the draw as its first axis, and then the axes of `truth`."""
    count, place = len(draws), position(draws, truth)
    with np.errstate(invalid="ignore", over="ignore"):
        lowest, highest = draws.min(axis=0), draws.max(axis=0)
        # The mean of equal numbers may round away from them.
        sd = np.where(lowest == highest, 0, draws.std(axis=0, ddof=1))
        moments = [draws.mean(axis=0), sd, crps_of_draws(draws, truth)]
    ranks = [rank_from_position(place, v), np.full(truth.shape, count), pit_from_position(place, count, v)]
    return np.array([truth, *ranks, *moments, place.ties == count, np.isnan(truth) | np.isnan(highest)])


def score_predictive(truth: Array, predictive: Predictive, v: Array) -> Array:
    ranks = predictive.arguments if isinstance(predictive, Rank) else [np.full(truth.shape, np.nan)] * 2
    with np.errstate(invalid="ignore", over="ignore"):
        (mean, sd), crps = predictive.moments(), predictive.crps(truth)
    is_tied = (crps == 0) & isinstance(predictive, Discrete)
    has_nan = np.isnan(truth) & (not isinstance(predictive, Rank))
    pit = predictive.pit(np.where(has_nan, np.inf, truth), v)
    return np.array([truth, *ranks, pit, mean, sd, crps, is_tied, has_nan])
