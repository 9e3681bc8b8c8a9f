"""Coverage of central intervals."""

import numpy as np
from scipy import special

from sbccli.stats.pit import fold
from sbccli.values import Array


def hits(u: Array, levels: Array) -> Array:
    """How many truths the central interval of each level covers."""
    return np.searchsorted(np.sort(fold(u)), levels, side="right")


def jeffreys_interval(successes: Array, n: int | Array) -> tuple[Array, Array]:
    """The 95% interval of a proportion, pinned to 0 and 1 at the ends."""
    a, b = successes + 0.5, n - successes + 0.5
    lower = np.where(successes == 0, 0.0, special.betaincinv(a, b, 0.025))
    upper = np.where(successes == n, 1.0, special.betaincinv(a, b, 0.975))
    return lower, upper
