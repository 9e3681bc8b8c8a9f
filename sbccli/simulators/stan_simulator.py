"""A simulator written in Stan, after whatever the YAML `covariates` and `prior` draw."""

import time
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from sbccli.errors import SimulationError, suggest
from sbccli.experiment.data import Data
from sbccli.experiment.spec import SimulatorSpec
from sbccli.simulators.base import Density, FitView, NoDensityError
from sbccli.simulators.yaml_simulator import YamlSimulator
from sbccli.stan.confirmation import Comparable
from sbccli.stan.declarations import Declared
from sbccli.stan.failures import StanError, TimeLimitError
from sbccli.stan.inputs import as_declared
from sbccli.stan.program import Program
from sbccli.values import Values, has_nan


@dataclass(frozen=True)
class StanSimulator:
    program: Program
    yaml_part: YamlSimulator
    data: Data
    timeout: float
    may_be_nan: frozenset[str]
    """Truths of what a model computes. Those are only ranked, and NaN has a rank."""

    def __post_init__(self) -> None:
        interface, where = self.program.interface, self.program.source.where
        drawn = [entry.name for entry in self.yaml_part.entries]
        self.data.require_numbers(interface.inputs.keys() - set(drawn))
        for name in interface.parameters:
            if name not in drawn:
                raise where.error(
                    f"{self.program.name} declares the parameter `{name}`, but `simulator.prior` does not define it",
                    suggest(name, drawn, "define it there, or draw it in `generated quantities` instead"),
                )
        if both := (interface.transformed | interface.generated).keys() & set(drawn):
            raise where.error(f"`{min(both)}` is defined both here and in the experiment file", "keep one of the two")

    def prior(self, rng: Generator) -> Values:
        return self.yaml_part.prior(rng)

    def likelihood(self, rng: Generator, params: Values) -> Values:
        return self._generated(rng, params, self.program.interface.transformed | self.program.interface.generated)

    def comparable_at(self, params: Values) -> Comparable:
        return Comparable(self.program, self.data.values | params, [params])

    def _generated(self, rng: Generator, params: Values, declared: dict[str, Declared]) -> Values:
        name = self.program.name
        # A new seed for each dataset: chain ids do not reach the draws of `transformed data`.
        seed, deadline = int(rng.integers(2**31)), time.monotonic() + self.timeout
        try:
            with self.program.session(self.data.values | params, seed, deadline) as session:
                reported, problem = session.generate(params)
        except StanError as error:
            raise SimulationError(f"{name}: {error}") from None
        except TimeLimitError:
            raise SimulationError(
                f"{name} did not end within the timeout of {self.timeout:g} s", is_transient=True
            ) from None
        values = {key: reported.get(key, np.zeros((0,) * max(1, kind.dimensions))) for key, kind in declared.items()}
        lost = [key for key, value in values.items() if has_nan(value)]
        # After an error, Stan writes NaN for all the generated quantities.
        if lost and (problem or not self.may_be_nan.issuperset(lost)):
            reason = problem or "it is never assigned, or its arithmetic is undefined"
            raise SimulationError(f"{name} wrote NaN for {', '.join(f'`{key}`' for key in lost[:5])}: {reason}")
        return as_declared(values, declared)

    def log_likelihood(self, view: FitView) -> Density:
        raise NoDensityError("a Stan simulator has no density")

    def log_joint(self, view: FitView) -> Density:
        raise NoDensityError("a Stan simulator has no density")


@dataclass(frozen=True)
class ModelReplicates(StanSimulator):
    """The model draws its own replicates, as generated quantities such as `y_rep`."""

    replicates: dict[str, str]

    def __post_init__(self) -> None:
        check_replicates_exist(self.yaml_part.spec, self.program.name, self.program.interface.generated)

    def likelihood(self, rng: Generator, params: Values) -> Values:
        declared = {name: self.program.interface.generated[name] for name in self.replicates.values()}
        drawn = self._generated(rng, params, declared)
        return {outcome: drawn[name] for outcome, name in self.replicates.items()}

    def log_likelihood(self, view: FitView) -> Density:
        raise NoDensityError("a simulator that uses `replicate` has no density")


def check_replicates_exist(spec: SimulatorSpec, model: str, generated: Collection[str]) -> None:
    for name in spec.replicate.values():
        if name not in generated:
            raise spec.where.error(
                f"{model} has no `{name}` in its generated quantities",
                suggest(name, generated, "draw it there, or write a `likelihood` instead"),
            )
