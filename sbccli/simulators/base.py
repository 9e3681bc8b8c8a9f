"""What every simulator does."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.random import Generator

from sbccli.values import Array, Values

Density = Callable[[Values, Values], Array]
"""(the simulated values that the fit receives, draws with the draw as first axis) -> a log density for each draw."""
ALL_CELLS = np.array(True)


class NoDensityError(Exception):
    """The message says why there is none."""

    def __init__(self, reason: str, unknown: str | None = None) -> None:
        super().__init__(reason)
        self.unknown = unknown
        """The name that Python code asked for and did not get."""


@dataclass(frozen=True)
class FitView:
    """The simulator's names as a fit sees them. A density may read nothing else, or its ranks are not uniform."""

    received: frozenset[str]
    reported: frozenset[str]
    parameters: frozenset[str]
    """Those of `reported` that the fit samples instead of computing."""
    unread: dict[str, Array] = field(default_factory=dict)
    """For data that the fit does not condition on, which cells: a mask, or `ALL_CELLS`."""

    @property
    def wholly_unread(self) -> set[str]:
        return {name for name, mask in self.unread.items() if mask.all()}


class Simulator(Protocol):
    def prior(self, rng: Generator) -> Values:
        """The covariates and the truth."""

    def likelihood(self, rng: Generator, params: Values) -> Values:
        """The data, given all that `prior` returned."""

    def log_likelihood(self, view: FitView) -> Density:
        """Raises NoDensityError, either here or when the density is first called."""

    def log_joint(self, view: FitView) -> Density:
        """Prior times likelihood, as a density of the fit's parameters. Raises NoDensityError."""
