"""What a row of the table of distributions holds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sbccli.values import Array


class Domain(NamedTuple):
    """The values that an argument or an outcome may take."""

    description: str
    contains: Callable[[Array], Any]
    """One answer for each number, vector or matrix."""
    axes: int = 0


def _is_whole(x: Array) -> Array:
    return np.isfinite(x) & (x == np.floor(x))


def _is_symmetric(x: Array) -> Any:
    if x.shape[-1] != x.shape[-2]:
        return np.zeros(x.shape[:-2], dtype=bool)
    return np.isclose(x, x.swapaxes(-1, -2), rtol=1e-8, atol=1e-8).all(axis=(-1, -2))


def _is_cholesky_factor(x: Array) -> Array:
    is_lower = (np.triu(x, 1) == 0).all(axis=(-1, -2)) & (x.shape[-1] == x.shape[-2])
    return is_lower & (np.diagonal(x, axis1=-2, axis2=-1) > 0).all(axis=-1)


REAL = Domain("finite", np.isfinite)
NUMBER = Domain("a number", lambda x: ~np.isnan(x))
POSITIVE = Domain("positive and finite", lambda x: (x > 0) & (x < np.inf))
NON_NEGATIVE = Domain("zero or more", lambda x: x >= 0)
PROBABILITY = Domain("between 0 and 1", lambda x: (x >= 0) & (x <= 1))
INSIDE_UNIT = Domain("strictly between 0 and 1", lambda x: (x > 0) & (x < 1))
INTEGER = Domain("a whole number", _is_whole)
COUNT = Domain("a whole number, zero or more", lambda x: _is_whole(x) & (x >= 0))
BINARY = Domain("0 or 1", lambda x: (x == 0) | (x == 1))
VECTOR = Domain("a vector of finite numbers", lambda x: np.isfinite(x).all(axis=-1), 1)
POSITIVE_VECTOR = Domain("a vector of positive numbers", lambda x: POSITIVE.contains(x).all(axis=-1), 1)
COUNTS = Domain("a vector of counts", lambda x: COUNT.contains(x).all(axis=-1), 1)
ORDERED = Domain("an increasing vector", lambda x: (np.diff(x) > 0).all(axis=-1), 1)
SIMPLEX = Domain(
    "a vector of probabilities that sum to 1", lambda x: (x >= 0).all(axis=-1) & (np.abs(x.sum(axis=-1) - 1) < 1e-8), 1
)
SYMMETRIC = Domain("a symmetric matrix", _is_symmetric, 2)
CHOLESKY = Domain("a lower triangular matrix with a positive diagonal", _is_cholesky_factor, 2)


@dataclass(frozen=True)
class Family:
    parameters: dict[str, Domain]
    """In Stan's order."""
    support: Domain
    draw: Callable[..., Any]
    """(rng, size, *arguments), where size leaves out the axes of one outcome."""
    log_density: Callable[..., Any]
    """(outcome, *arguments), normalised. What it gives outside `support` is ignored."""
    scipy: Callable[..., tuple[Any, ...]] | None = None
    """The name and arguments of the same distribution in scipy.stats, whose quantiles serve for truncation."""
    outcome_shape: Callable[..., tuple[int, ...]] = lambda *arguments: ()
    condition: Domain | None = None
    """A rule that ties the arguments together; its `contains` gets all of them, stacked."""
    marginal: Callable[..., Any] | None = None
    """(kept, outcome, *arguments): the log density of those elements of a vector that the mask `kept` picks."""

    @property
    def is_discrete(self) -> bool:
        return self.support in (INTEGER, COUNT, BINARY, COUNTS)
