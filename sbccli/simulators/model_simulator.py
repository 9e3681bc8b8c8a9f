"""`simulator: from_model`: Stan works out the arguments of the model's observation statements, and NumPy draws."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from sbccli.errors import SimulationError, listing
from sbccli.expressions.syntax import ExpressionError
from sbccli.simulators.base import Density, FitView, NoDensityError
from sbccli.simulators.statement_records import RecordLayout, Replicates
from sbccli.stan.derivation.arguments_program import RecordingNames
from sbccli.stan.derivation.pooled_program import ReplicateNames
from sbccli.stan.draws import first_draw
from sbccli.stan.failures import StanError, TimeLimitError
from sbccli.stan.program import Program
from sbccli.values import Array, Values

DRAWS_NOTHING = -1.0
"""As the share of the probability that a user's own density must reach."""


@dataclass(frozen=True)
class Recorder:
    """An arguments program with its data."""

    program: Program
    names: RecordingNames
    data: Values
    timeout: float

    def with_data(self, values: Mapping[str, Any]) -> Self:
        return replace(self, data=self.data | {name: np.asarray(value) for name, value in values.items()})

    def read(self, truths: Iterable[Values], seed: int, variable: str = "") -> list[Array]:
        """The records, or another variable, at each truth. Raises SimulationError."""
        found = []
        try:
            with self.program.session(self.data, seed, time.monotonic() + self.timeout) as session:
                for truth in truths:
                    draws, problem = session.repeat(truth, 1)
                    if problem:
                        raise StanError(problem)
                    place = draws.variables.get(variable or self.names.numbers)
                    found.append(draws.table[0, place.start_idx : place.end_idx] if place else np.empty(0))
        except StanError as error:
            raise SimulationError(str(error)) from None
        except TimeLimitError:
            raise SimulationError(
                f"it did not end within the timeout of {self.timeout:g} s", is_transient=True
            ) from None
        return found

    @property
    def without_draws(self) -> Self:
        return self.with_data({self.names.least_share: DRAWS_NOTHING})


@dataclass(frozen=True)
class ModelSimulator(ABC):
    recorder: Recorder
    layout: RecordLayout
    truths: Values
    """The first block of them."""

    def prior(self, rng: Generator) -> Values:
        """Only for the checks: a run uses each truth once."""
        row = rng.integers(len(next(iter(self.truths.values()))))
        return {name: first_draw(draws[row:]) for name, draws in self.truths.items()}

    def likelihood(self, rng: Generator, params: Values) -> Values:
        return self.as_data(self.replicates(rng, params))

    def replicates(self, rng: Generator, truth: Values) -> Replicates:
        (numbers,) = self.recorder.read([truth], int(rng.integers(2**31)))
        try:
            return self.layout.draw(numbers, rng)
        except ExpressionError as error:
            raise SimulationError(error.args[0]) from None

    @abstractmethod
    def as_data(self, replicates: Replicates) -> Values:
        """What the fit gets of them."""

    def log_likelihood(self, view: FitView) -> Density:
        raise NoDensityError("the replicate is not data of the model")

    def log_joint(self, view: FitView) -> Density:
        raise NoDensityError("the prior is that of another program")


@dataclass(frozen=True)
class AddingSimulator(ModelSimulator):
    """Its replicate joins the observed data in a pooled program."""

    names: dict[int, ReplicateNames]

    def as_data(self, replicates: Replicates) -> Values:
        data = {self.names[number].values: values for number, values in replicates.items()}
        return data | {self.names[number].length: np.asarray(len(values)) for number, values in replicates.items()}


@dataclass(frozen=True)
class ReplacingSimulator(ModelSimulator):
    """Its replicate takes the place of the observed data."""

    cells: dict[int, tuple[str, Array]]
    """For each statement, the variable that it observes, and which of its cells."""

    def as_data(self, replicates: Replicates) -> Values:
        data: Values = {}
        for number, (name, cells) in self.cells.items():
            observed = (self.recorder.data | data)[name]
            data[name] = observed.astype(np.result_type(observed, replicates[number]))
            data[name].flat[cells] = replicates[number]
        return data

    def log_likelihood(self, view: FitView) -> Density:
        parameters = [name for name in self.recorder.program.interface.parameters if self.truths[name].size]
        if lacking := [name for name in parameters if name not in view.reported]:
            raise NoDensityError(f"the fit does not report {listing(lacking)}")
        if view.unread or not view.received.issuperset(name for name, _ in self.cells.values()):
            raise NoDensityError("the fit does not read all the simulated data")
        return self._log_likelihoods

    def _log_likelihoods(self, received: Values, draws: Values) -> Array:
        count = len(next(iter(draws.values())))
        points = ({name: first_draw(values[row:]) for name, values in draws.items()} for row in range(count))
        records = self.recorder.without_draws.with_data(received).read(points, 0)
        return np.array([self.layout.log_density(numbers) for numbers in records])
