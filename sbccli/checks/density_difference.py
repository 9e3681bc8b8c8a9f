"""The model's log density minus the simulator's, and telling a change in it from numerical error."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sbccli.checks.model import ModelEvaluator, SlowEvaluationError
from sbccli.runner.datasets import Dataset
from sbccli.simulators.base import Density
from sbccli.stan.description import Interface
from sbccli.stan.failures import StanError
from sbccli.values import Values

RELATIVE_TOLERANCE = 1e-8
# An error of this size in a log density moves a posterior's probabilities by a quarter of it at most.
NEGLIGIBLE = 1e-3
# A solver takes other steps when gradients are taken along, as they are for Stan's density.
NEGLIGIBLE_WITH_SOLVER = 0.02
NEAR_IN_LOG_DENSITY, MAX_HALVINGS = 20.0, 30
# A real difference shrinks with the step, and the rounding error of an ill-conditioned matrix does not.
TINY_STEPS, TIMES_THE_NOISE = (1e-9, 1e-8, 1e-7), 30


def negligible(interface: Interface) -> float:
    return NEGLIGIBLE_WITH_SOLVER if interface.has_solver else NEGLIGIBLE


@dataclass(frozen=True)
class DensityDifference:
    """The model's log density minus the simulator's."""

    value: float
    tolerance: float

    def minus(self, other: DensityDifference) -> DensityDifference:
        return DensityDifference(self.value - other.value, self.tolerance + other.tolerance)

    @property
    def is_not_zero(self) -> bool:
        """A point that either side holds impossible is no evidence."""
        return self.exceeds(0)

    def exceeds(self, least: float) -> bool:
        return math.isfinite(self.value) and abs(self.value) > max(least, self.tolerance)


@dataclass(frozen=True)
class Densities:
    """Both densities on one dataset, as functions of the parameters."""

    evaluator: ModelEvaluator
    dataset: Dataset
    density: Density
    received: frozenset[str]

    def ours(self, point: Values) -> float:
        received = {name: self.dataset.values[name] for name in self.received}
        return float(self.density(received, {name: value[None] for name, value in point.items()})[0])

    def theirs(self, point: Values) -> float:
        with self.evaluator.session(self.dataset) as session:
            return session.log_density(point)

    def gap(self, point: Values) -> DensityDifference:
        try:
            ours, theirs = self.ours(point), self.theirs(point)
        except SlowEvaluationError:
            raise
        except StanError:
            return DensityDifference(math.nan, 0.0)
        size = max((abs(term) for term in (ours, theirs) if math.isfinite(term)), default=0.0)
        return DensityDifference(theirs - ours, RELATIVE_TOLERANCE * max(100.0, size))


@dataclass(frozen=True)
class Segment:
    """The way from the truth of some datasets to another truth."""

    evaluator: ModelEvaluator
    start: Values
    end: Values

    def at(self, share: float) -> Values:
        point = {name: value + share * (self.end[name] - value) for name, value in self.start.items()}
        for name, value in point.items():
            declared = self.evaluator.program.declarations.get(name)
            # These are the only types whose values do not form a convex set.
            if declared and declared.type in ("cholesky_factor_corr", "unit_vector"):
                point[name] = value / np.linalg.norm(value, axis=-1, keepdims=True)
        return {name: np.asarray(value) for name, value in point.items()}

    def near(self, cases: Sequence[Densities]) -> float:
        """The share of the way that the data still find plausible."""
        floors = [case.ours(self.start) - NEAR_IN_LOG_DENSITY for case in cases]
        for share in 0.5 ** np.arange(MAX_HALVINGS):
            if all(case.ours(self.at(share)) >= floor for case, floor in zip(cases, floors, strict=True)):
                break
        return float(share)

    def proves(self, gap: Callable[[Values], DensityDifference], share: float, change: DensityDifference) -> bool:
        """Whether this change of the gap, over this share of the way, is too large to be numerical error."""
        if not change.exceeds(max(negligible(self.evaluator.program.interface), 10 * change.tolerance)):
            return False
        for end, direction in ((0.0, 1), (share, -1)):
            at_end = gap(self.at(end))
            noises = [gap(self.at(end + direction * step)).minus(at_end).value for step in TINY_STEPS]
            if not all(abs(change.value) > TIMES_THE_NOISE * abs(noise) for noise in noises):
                return False
        return True
