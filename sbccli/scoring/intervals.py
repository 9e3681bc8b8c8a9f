"""Each posterior's mean, sd and central intervals, on the scale of its choice, gathered as the store is read."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sbccli.scoring.batches import Batch, Block
from sbccli.stats.predictives import Predictive, Rank
from sbccli.stats.widening import Scale, interval_ends, sample_quantiles
from sbccli.values import Array


class Intervals(NamedTuple):
    """One quantity over the simulations in which it is a number."""

    sim: Array
    truth: Array
    mean: Array
    sd: Array
    lowest: Array
    highest: Array
    """Of the truth and the draws."""
    lower: Array
    upper: Array
    """A row for each level."""


class IntervalCollector:
    def __init__(self, levels: Array, scale_of: Callable[[str], Scale] = lambda _: Scale()) -> None:
        self.ends, self.scale_of = interval_ends(levels), scale_of
        self.pieces: dict[tuple[str, ...], list[tuple[Array, Array]]] = {}
        self.scales: dict[tuple[str, ...], dict[Scale, list[int]]] = {}
        self.places: dict[str, list[tuple[tuple[str, ...], int]]] = {}

    def __call__(self, batch: Batch) -> None:
        if batch.cells not in self.pieces:
            for column, cell in enumerate(batch.cells):
                self.places.setdefault(cell, []).append((batch.cells, column))
        numbers = np.concatenate([self._numbers(block, batch.cells[block.columns]) for block in batch.blocks], axis=-1)
        is_defined = np.concatenate([_is_defined(block) for block in batch.blocks], axis=-1)
        self.pieces.setdefault(batch.cells, []).append((batch.sims, np.concatenate([numbers, is_defined[None]])))

    def _numbers(self, block: Block, cells: tuple[str, ...]) -> Array:
        """Axes: field, simulation, cell."""
        truth, posterior = block.truth, block.posterior
        if isinstance(posterior, Rank):
            return np.full((5 + len(self.ends), *truth.shape), np.nan)
        if isinstance(posterior, Predictive):
            unbounded = np.full(truth.shape, np.inf)
            return np.array(
                [truth, *posterior.moments(), -unbounded, unbounded, *posterior.quantile(self.ends[:, None, None])]
            )
        if cells not in self.scales:
            self.scales[cells] = {}
            for column, cell in enumerate(cells):
                self.scales[cells].setdefault(self.scale_of(cell), []).append(column)
        truth, draws = truth.copy(), np.sort(posterior, axis=0)
        for scale, columns in self.scales[cells].items():
            if scale != Scale():
                truth[:, columns], draws[..., columns] = scale.free(truth[:, columns]), scale.free(draws[..., columns])
        with np.errstate(all="ignore"):
            # The mean of equal numbers may round away from them.
            sd = np.where(draws[0] == draws[-1], 0, draws.std(axis=0, ddof=1))
            extremes = np.minimum(draws[0], truth), np.maximum(draws[-1], truth)
            return np.array([truth, draws.mean(axis=0), sd, *extremes, *sample_quantiles(draws, self.ends)])

    def of(self, cell: str) -> Intervals:
        sims, columns = [], []
        for cells, column in self.places[cell]:
            if len(pieces := self.pieces[cells]) > 1:
                pieces[:] = [
                    (np.concatenate([sim for sim, _ in pieces]), np.concatenate([part for _, part in pieces], 1))
                ]
            sims.append(pieces[0][0])
            columns.append(pieces[0][1][..., column])
        numbers = np.concatenate(columns, axis=1)
        is_defined = numbers[-1] > 0
        numbers = numbers[:-1, is_defined]
        return Intervals(np.concatenate(sims)[is_defined], *numbers[:5], *np.split(numbers[5:], 2))


def _is_defined(block: Block) -> Array:
    if isinstance(block.posterior, Predictive):
        return ~np.isnan(block.truth) | isinstance(block.posterior, Rank)
    return ~(np.isnan(block.truth) | np.isnan(block.posterior).any(axis=0))
