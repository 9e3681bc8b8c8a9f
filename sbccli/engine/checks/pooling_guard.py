"""The guard `pooling`: the refit's posterior must be the observed one, updated by the replicate's likelihood.

So log p(θ | pooled) - log p(θ | observed) - log p(replicate | θ) must not depend on θ.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from sbccli.engine.base_fits import truth_in
from sbccli.engine.checks.densities import RELATIVE_TOLERANCE, Comparison
from sbccli.engine.checks.model import Bench, SlowProbeError
from sbccli.engine.checks.pool import NOT_AN_UPDATE, check_pool_grows
from sbccli.engine.datasets import Dataset
from sbccli.engine.replicates import Replicate, ReplicateSource
from sbccli.errors import InputError
from sbccli.simulators.base import FitView, NoDensityError
from sbccli.stan.program import Session, StanError
from sbccli.values import Array, Values

POINTS = 20
# Stan's density takes gradients along and `log_lik` does not, so a solver takes other steps for each. An error of this
# size moves a posterior's probabilities by about 0.005 at most.
SOLVER_TOLERANCE = 0.02
CAUSES = (
    "a model does this if it standardises its data or takes a prior from them (pass those numbers as fixed data "
    "instead), or if its rows are not independent (pool with a second `model`)"
)


@dataclass(frozen=True)
class PoolingGuard:
    source: ReplicateSource
    before: Bench
    after: Bench
    replicates: Sequence[Replicate]
    draws: Values
    """Of this model's parameters, given the observed data."""
    axes: dict[str, int]
    """Of its fresh parameters."""

    @property
    def points(self) -> list[Values]:
        count = min(POINTS, len(next(iter(self.draws.values()))))
        return [truth_in(self.draws, row + 1) for row in range(count)]

    def check(self, log_lik: str) -> tuple[str, Comparison]:
        """The state of the premise, and how the simulator's likelihood compares with the model's."""
        # Any values will do for new effects, so each point borrows those of the next.
        points = self.points
        new = [point | {name: points[at - 1][name] for name in self.axes} for at, point in enumerate(points)]
        both = [
            old | {name: np.concatenate([old[name], fresh[name]], axis) for name, axis in self.axes.items()}
            for old, fresh in zip(points, new, strict=True)
        ]
        observed = self._terms(self.before, [{}], points, Session.log_density)
        pools = [self.source.pool(replicate.data) for replicate in self.replicates]
        pooled = self._terms(self.after, pools, both, Session.log_density)
        alone = [replicate.data for replicate in self.replicates]
        if np.isfinite(observed).any() and (pooled == -math.inf).all():
            raise self._broken(f"{self.after.program.name} holds the observed posterior impossible on the pooled data")
        has_log_lik = log_lik in self.before.program.interface.outputs and not self.axes
        if has_log_lik:
            likelihood = self._terms(
                self.before, alone, points, lambda at, point: np.sum(at.generate(point)[0].get(log_lik, 0))
            )
            if spread := self._spread(pooled, -observed, -likelihood):
                raise self._broken(
                    f"log p(θ | pooled) - log p(θ | observed) - log p(replicate | θ) varies with θ, by {spread:.3g}",
                    f"; or `{log_lik}` may not be its whole log-likelihood (then mend or rename it)",
                )
            has_log_lik = spread is not None
        if not has_log_lik:
            check_pool_grows(self.source.pool, self.replicates[0])
            if self.after.program.digest == self.before.program.digest:
                self._check_additive(pooled, self._terms(self.before, alone, new, Session.log_density))
        return "verified" if has_log_lik else "unverified", self._compare_likelihoods(pooled, observed)

    def _check_additive(self, pooled: Array, alone: Array) -> None:
        """Even without a log-likelihood: log p(θ | pooled) - log p(θ | replicate) is the same for all replicates."""
        if spread := self._spread(pooled[1:], -alone[1:], -pooled[:1], alone[:1]):
            raise self._broken(
                f"what the observed data add to log p(θ | replicate) depends on the replicate, by {spread:.3g}",
                "; with `fresh`, see that group labels are not reused" * bool(self.axes),
            )

    def _compare_likelihoods(self, pooled: Array, observed: Array) -> Comparison:
        name, points = self.before.program.name, self.points
        draws = {key: value[: len(points)] for key, value in self.draws.items()}
        received = frozenset(self.replicates[0].data.keys() & self.before.program.interface.inputs)
        view = FitView(received, frozenset(draws), frozenset(draws))
        try:
            density = self.source.simulator.log_likelihood(view)
            if self.axes:
                raise NoDensityError("the replicate has fresh effects")
            ours = np.array(
                [density({key: replicate.data[key] for key in received}, draws) for replicate in self.replicates]
            )
        except (NoDensityError, InputError) as error:
            return Comparison("skipped", str(error))
        spread = self._spread(pooled, -observed, -ours)
        if spread is None:
            return Comparison("skipped", f"{name} cannot be evaluated at its own draws")
        if spread:
            return Comparison("differs", f"the simulator's likelihood of a replicate is not what {name} adds for it")
        return Comparison("agrees", f"the simulator and {name} have the same likelihood at {len(points)} draws")

    def _terms(
        self,
        bench: Bench,
        datasets: Sequence[Values],
        points: Sequence[Values],
        term: Callable[[Session, Values], float],
    ) -> Array:
        """A row for each dataset; NaN where the model was not evaluated."""
        table = np.full((len(datasets), len(points)), math.nan)
        for row, data in enumerate(datasets):
            # For a slow model, the points that are reached in time must do.
            with suppress(SlowProbeError), bench.session(Dataset(data)) as session:
                for column, point in enumerate(points):
                    try:
                        table[row, column] = term(session, point)
                    except StanError as error:
                        if error.crashed:
                            raise
                        table[row, column] = -math.inf
        return table

    def _broken(self, evidence: str, more_causes: str = "") -> InputError:
        more_causes += "; or its solver's tolerances may be too loose" * self.after.program.interface.has_solver
        return self.source.pool.spec.where.error(
            f"{NOT_AN_UPDATE} in {self.after.program.name}: {evidence}", CAUSES + more_causes
        )

    def _spread(self, *terms: Array) -> float | None:
        """The largest range of the terms' sum within a row: 0 if it is only rounding, and None if there is none."""
        with np.errstate(invalid="ignore"):
            stacked = np.array(np.broadcast_arrays(*terms))
            total = stacked.sum(axis=0)
        ranges, least = [], SOLVER_TOLERANCE * self.after.program.interface.has_solver
        for row, usable in enumerate(np.isfinite(total)):
            if usable.sum() > 1:
                tolerance = RELATIVE_TOLERANCE * max(1.0, np.abs(stacked[:, row, usable]).max())
                found = float(np.ptp(total[row, usable]))
                ranges.append(found if found > max(least, tolerance) else 0.0)
        return max(ranges, default=None)
