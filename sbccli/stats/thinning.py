"""The rule that makes the L ranked draws independent enough."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from sbccli.stats.convergence import MIN_DRAWS, convergence
from sbccli.stats.pit import CONSTANT_TOLERANCE
from sbccli.values import Array

MANY_QUANTITIES = 100
STICKING_LEVEL = 0.001
# Chains that are interleaved, as an ensemble sampler's are, stick at a lag of up to their number.
LONGEST_LAG = 32
# Twice the strictest margin of the ESS rule, since a small ESS is often overestimated.
ESS_FOR_AN_INDEPENDENT_DRAW = 4


class Mixing(NamedTuple):
    ess: float
    """The smallest ESS, bulk or tail, capped at the number of draws."""
    ess_for_rule: float
    """The same, but the first percentile among many quantities, whose minimum is mostly noise."""
    rhat: float


@np.errstate(invalid="ignore")
def mixing(draws: Array) -> Mixing:
    """`draws` has the axes quantity, chain, iteration. Constant quantities are left out."""
    low, high = draws.min(axis=(1, 2)), draws.max(axis=(1, 2))
    moving = draws[high - low > CONSTANT_TOLERANCE * np.maximum(np.abs(low), np.abs(high))]
    if not len(moving) or draws.shape[-1] < MIN_DRAWS:
        # A chain in which nothing moves is stuck: it holds one draw.
        return Mixing(1.0, 1.0, math.nan)
    result = convergence(moving)
    ess = np.minimum(np.nan_to_num(np.fmin(result.ess_bulk, result.ess_tail), nan=1.0), draws[0].size)
    for_rule = np.quantile(ess, 0.01) if len(ess) > MANY_QUANTITIES else ess.min()
    return Mixing(float(ess.min()), float(for_rule), float(np.fmax.reduce(result.rhat)))


def lags_for(draws: int) -> Array:
    return np.arange(1, max(1, min(LONGEST_LAG, draws // 3)) + 1)


def sticking(draws: Array) -> Array:
    """The autocorrelations of being above the median, along the first axis; NaN where ties unbalance that.

    The usual ESS of 100 draws is too noisy to judge them by. These have a known noise for any distribution of
    independent draws, 1/sqrt(L - lag), and no bias, so they can be averaged over a run. The lag is the last axis.
    """
    count = len(draws)
    above = draws > np.sort(draws, axis=0)[(count - 1) // 2]
    share = above.mean(axis=0)
    share[np.abs(share - 0.5) > 0.25] = np.nan
    changes = np.stack([(above[lag:] != above[:-lag]).sum(axis=0) / (count - lag) for lag in lags_for(count)], axis=-1)
    return 1 - changes / (2 * share * (1 - share) * count / (count - 1))[..., None]


def efficiency(mean_sticking: Array, fits: Array, draws: int) -> float:
    """ESS for each draw in the stickiest quantity, as high as the noise of so many fits allows.

    The arrays have the axes quantity and lag.
    """
    if not fits.size:
        return 1.0
    lags = lags_for(draws)
    errors = -NormalDist().inv_cdf(STICKING_LEVEL / fits.size) / np.sqrt(fits * (draws - lags))
    # The correlation of normal draws whose signs stick like this.
    correlation = np.sin(np.pi / 2 * np.maximum(0.0, mean_sticking - errors))
    return float(np.maximum((1 - correlation) / (1 + correlation), (lags - 1) / draws).min())


def ess_margin(sim: int) -> float:
    """ESS needed for each kept draw. Longer runs notice fainter autocorrelation, so later simulations need more."""
    return 1.0 if sim <= 500 else 1.5 if sim <= 2000 else 2.0


def is_enough(total: int, ess: float, kept: int, margin: float) -> bool:
    return total // kept >= margin * total / ess


def kept_rows(total: int, kept: int) -> range:
    """Every t-th draw, for the largest t that leaves `kept` of them."""
    stride = total // kept
    return range(stride - 1, stride * kept, stride)


def independent_rows(kept: int, ess: float, offset: float) -> Array:
    """Evenly spaced draws, so few that they are as good as independent. `offset` is uniform on [0, 1)."""
    count = max(1, min(kept, int(ess / ESS_FOR_AN_INDEPENDENT_DRAW)))
    return ((np.arange(count) + offset) * kept / count).astype(int)
