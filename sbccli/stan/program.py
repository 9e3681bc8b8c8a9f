"""A Stan program on an engine, and what can be asked of it on either."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from sbccli.stan.description import Description
from sbccli.stan.draws import Draws
from sbccli.stan.replay_log import ReplayLog
from sbccli.values import Array, Value, Values

type Start = float | Values
"""A radius within which to start at random, or initial values."""

STANDING_STILL = {"iter_warmup": 0, "iter_sampling": 1, "adapt_engaged": False, "step_size": 1e-300, "max_treedepth": 1}
"""The options for one step that is too small to move, which gives the chain's start."""


class Chain(NamedTuple):
    draws: Draws
    """At least the sampler's columns, the parameters and the transformed parameters."""
    step_size: float
    inv_metric: Array | None
    positions: Array | None = None
    gradients: Array | None = None
    """Those two are on the unconstrained scale, and only there if they were asked for."""


class Engine(Protocol):
    name: ClassVar[str]

    @property
    def version(self) -> str: ...

    def session(self, evaluation: Evaluation) -> AbstractContextManager[Session]: ...


@dataclass(frozen=True)
class Program(Description):
    engine: Engine

    @classmethod
    def on(cls, engine: Engine, described: Description) -> Self:
        return cls(described.source, described.includes, described.code, described.text_digest, engine)

    def session(
        self,
        data: Mapping[str, Value],
        seed: int,
        deadline: float,
        wanted: Collection[str] | None = None,
        replay_log: ReplayLog | None = None,
    ) -> AbstractContextManager[Session]:
        return self.engine.session(Evaluation(self, data, seed, deadline, wanted, replay_log))


@dataclass(frozen=True)
class Evaluation:
    program: Program
    data: Mapping[str, Value]
    seed: int
    """All runs share it, since `transformed data` may draw from it. Chain ids tell their streams apart."""
    deadline: float
    """On the monotonic clock."""
    wanted: Collection[str] | None
    """The variables that will be read from the output; None for all."""
    replay_log: ReplayLog | None


@dataclass(frozen=True)
class Session(Evaluation, ABC):
    """A program on one dataset. Its methods raise StanError or TimeLimitError."""

    @abstractmethod
    def sample(
        self, options: Mapping[str, Any], starts: Mapping[int, Start], *, with_gradients: bool = False
    ) -> list[Chain]:
        """NUTS, from a start for each chain id.

        `options` has cmdstanpy's names, and holds at least `iter_warmup` and `iter_sampling`.
        """

    @abstractmethod
    def with_generated(self, draws: Draws) -> Draws:
        """Some of a chain's draws, with the generated quantities that are wanted."""

    @abstractmethod
    def repeat(self, parameters: Mapping[str, Value] | None, count: int) -> tuple[Draws, str]:
        """All that the program reports at one point, so many times over. Parameters that are not given are random.

        An error in the generated quantities makes them NaN, and its message is returned too.
        """

    @abstractmethod
    def log_densities(self, draws: Values) -> Array:
        """`log_density` at each draw."""

    @abstractmethod
    def log_density(self, parameters: Mapping[str, Value]) -> float:
        """Up to a constant, and without the Jacobian of the constraints."""

    @abstractmethod
    def log_density_and_gradient(self, parameters: Mapping[str, Value]) -> Array:
        """As the sampler has them: with the Jacobian, and on the unconstrained scale."""

    def generate(self, parameters: Mapping[str, Value] | None = None) -> tuple[Values, str]:
        """`repeat`, once."""
        draws, error = self.repeat(parameters, 1)
        return draws.row(0, self.program.interface.outputs), error
