"""How much wider a posterior must be to cover (Cai et al. 2026): each draw x becomes m + k (x - m)."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from sbccli.values import Array

LEVELS = np.array([0.5, 0.8, 0.9, 0.95])
GRID = np.geomspace(0.1, 20, 1000)
# The widest interval must end within the draws.
MIN_DRAWS = 39
RESAMPLES, MAX_RESAMPLED_UNITS = 2000, 1000


class Scale(NamedTuple):
    """The unconstrained scale of a number between these bounds, as Stan has it."""

    lower: float = -math.inf
    upper: float = math.inf

    def __str__(self) -> str:
        above = "x" if self.lower == 0 else f"x {'-' if self.lower > 0 else '+'} {abs(self.lower):g}"
        if math.isinf(self.upper):
            return "identity" if math.isinf(self.lower) else f"log({above})"
        if math.isinf(self.lower):
            return f"-log({self.upper:g} - x)"
        return "logit(x)" if self == (0, 1) else f"logit of x between {self.lower:g} and {self.upper:g}"

    def free(self, x: Array) -> Array:
        """Infinite on a bound, and NaN beyond it."""
        if math.isinf(self.lower) and math.isinf(self.upper):
            return x
        with np.errstate(all="ignore"):
            above = np.log(x - self.lower) if math.isfinite(self.lower) else np.zeros(1)
            return above - (np.log(self.upper - x) if math.isfinite(self.upper) else 0)

    def bounded(self, u: Array) -> Array:
        with np.errstate(over="ignore"):
            if math.isinf(self.upper):
                x = u if math.isinf(self.lower) else self.lower + np.exp(u)
            elif math.isinf(self.lower):
                x = self.upper - np.exp(-u)
            else:
                x = self.lower + (self.upper - self.lower) * special.expit(u)
        # Rounding must not land on a bound, nor overflow.
        return np.clip(x, np.nextafter(self.lower, math.inf), np.nextafter(self.upper, -math.inf))


def interval_ends(levels: Array) -> Array:
    """The probabilities of all the lower ends, then of all the upper."""
    return np.concatenate([(1 - levels) / 2, (1 + levels) / 2])


def sample_quantiles(ordered: Array, p: Array) -> Array:
    """Type 6, along the sorted first axis: unlike the usual type 7, its intervals cover as they claim."""
    position = np.clip(p * (len(ordered) + 1) - 1, 0, len(ordered) - 1)
    below = np.minimum(position.astype(int), len(ordered) - 2)
    share = (position - below).reshape(-1, *[1] * (ordered.ndim - 1))
    return ordered[below] + share * (ordered[below + 1] - ordered[below])


class Covering(NamedTuple):
    """For each level and simulation, the range of factors whose interval holds the truth."""

    least: Array
    most: Array

    @classmethod
    def of(cls, error: Array, lower: Array, upper: Array) -> Covering:
        """All three are measured from the posterior mean, which a skewed posterior's interval may not hold."""
        least, most = np.zeros(lower.shape), np.full(lower.shape, np.inf)
        # Each end asks that k * reach >= distance.
        for reach, distance in ((upper, error), (-lower, -error)):
            with np.errstate(all="ignore"):
                ratio = distance / reach
            least = np.maximum(least, np.where(reach > 0, ratio, np.where((reach < 0) | (distance <= 0), 0, np.inf)))
            most = np.minimum(most, np.where(reach < 0, ratio, np.inf))
        is_never = ~(least <= most) | np.isnan(error + lower + upper)
        return cls(np.where(is_never, np.inf, least), np.where(is_never, np.inf, most))

    def among(self, chosen: Array) -> Covering:
        return Covering(self.least[:, chosen], self.most[:, chosen])

    def hits(self, k: float | Array) -> Array:
        return ((self.least <= k) & (k <= self.most)).sum(axis=1)


def z_rule(z: Array) -> float:
    return float(z.std(ddof=1))


def grid_rule(covering: Covering) -> float:
    """The factor whose coverages are closest to LEVELS; the median, if several are."""
    hits = [
        np.searchsorted(np.sort(least), GRID, side="right") - np.searchsorted(np.sort(most), GRID)
        for least, most in zip(*covering, strict=True)
    ]
    loss = ((np.array(hits) / covering.least.shape[1] - LEVELS[:, None]) ** 2).sum(axis=0)
    return float(np.median(GRID[loss <= loss.min() * (1 + 1e-12)]))


@lru_cache(maxsize=2)
def _resampling_counts(units: int) -> Array:
    picks = (
        np.random.default_rng(units).integers(units, size=(RESAMPLES, units)) + units * np.arange(RESAMPLES)[:, None]
    )
    return np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(float)


def z_rule_interval(z: Array) -> tuple[float, float]:
    """The 95% percentile bootstrap. Many simulations are resampled in bundles, which are as independent as they are."""
    units, centred = min(len(z), MAX_RESAMPLED_UNITS), z - z.mean()
    sums = [np.bincount(np.arange(len(z)) % units, centred**power) for power in range(3)]
    count, total, squares = (_resampling_counts(units) @ np.transpose(sums)).T
    lower, upper = np.sqrt(np.maximum(np.quantile((squares - total**2 / count) / (count - 1), [0.025, 0.975]), 0))
    return float(lower), float(upper)


def held_out_hits(covering: Covering, rule: Callable[[Array], float], folds: int = 5) -> Array:
    """Each simulation is widened by the factor that `rule` finds in the other folds, given as a mask."""
    fold = np.arange(covering.least.shape[1]) % folds
    return covering.hits(np.array([rule(fold != held) for held in range(folds)])[fold])


def decomposition(mean: Array, sd: Array, reference_mean: Array, reference_sd: Array) -> tuple[float, float]:
    """The parts of the factor that are due to width and to a wandering location. They add as squares."""
    return math.sqrt(np.mean((reference_sd / sd) ** 2)), float(np.std((reference_mean - mean) / sd, ddof=1))
