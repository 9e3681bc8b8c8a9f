"""The guard `pooling`: the refit's posterior must be the observed one, updated by the replicate's likelihood.

So log p(θ | pooled) - log p(θ | observed) - log p(replicate | θ) must not depend on θ.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from sbccli.checks.densities import Comparison, only_close
from sbccli.checks.density_difference import NEGLIGIBLE_WITH_SOLVER, RELATIVE_TOLERANCE, negligible
from sbccli.checks.mode import Premise
from sbccli.checks.model import ModelEvaluator, SlowEvaluationError
from sbccli.checks.unread_data import Outcomes, unread_masks
from sbccli.errors import InputError
from sbccli.posterior.base_fits import truth_in
from sbccli.posterior.pooled_data_checks import NOT_AN_UPDATE, check_pool_grows
from sbccli.posterior.replicates import Replicate, ReplicateSource
from sbccli.runner.datasets import Dataset
from sbccli.simulators.base import FitView, NoDensityError
from sbccli.stan.failures import StanError
from sbccli.stan.program import Session
from sbccli.values import Array, Values

POINTS = 20
CAUSES = (
    "a model does this if it standardises its data or takes a prior from them (pass those numbers as fixed data "
    "instead), or if its rows are not independent (pool with a second `model`)"
)


VERIFIED = Premise(True, "the pooled data give the observed data's posterior, updated by the replicate")
_BY_HAND = "Check by hand that the pooled data count every observation once, and that stacked rows are independent"
NO_DENSITY_IN_PYTHON = f"a Python fitter has no density to check the pooled data against. {_BY_HAND}"


@dataclass(frozen=True)
class PoolingGuard:
    source: ReplicateSource
    before: ModelEvaluator
    after: ModelEvaluator
    replicates: Sequence[Replicate]
    draws: Values
    """Of this model's parameters, given the observed data."""
    axes: dict[str, int]
    """Of its fresh parameters."""
    outcomes: Outcomes

    @property
    def points(self) -> list[Values]:
        count = min(POINTS, len(next(iter(self.draws.values()))))
        return [truth_in(self.draws, row + 1) for row in range(count)]

    def check(self, log_lik: str) -> tuple[Premise, Comparison]:
        """The state of the premise, and how the simulator's likelihood compares with the model's."""
        # Any values will do for new effects, so each point borrows those of the next.
        points = self.points
        new = [point | {name: points[at - 1][name] for name in self.axes} for at, point in enumerate(points)]
        both = [
            old | {name: np.concatenate([old[name], fresh[name]], axis) for name, axis in self.axes.items()}
            for old, fresh in zip(points, new, strict=True)
        ]
        observed = self._terms(self.before, [{}], points)
        pools = [self.source.pool(replicate.data) for replicate in self.replicates]
        pooled = self._terms(self.after, pools, both)
        alone = [replicate.data for replicate in self.replicates]
        if np.isfinite(observed).any() and (pooled == -math.inf).all():
            raise self._broken(
                f"{self.after.program.name} has zero density at all draws from the observed data's posterior"
            )
        ours, why_not = self._simulators_likelihood()
        comparison = Comparison("skipped", why_not) if ours is None else self._compare(pooled, observed, ours)
        if log_lik in self.before.program.interface.outputs and not self.axes and not self.outcomes.arm.unused_data:
            likelihood = self._terms(
                self.before, alone, points, lambda at, point: float(np.sum(at.generate(point)[0].get(log_lik, 0)))
            )
            if spread := self._spread(pooled, -observed, -likelihood):
                evidence = (
                    f"log p(θ | pooled) - log p(θ | observed) - log p(replicate | θ) varies with θ, by {spread:.3g}"
                )
                if unread := self.outcomes.describe_unread(log_lik, explains_mismatch=True):
                    raise self._broken(evidence, instead=unread)
                raise self._broken(
                    evidence, f"; or `{log_lik}` may not be its whole log-likelihood (then correct or rename it)"
                )
            if spread is not None:
                return VERIFIED, comparison
        if comparison.result in ("agrees", "close"):
            return VERIFIED, comparison
        check_pool_grows(self.source.pool, self.replicates[0])
        if self.after.program.digest == self.before.program.digest:
            self._check_additive(pooled, observed, new, both)
        elif ours is not None and comparison.result == "differs":
            differences = self._terms(self.before, alone, points) - ours
            if self._spread(differences[1:], -differences[:1], least=negligible(self.before.program.interface)) == 0:
                raise self._broken(
                    "it does not add the likelihood of the replicate, on which the simulator and "
                    f"{self.before.program.name} agree",
                    instead="make it the same model, with the replicate's statements added",
                )
        return Premise(False, self._why_unverified(log_lik, comparison)), comparison

    def _why_unverified(self, log_lik: str, comparison: Comparison) -> str:
        model = self.before.program
        if self.axes:
            return f"the replicate has fresh effects, so its likelihood cannot be checked on its own. {_BY_HAND}"
        if self.outcomes.arm.unused_data or log_lik in model.interface.outputs:
            return (
                f"{comparison.note}. Give the simulator a `likelihood` that agrees with the model's, to have it checked"
            )
        return (
            f"{model.name} has no `{log_lik}`, and {comparison.note}. "
            f"Add `{log_lik}` to its generated quantities to have it checked"
        )

    def _check_additive(self, pooled: Array, observed: Array, new: list[Values], both: list[Values]) -> None:
        """Even without a log-likelihood: what one part adds to the other must not depend on that other."""
        pool, (first, *others) = self.source.pool, [replicate.data for replicate in self.replicates]
        alone = self._terms(self.before, [first, *others], new)
        if spread := self._spread(pooled[1:], -alone[1:], -pooled[:1], alone[:1]):
            raise self._broken(
                f"what the observed data add to log p(θ | replicate) depends on the replicate, by {spread:.3g}",
                "; with `fresh`, see that group labels are not reused" if self.axes else "",
            )
        # Replicates of a series may all start alike. Then only another first part shows the seam.
        other_pool = replace(pool, data=replace(pool.data, values=pool.data.values | first))
        try:
            swapped = self._terms(self.after, [first | other_pool(other) for other in others], both)
        except InputError:
            return
        first_alone = self._terms(self.before, [first], self.points)
        if spread := self._spread(pooled[1:], -observed, -swapped, first_alone):
            raise self._broken(f"what a replicate adds depends on the data that it is appended to, by {spread:.3g}")

    def _simulators_likelihood(self) -> tuple[Array | None, str]:
        """Of each replicate at each point, or why there is none."""
        draws = {key: value[: len(self.points)] for key, value in self.draws.items()}
        received = frozenset(self.replicates[0].data.keys() & self.before.program.interface.inputs)
        view, rows = FitView(received, frozenset(draws), frozenset(draws)), []
        try:
            self.source.simulator.log_likelihood(view)
            if self.axes:
                raise NoDensityError("the replicate has fresh effects")
            for replicate in self.replicates:
                unread = unread_masks(
                    self.before, Dataset(self.points[0] | replicate.data), self.outcomes.arm.unused_data
                )
                density = self.source.simulator.log_likelihood(replace(view, unread=unread))
                rows.append(density({key: replicate.data[key] for key in received}, draws))
        except (NoDensityError, InputError) as error:
            return None, str(error)
        return np.array(rows), ""

    def _compare(self, pooled: Array, observed: Array, ours: Array) -> Comparison:
        name = self.before.program.name
        spread = self._spread(pooled, -observed, -ours)
        if spread is None:
            return Comparison("skipped", f"{name} cannot be evaluated at its own draws")
        if spread > negligible(self.after.program.interface):
            return Comparison("differs", f"the simulator's likelihood of a replicate is not what {name} adds for it")
        if spread:
            return only_close(name)
        note = f"the simulator and {name} have the same likelihood at {len(self.points)} draws"
        return Comparison("agrees", note, likelihoods_agree=True)

    def _terms(
        self,
        evaluator: ModelEvaluator,
        datasets: Sequence[Values],
        points: Sequence[Values],
        term: Callable[[Session, Values], float] = lambda session, point: session.log_density(point),
    ) -> Array:
        """A row for each dataset; NaN where the model was not evaluated."""
        table = np.full((len(datasets), len(points)), math.nan)
        for row, data in enumerate(datasets):
            # For a slow model, the points that are reached in time must do.
            with suppress(SlowEvaluationError), evaluator.session(Dataset(data)) as session:
                for column, point in enumerate(points):
                    try:
                        table[row, column] = term(session, point)
                    except StanError as error:
                        if error.crashed:
                            raise
                        table[row, column] = -math.inf
        return table

    def _broken(self, evidence: str, more_causes: str = "", instead: str = "") -> InputError:
        if self.source.pool.spec.is_derived:
            instead = (
                "sbc derived that program by copying the terms that read an outcome. If those are not just the "
                "likelihood, give a `pool` of your own; otherwise see that any `log_lik` is the whole likelihood"
            )
        if self.after.program.interface.has_solver:
            more_causes += "; or its solver's tolerances may be too loose"
        return self.source.pool.spec.where.error(
            f"{NOT_AN_UPDATE} in {self.after.program.name}: {evidence}", instead or CAUSES + more_causes
        )

    def _spread(self, *terms: Array, least: float = 0.0) -> float | None:
        """The largest range of the terms' sum within a row: 0 if it is only rounding, and None if there is none."""
        with np.errstate(invalid="ignore"):
            stacked = np.array(np.broadcast_arrays(*terms))
            total = stacked.sum(axis=0)
        ranges = []
        if self.after.program.interface.has_solver:
            least = NEGLIGIBLE_WITH_SOLVER
        for row, usable in enumerate(np.isfinite(total)):
            if usable.sum() > 1:
                tolerance = RELATIVE_TOLERANCE * max(1.0, np.abs(stacked[:, row, usable]).max())
                found = float(np.ptp(total[row, usable]))
                ranges.append(found if found > max(least, tolerance) else 0.0)
        return max(ranges, default=None)
