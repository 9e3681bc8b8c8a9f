"""Posteriors given by a formula instead of draws, each with an exact PIT and a closed-form CRPS.

Arguments may be arrays, for a variable with several cells; components and support points lie along the last axis.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from sbccli.stats.pit import Position, clip, is_single_precision, pit_from_position, tie_tolerance
from sbccli.values import Array

BISECTIONS = 60


@dataclass(frozen=True, init=False)
class Predictive:
    kind: ClassVar[str]
    own_axes: ClassVar[int] = 0
    """How many last axes of its arguments are not the variable's."""

    def __init__(self, *arguments: ArrayLike) -> None:
        raise NotImplementedError

    def _set(self, **arguments: ArrayLike) -> None:
        arrays = [np.asarray(argument, dtype=float) for argument in arguments.values()]
        if len({array.shape for array in arrays}) > 1:
            arrays = list(np.broadcast_arrays(*arrays))
        for name, array in zip(arguments, arrays, strict=True):
            self._require(np.isfinite(array), f"`{name}` must be finite")
            object.__setattr__(self, name, array)

    @property
    def arguments(self) -> list[Array]:
        return list(vars(self).values())

    @property
    def shape(self) -> tuple[int, ...]:
        """The variable's."""
        shape = self.arguments[0].shape
        return shape[: len(shape) - self.own_axes]

    def _require(self, condition: ArrayLike, rule: str) -> None:
        if not np.asarray(condition).all():
            raise ValueError(f"{type(self).__name__}: {rule}")

    def _require_probabilities(self, probabilities: Array, name: str) -> None:
        self._require(probabilities.ndim > 0, f"`{name}` must be a list")
        self._require(probabilities >= 0, f"`{name}` must not be negative")
        self._require(np.abs(probabilities.sum(axis=-1) - 1) < 1e-6, f"`{name}` must sum to 1")

    def pit(self, truth: Array, v: Array) -> Array:
        raise NotImplementedError

    def crps(self, truth: Array) -> Array:
        raise NotImplementedError

    def moments(self) -> tuple[Array, Array]:
        """The mean and the sd."""
        raise NotImplementedError

    def quantile(self, p: Array) -> Array:
        """`p` broadcasts against the variable's shape."""
        raise NotImplementedError


@dataclass(frozen=True, init=False)
class Normal(Predictive):
    kind = "normal"
    mean: Array
    sd: Array

    def __init__(self, mean: ArrayLike, sd: ArrayLike) -> None:
        self._set(mean=mean, sd=sd)
        self._require(self.sd > 0, "`sd` must be positive")

    def pit(self, truth: Array, v: Array) -> Array:
        from scipy.special import ndtr

        return clip(ndtr((truth - self.mean) / self.sd))

    def crps(self, truth: Array) -> Array:
        from sbccli.stats.crps import mean_absolute_normal

        return mean_absolute_normal(truth - self.mean, self.sd) - self.sd / np.sqrt(np.pi)

    def moments(self) -> tuple[Array, Array]:
        return self.mean, self.sd

    def quantile(self, p: Array) -> Array:
        from scipy.special import ndtri

        return self.mean + self.sd * ndtri(p)


