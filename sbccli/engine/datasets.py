"""Drawing one truth with its data."""

from dataclasses import dataclass

from sbccli.engine.joint_log_lik import FromSimulator
from sbccli.engine.seeds import stream
from sbccli.experiment.data import Data
from sbccli.expressions.expression import Expression, batch_of_one
from sbccli.simulators.base import FitView, Simulator
from sbccli.values import Values, describe_shape

MOST_ATTEMPTS = 100_000


@dataclass(frozen=True)
class Dataset:
    values: Values
    """All that the simulator defines: covariates, truths and data."""
    attempts: int = 1


@dataclass(frozen=True)
class DatasetSource:
    scenario: str
    seed: int
    data: Data
    simulator: Simulator
    accept: Expression | None
    draws_data: bool = True

    giver = "the simulator"
    """Of the truths."""

    def log_likelihood(self, view: FitView, example: Values) -> FromSimulator:
        """Raises NoDensityError."""
        return FromSimulator(self.simulator.log_likelihood(view), view)

    def draw(self, sim: int, purpose: str = "dataset") -> Dataset:
        """Raises SimulationError if the simulator fails."""
        rng = stream(self.seed, purpose, self.scenario, sim)
        for attempt in range(1, MOST_ATTEMPTS + 1):
            # Keeping the truth and redrawing only the data would change the prior.
            params = self.simulator.prior(rng)
            values = params | self.simulator.likelihood(rng, params) if self.draws_data else params
            if self._accepts(values):
                return Dataset(values, attempt)
        assert self.accept
        raise self.accept.where.error(
            f"none of {MOST_ATTEMPTS:,} simulated datasets met this condition", "loosen it, or change the prior"
        )

    def _accepts(self, values: Values) -> bool:
        if self.accept is None:
            return True
        known = self.data.values | values
        (answer,) = self.accept.evaluate(batch_of_one({name: known[name] for name in self.accept.names}))
        if answer.shape or answer.dtype.kind != "i":
            found = describe_shape(answer.shape) if answer.shape else "a real number"
            raise self.accept.where.error(
                f"this gives {found}, not one yes or no", "write a comparison, inside `all()` or `any()`"
            )
        return bool(answer)
