"""What every fitter does."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

from sbccli.values import Values


class Status(StrEnum):
    OK = "ok"
    SHORT = "short"
    """Ranked, but its draws did not meet the ESS rule."""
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


@dataclass(frozen=True)
class Fit:
    diagnostics: Diagnostics
    draws: Values = field(default_factory=dict)
    """Each variable with the kept draws along its first axis."""


@dataclass(frozen=True)
class Request:
    """All that a fitter learns of a simulation. The truth is not in it."""

    data: Values
    seed: int
    wanted: Collection[str] = ()
    ess_margin: float = 1.0
    tuning: Values = field(default_factory=dict)


class Fitter(Protocol):
    @property
    def pilot_count(self) -> int:
        """How many unranked datasets it wants to see before the run."""

    def pilot(self, request: Request) -> Values: ...

    def tune(self, pilots: Sequence[Values]) -> Values:
        """What the pilots teach; every later request carries it."""

    def fit(self, request: Request) -> Fit: ...

    def second_opinion(self, request: Request) -> Diagnostics | None:
        """The diagnostics of a more thorough fit, if the usual one could hide a cause of failure."""