@dataclass(frozen=True, init=False)
class Mixture(Predictive):
    """A mixture of normals."""

    kind = "mixture"
    own_axes = 1
    weights: Array
    means: Array
    sds: Array

    def __init__(self, weights: ArrayLike, means: ArrayLike, sds: ArrayLike) -> None:
        self._set(weights=weights, means=means, sds=sds)
        self._require_probabilities(self.weights, "weights")
        self._require(self.sds > 0, "`sds` must be positive")

    def pit(self, truth: Array, v: Array) -> Array:
        from scipy.special import ndtr

        return clip((self.weights * ndtr((truth[..., None] - self.means) / self.sds)).sum(axis=-1))

    def crps(self, truth: Array) -> Array:
        """Grimit et al. (2006)."""
        from sbccli.stats.crps import mean_absolute_normal

        error = (self.weights * mean_absolute_normal(truth[..., None] - self.means, self.sds)).sum(axis=-1)
        gaps = mean_absolute_normal(
            self.means[..., None] - self.means[..., None, :], np.hypot(self.sds[..., None], self.sds[..., None, :])
        )
        return error - 0.5 * np.einsum("...j,...jk,...k->...", self.weights, gaps, self.weights)

    def moments(self) -> tuple[Array, Array]:
        mean = (self.weights * self.means).sum(axis=-1)
        return mean, np.sqrt((self.weights * (self.sds**2 + (self.means - mean[..., None]) ** 2)).sum(axis=-1))

    def quantile(self, p: Array) -> Array:
        """By bisection, between the lowest and the highest of the components' own quantiles."""
        ends = Normal(self.means, self.sds).quantile(p[..., None])
        low, high = ends.min(axis=-1), ends.max(axis=-1)
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            is_below = self.pit(middle, p) < p
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        return high


@dataclass(frozen=True, init=False)
class Discrete(Predictive):
    kind = "discrete"
    own_axes = 1
    support: Array
    probs: Array

    def __init__(self, support: ArrayLike, probs: ArrayLike) -> None:
        self._set(support=support, probs=probs)
        self._require_probabilities(self.probs, "probs")

    def pit(self, truth: Array, v: Array) -> Array:
        truth = truth[..., None]
        is_single = is_single_precision(np.moveaxis(self.support, -1, 0))[..., None]
        is_tied = np.abs(self.support - truth) <= tie_tolerance(is_single) * np.abs(self.support)
        below = (self.probs * ((self.support < truth) & ~is_tied)).sum(axis=-1)
        return clip(below + v * (self.probs * is_tied).sum(axis=-1))

    def crps(self, truth: Array) -> Array:
        support, cdf = self._sorted()
        half_spread = ((cdf * (1 - cdf))[..., :-1] * np.diff(support, axis=-1)).sum(axis=-1)
        return (self.probs * np.abs(self.support - truth[..., None])).sum(axis=-1) - half_spread

    def moments(self) -> tuple[Array, Array]:
        mean = (self.probs * self.support).sum(axis=-1)
        return mean, np.sqrt((self.probs * (self.support - mean[..., None]) ** 2).sum(axis=-1))

    def quantile(self, p: Array) -> Array:
        support, cdf = self._sorted()
        # Rounding may leave the last sum just under 1.
        return np.where(cdf / cdf[..., -1:] >= p[..., None], support, np.inf).min(axis=-1)

    def _sorted(self) -> tuple[Array, Array]:
        order = np.argsort(self.support, axis=-1)
        support, probs = (np.take_along_axis(values, order, axis=-1) for values in self.arguments)
        return support, probs.cumsum(axis=-1)


@dataclass(frozen=True, init=False)
class Rank(Predictive):
    """A rank in 0..max_rank that was computed elsewhere. It has no CRPS."""

    kind = "rank"
    rank: Array
    max_rank: Array

    def __init__(self, rank: ArrayLike, max_rank: ArrayLike) -> None:
        self._set(rank=rank, max_rank=max_rank)
        self._require((self.rank % 1 == 0) & (self.max_rank % 1 == 0), "ranks must be whole numbers")
        self._require((self.rank >= 0) & (self.rank <= self.max_rank), "`rank` must lie in 0..max_rank")

    def pit(self, truth: Array, v: Array) -> Array:
        return pit_from_position(Position(self.rank, np.zeros_like(self.rank)), self.max_rank, v)

    def crps(self, truth: Array) -> Array:
        return np.full(self.rank.shape, np.nan)

    def moments(self) -> tuple[Array, Array]:
        return np.full(self.rank.shape, np.nan), np.full(self.rank.shape, np.nan)


KINDS: dict[str, type[Predictive]] = {kind.kind: kind for kind in (Normal, Mixture, Discrete, Rank)}
