"""The quantity `joint_log_lik`, which catches a fit that ignores its data (Modrák et al. 2023)."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from sbccli.errors import InputError, SimulationError
from sbccli.fitters.base import Request
from sbccli.simulators.base import Density, FitView, NoDensityError
from sbccli.stan.failures import StanError, TimeLimitError
from sbccli.stan.program import Program, Session
from sbccli.values import Array, Values, after_truth, is_plain


class Totals(NamedTuple):
    values: Array
    """At the truth, then at each draw."""
    error: SimulationError | None = None
    """Why some are NaN."""


class LogLikSource(Protocol):
    source: ClassVar[str]

    @property
    def reads(self) -> frozenset[str]:
        """The variables that it needs from the fit."""

    def evaluate(self, simulated: Values, request: Request, draws: Values) -> Totals:
        """Raises SimulationError if there are none."""


@dataclass(frozen=True)
class FromSimulator:
    source: ClassVar[str] = "simulator"
    density: Density
    view: FitView

    @property
    def reads(self) -> frozenset[str]:
        return self.view.reported

    def evaluate(self, simulated: Values, request: Request, draws: Values) -> Totals:
        count = len(next(iter(draws.values())))
        points = {}
        for name in sorted(self.view.reported):
            # Stan reports nothing of a variable that has no cells.
            found = draws[name] if name in draws else np.zeros((count, *np.shape(simulated[name])))
            try:
                points[name] = after_truth(simulated[name], found)
            except ValueError:
                raise SimulationError(f"`{name}` has one shape in the simulator and another in the fit") from None
            if is_plain(simulated[name]) and simulated[name].dtype.kind == "i" and (points[name] % 1 == 0).all():
                # Stan's output has no integers, and a label may serve as an index.
                points[name] = points[name].astype(np.int64)
        received = {name: simulated[name] for name in self.view.received}
        whole = self._at(received, points, count + 1)
        if whole.error is None:
            return whole
        # A draw at which the density raises is NaN, and must not take the others with it.
        rows = [self._at(received, {name: points[name][[row]] for name in points}, 1) for row in range(count + 1)]
        return Totals(np.concatenate([row.values for row in rows]), whole.error)

    def _at(self, received: Values, points: Values, count: int) -> Totals:
        try:
            return Totals(self.density(received, points))
        except SimulationError as error:
            return Totals(np.full(count, np.nan), error)
        except (NoDensityError, InputError) as error:
            return Totals(np.full(count, np.nan), SimulationError(str(error)))


@dataclass(frozen=True)
class FromModel:
    source: ClassVar[str] = "model"
    program: Program
    variable: str
    timeout: float

    @property
    def reads(self) -> frozenset[str]:
        return frozenset([self.variable])

    def evaluate(self, simulated: Values, request: Request, draws: Values) -> Totals:
        count = len(next(iter(draws.values())))
        with _session(self.program, request, self.timeout) as session:
            at_truth = _or_impossible(lambda: float(np.sum(session.generate(simulated)[0].get(self.variable, 0.0))))
        at_draws = draws.get(self.variable, np.zeros(count)).reshape(count, -1).sum(axis=1)
        return Totals(np.append(at_truth, at_draws))


@dataclass(frozen=True)
class FromTarget:
    """The model's own log density, prior included. Nothing else is sure to skip the data that the model skips."""

    source: ClassVar[str] = "target"
    program: Program
    timeout: float

    @property
    def reads(self) -> frozenset[str]:
        return frozenset(self.program.interface.parameters)

    def evaluate(self, simulated: Values, request: Request, draws: Values) -> Totals:
        with _session(self.program, request, self.timeout) as session:
            at_truth = _or_impossible(lambda: session.log_density(simulated))
            try:
                return Totals(np.append(at_truth, session.log_densities(draws)))
            except StanError as error:
                raise SimulationError(f"{self.program.name} cannot be evaluated at its own draws: {error}") from None


@dataclass(frozen=True)
class FromDifference:
    """What a program adds to another that lacks some of its observation statements."""

    source: ClassVar[str] = "statements"
    whole: Program
    part: Program
    data_of_part: Values
    timeout: float

    @property
    def reads(self) -> frozenset[str]:
        return frozenset(self.whole.interface.parameters)

    def evaluate(self, simulated: Values, request: Request, draws: Values) -> Totals:
        whole, part = (
            FromTarget(program, self.timeout).evaluate(simulated, replace(request, data=data), draws).values
            for program, data in ((self.whole, request.data), (self.part, self.data_of_part))
        )
        with np.errstate(invalid="ignore"):
            return Totals(np.where(whole == -np.inf, whole, whole - part))


@contextmanager
def _session(program: Program, request: Request, timeout: float) -> Iterator[Session]:
    try:
        with program.session(request.data, request.seed, time.monotonic() + timeout) as session:
            yield session
    except TimeLimitError:
        raise SimulationError("`joint_log_lik` took longer than the timeout", is_transient=True) from None


def _or_impossible(at_truth: Callable[[], float]) -> float:
    try:
        return at_truth()
    except StanError:
        # The model holds the truth impossible. Dropping the fit instead would hide just that.
        return -np.inf
