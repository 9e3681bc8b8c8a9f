"""What the loop asks of a source of datasets, in either mode."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from sbccli.experiment.data import Data
from sbccli.experiment.schema import MAX_SIMULATIONS
from sbccli.runner.joint_log_lik import FromSimulator
from sbccli.simulators.base import FitView, Simulator
from sbccli.stats.rounding import Rounding
from sbccli.values import Values


@dataclass(frozen=True)
class Dataset:
    values: Values
    """All that the simulator defines: covariates, truths and data."""
    attempts: int = 1


@dataclass(frozen=True)
class Source(ABC):
    scenario: str
    seed: int
    data: Data
    simulator: Simulator

    @abstractmethod
    def draw(self, sim: int, purpose: str = "dataset", truth: Values | None = None) -> Dataset:
        """Raises SimulationError. A `truth` is given only where the simulator does not draw it."""

    @abstractmethod
    def log_likelihood(self, view: FitView, example: Values) -> FromSimulator:
        """Raises NoDensityError."""

    @property
    def size(self) -> int:
        """How many datasets it can give."""
        return MAX_SIMULATIONS

    @property
    def rounding(self) -> Rounding | None:
        """Of its truths."""
        return None

    def draws_alone(self, sim: int) -> bool:
        """Whether `draw` gives the run's own dataset without being given its truth."""
        return True

    def seconds_of_fit(self, arm: str) -> float | None:
        """About how long this arm takes for one dataset, if making the datasets has shown that."""
        return None
