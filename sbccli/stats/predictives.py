"""Posteriors given by a formula instead of draws, each with an exact PIT and a closed-form CRPS.

Arguments may be arrays, for a variable with several cells; components and support points lie along the last axis.
"""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike

from sbccli.stats.pit import Position, clip, pit_from_position
from sbccli.values import Array


@dataclass(frozen=True, init=False)
class Predictive:
    def _set(self, *arguments: ArrayLike) -> None:
        arrays = np.broadcast_arrays(*(np.asarray(argument, dtype=float) for argument in arguments))
        for field, array in zip(fields(self), arrays, strict=True):
            self._require(np.isfinite(array), f"`{field.name}` must be finite")
            object.__setattr__(self, field.name, array)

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


@dataclass(frozen=True, init=False)
class Normal(Predictive):
    mean: Array
    sd: Array

    def __init__(self, mean: ArrayLike, sd: ArrayLike) -> None:
        self._set(mean, sd)
        self._require(self.sd > 0, "`sd` must be positive")

    def pit(self, truth: Array, v: Array) -> Array:
        from scipy.special import ndtr

        return clip(ndtr((truth - self.mean) / self.sd))

    def crps(self, truth: Array) -> Array:
        from sbccli.stats.crps import mean_absolute_normal

        return mean_absolute_normal(truth - self.mean, self.sd) - self.sd / np.sqrt(np.pi)


@dataclass(frozen=True, init=False)
class Mixture(Predictive):
    """A mixture of normals."""

    weights: Array
    means: Array
    sds: Array

    def __init__(self, weights: ArrayLike, means: ArrayLike, sds: ArrayLike) -> None:
        self._set(weights, means, sds)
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


@dataclass(frozen=True, init=False)
class Discrete(Predictive):
    support: Array
    probs: Array

    def __init__(self, support: ArrayLike, probs: ArrayLike) -> None:
        self._set(support, probs)
        self._require_probabilities(self.probs, "probs")

    def pit(self, truth: Array, v: Array) -> Array:
        below = (self.probs * (self.support < truth[..., None])).sum(axis=-1)
        return clip(below + v * (self.probs * (self.support == truth[..., None])).sum(axis=-1))

    def crps(self, truth: Array) -> Array:
        order = np.argsort(self.support, axis=-1)
        support = np.take_along_axis(self.support, order, axis=-1)
        cdf = np.take_along_axis(self.probs, order, axis=-1).cumsum(axis=-1)[..., :-1]
        half_spread = (cdf * (1 - cdf) * np.diff(support, axis=-1)).sum(axis=-1)
        return (self.probs * np.abs(self.support - truth[..., None])).sum(axis=-1) - half_spread


@dataclass(frozen=True, init=False)
class Rank(Predictive):
    """A rank in 0..max_rank that was computed elsewhere. It has no CRPS."""

    rank: Array
    max_rank: Array

    def __init__(self, rank: ArrayLike, max_rank: ArrayLike) -> None:
        self._set(rank, max_rank)
        self._require((self.rank % 1 == 0) & (self.max_rank % 1 == 0), "ranks must be whole numbers")
        self._require((self.rank >= 0) & (self.rank <= self.max_rank), "`rank` must lie in 0..max_rank")

    def pit(self, truth: Array, v: Array) -> Array:
        return pit_from_position(Position(self.rank, np.zeros_like(self.rank)), self.max_rank, v)

    def crps(self, truth: Array) -> Array:
        return np.full(self.rank.shape, np.nan)
