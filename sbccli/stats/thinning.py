"""The rule that makes the L ranked draws independent enough."""

import math
from typing import NamedTuple

import numpy as np

from sbccli.stats.convergence import FEWEST_DRAWS, convergence
from sbccli.stats.pit import CONSTANT_TOLERANCE
from sbccli.values import Array

MANY_QUANTITIES = 100


class Mixing(NamedTuple):
    ess: float
    """The smallest ESS, bulk or tail, capped at the number of draws."""
    ess_for_rule: float
    """The same, but the first percentile among many quantities, whose minimum is mostly noise."""
    rhat: float


def mixing(draws: Array) -> Mixing:
    """`draws` has the axes quantity, chain, iteration. Constant quantities are left out."""
    low, high = draws.min(axis=(1, 2)), draws.max(axis=(1, 2))
    moving = draws[high - low > CONSTANT_TOLERANCE * np.maximum(np.abs(low), np.abs(high))]
    if not len(moving) or draws.shape[-1] < FEWEST_DRAWS:
        # A chain in which nothing moves is stuck: it holds one draw.
        return Mixing(1.0, 1.0, math.nan)
    result = convergence(moving)
    ess = np.minimum(np.nan_to_num(np.fmin(result.ess_bulk, result.ess_tail), nan=1.0), draws[0].size)
    for_rule = np.quantile(ess, 0.01) if len(ess) > MANY_QUANTITIES else ess.min()
    return Mixing(float(ess.min()), float(for_rule), float(np.fmax.reduce(result.rhat)))


def ess_margin(sim: int) -> float:
    """ESS needed for each kept draw. Longer runs notice fainter autocorrelation, so later simulations need more."""
    return 1.0 if sim <= 500 else 1.5 if sim <= 2000 else 2.0


def is_enough(total: int, ess: float, kept: int, margin: float) -> bool:
    return total // kept >= margin * total / ess


def kept_rows(total: int, kept: int) -> range:
    """Every t-th draw, for the largest t that leaves `kept` of them."""
    stride = total // kept
    return range(stride - 1, stride * kept, stride)
