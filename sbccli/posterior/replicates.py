"""Posterior mode's datasets: a truth from the posterior, its replicate, and the two datasets pooled."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sbccli.posterior.base_fits import BaseFitSource, truth_in
from sbccli.posterior.pooling import Pool
from sbccli.runner.datasets import Dataset
from sbccli.runner.joint_log_lik import FromSimulator
from sbccli.runner.seeds import stream
from sbccli.simulators.base import Density, FitView, NoDensityError
from sbccli.stan.program import Program
from sbccli.values import Array, Values, is_plain

AtTruth = Callable[[Generator, Values], tuple[Values, Collection[str]]]
"""From a truth to all that the likelihood reads, and the names among them that are fresh."""


def replicate_key(name: str) -> str:
    return f"{name} in the replicate"


def doubled_axis(before: tuple[int, ...], after: tuple[int, ...]) -> int | None:
    return next(
        (axis for axis, size in enumerate(before) if size and (*before[:axis], 2 * size, *before[axis + 1 :]) == after),
        None,
    )


class Replicate(NamedTuple):
    data: Values
    """What it has in place of the observed data."""
    fresh: Values
    simulated: Collection[str]
    """All that the likelihood defines."""


@dataclass(frozen=True, kw_only=True)
class ReplicateSource(BaseFitSource):
    at_truth: AtTruth
    pool: Pool
    parameters: tuple[str, ...]
    refit: Program | None = None
    """It computes `recomputed` from the parameters, on the pooled data."""
    recomputed: tuple[str, ...] = ()
    fresh_axes: dict[str, int] = field(default_factory=dict)
    """Along which new effects follow the observed ones, where that is not the first."""

    def replicate(self, rng: Generator, truth: Values) -> Replicate:
        params, renewed = self.at_truth(rng, truth)
        simulated = self.simulator.likelihood(rng, params)
        drawn = {name: value for name, value in params.items() if name not in truth} | simulated
        data = {name: value for name, value in drawn.items() if name in self.data.values}
        return Replicate(data, {name: params[name] for name in self.parameters if name in renewed}, list(simulated))

    def simulate(self, rng: Generator, truth: Values) -> Values:
        replicate = self.replicate(rng, truth)
        return replicate.data | replicate.fresh

    def draw(self, sim: int, purpose: str = "dataset", truth: Values | None = None) -> Dataset:
        """Raises SimulationError. The checks give no truth, and get those of the first block."""
        truth = truth_in(self.first_block, sim) if truth is None else truth
        rng = stream(self.seed, purpose, self.scenario, sim)
        replicate = self.replicate(rng, truth)
        pooled, values = self.pool(replicate.data), {name: truth[name] for name in self.parameters}
        for name, new in replicate.fresh.items():
            values[name] = np.concatenate([values[name], new], axis=self.fresh_axes.get(name, 0))
        if self.refit and self.recomputed:
            values |= self.computed(self.refit, self.recomputed, values, pooled, int(rng.integers(2**31)))
        return Dataset(values | pooled | {replicate_key(name): value for name, value in replicate.data.items()})

    def log_likelihood(self, view: FitView, example: Values) -> FromSimulator:
        """Of the observed data plus that of the replicate. Raises NoDensityError."""
        received = view.received | {old for new, old in self.pool.spec.renamed.items() if new in view.received}
        replicated = [name for name in self.data.values if replicate_key(name) in example and name in received]
        before = {name: draws.shape[1:] for name, draws in self.first_block.items() if is_plain(draws)}
        axes = {name: doubled_axis(before[name], example[name].shape) for name in view.reported & before.keys()}
        usable = frozenset(name for name in axes if axes[name] is not None or before[name] == example[name].shape)
        if not usable:
            raise NoDensityError("the fit reports nothing that the simulator reads")
        density = self.simulator.log_likelihood(
            FitView(frozenset(replicated), usable, view.parameters & usable, view.unread)
        )
        halved = {name: axis for name, axis in axes.items() if axis is not None}
        return FromSimulator(
            _OfBothParts(density, {name: self.data.values[name] for name in replicated}, halved),
            FitView(frozenset(map(replicate_key, replicated)), usable, view.parameters & usable),
        )


@dataclass(frozen=True)
class _OfBothParts:
    density: Density
    observed: Values
    halved: dict[str, int]
    """Variables whose first half belongs to the observed data and second to the replicate, with the axis."""

    def __call__(self, received: Values, draws: Values) -> Array:
        halves = {name: np.split(draws[name], 2, axis=axis + 1) for name, axis in self.halved.items()}
        replicate = {name: received[replicate_key(name)] for name in self.observed}
        first, second = (
            self.density(data, draws | {name: both[half] for name, both in halves.items()})
            for half, data in enumerate([self.observed, replicate])
        )
        return first + second
