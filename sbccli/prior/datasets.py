"""Drawing one truth with its data."""

from dataclasses import dataclass

from sbccli.expressions.expression import Expression, batch_of_one
from sbccli.runner.datasets import Dataset, Source
from sbccli.runner.joint_log_lik import FromSimulator
from sbccli.runner.seeds import stream
from sbccli.simulators.base import FitView
from sbccli.values import Values, describe_shape

MAX_ATTEMPTS = 100_000


@dataclass(frozen=True)
class PriorSource(Source):
    accept: Expression | None
    draws_data: bool = True

    def log_likelihood(self, view: FitView, example: Values) -> FromSimulator:
        return FromSimulator(self.simulator.log_likelihood(view), view)

    def draw(self, sim: int, purpose: str = "dataset", truth: Values | None = None) -> Dataset:
        rng = stream(self.seed, purpose, self.scenario, sim)
        for attempt in range(1, MAX_ATTEMPTS + 1):
            # Keeping the truth and redrawing only the data would change the prior.
            params = self.simulator.prior(rng)
            values = params | self.simulator.likelihood(rng, params) if self.draws_data else params
            if self._accepts(values):
                return Dataset(values, attempt)
        assert self.accept
        raise self.accept.where.error(
            f"none of {MAX_ATTEMPTS:,} simulated datasets met this condition", "loosen it, or change the prior"
        )

    def _accepts(self, values: Values) -> bool:
        if self.accept is None:
            return True
        known = self.data.values | values
        (answer,) = self.accept.evaluate(batch_of_one({name: known[name] for name in self.accept.names}))
        if answer.shape or answer.dtype.kind != "i":
            found = describe_shape(answer.shape) if answer.shape else "a real number"
            raise self.accept.where.error(
                f"this gives {found}, not a single true or false", "write a comparison, inside `all()` or `any()`"
            )
        return bool(answer)
