"""What every fitter does."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar, Self

import numpy as np

from sbccli.errors import printable
from sbccli.stan.replay_log import ReplayLog
from sbccli.stats.pit import clip
from sbccli.stats.predictives import Predictive, Rank
from sbccli.values import Array, Values

WHOLE = ""
"""The key of the posterior of a fit that gives only one."""


class Status(StrEnum):
    OK = "ok"
    SHORT = "short"
    """Ranked, but its draws did not meet the ESS rule, or the approximation did not converge."""
    FAILED = "failed"
    TIMEOUT = "timeout"


@dataclass(frozen=True)
class Diagnostics:
    status: Status
    message: str = ""
    rhat: float = math.nan
    ess: float = math.nan
    ess_for_rule: float = math.nan
    divergences: int | None = None
    treedepth_hits: int | None = None
    redone: bool = False
    converged: bool | None = None
    pareto_k: float = math.nan
    distinct_draws: int | None = None
    retry_on_resume: bool = False
    """The trouble may not recur on another day or machine: a timeout, a lost worker, a missing file."""
    simulator_failed: bool = False
    """Then the loss may depend on the truth, which that of a fit cannot."""
    rejects_truth: bool = False
    """The code test has found the truth outside the model's support."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", printable(self.message))

    @property
    def is_ranked(self) -> bool:
        return self.status in (Status.OK, Status.SHORT)


@dataclass(frozen=True)
class Fit:
    diagnostics: Diagnostics
    posteriors: dict[str, Values] = field(default_factory=dict)
    """By the arms that it returns, each variable as a predictive or with the kept draws along its first axis."""
    chains: list[Values] = field(default_factory=list)
    """Unthinned, with `divergent__`; only in a replay."""
    at_truth: Array | None = None
    """For the code test: which draws are the truth itself, since a chain has not yet left it."""

    @classmethod
    def timed_out(cls, timeout: float) -> Self:
        return cls(Diagnostics(Status.TIMEOUT, f"stopped after the timeout of {timeout:g} s", retry_on_resume=True))


def joint_draws(posterior: Values, count: int, seed: int) -> Values:
    """Those of its variables that have draws. Predictives are marginal, so only a lone number can be drawn from one."""
    (name, first), *others = posterior.items() or [("", None)]
    if not others and isinstance(first, Predictive) and not isinstance(first, Rank) and math.prod(first.shape) == 1:
        shares = clip(np.random.default_rng([seed, 1]).random((count, *first.shape)))
        return {name: first.quantile(shares)}
    return {name: value for name, value in posterior.items() if not isinstance(value, Predictive)}


@dataclass(frozen=True)
class Request:
    """All that a fitter learns of a simulation."""

    data: Values
    seed: int
    wanted: Collection[str] = ()
    ess_margin: float = 1.0
    tuning: Values = field(default_factory=dict)
    replay_log: ReplayLog | None = None
    """For a replay."""
    truth: Values = field(default_factory=dict)
    """Empty, unless the fitter starts at the truth."""
    sim: int = 0
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Of the truths that are plain arrays. Only a fitter that reads files looks at these two."""


class Fitter:
    starts_at_truth: ClassVar[bool] = False

    def fit(self, request: Request) -> Fit:
        raise NotImplementedError

    def can_fit(self, sim: int) -> bool:
        """A fit from elsewhere may not exist yet."""
        return True

    @property
    def is_automatic(self) -> bool:
        """Whether it chooses its own warm-up and length."""
        return False

    @property
    def pilot_count(self) -> int:
        """How many unranked datasets it wants to see before the run."""
        return 0

    def pilot(self, request: Request) -> Values:
        return {}

    def tune(self, pilots: Sequence[Values]) -> Values:
        """What the pilots teach; every later request carries it."""
        return {}

    def with_several_chains(self) -> Fitter | None:
        """A fit whose chains start apart, and so can show separate modes."""
        return None
