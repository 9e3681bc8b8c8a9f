"""How far off a posterior is, in its own standard deviations."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from sbccli.stats.uniformity import normal_scores
from sbccli.values import Array

FEWEST_INSIDE = 8
SMALLEST_SHARE_INSIDE = 0.3


class FaultSize(NamedTuple):
    shift: float
    """Positive when the posterior sits too low."""
    scale: float
    """Above 1 when the posterior is too narrow."""


def fault_size(u: Array, beyond_draws: Array, z: Array) -> FaultSize:
    """Intercept and slope of the normal Q-Q line.

    A truth beyond all the draws says nothing of how far beyond it is, so it keeps its place in the order but stays off
    the line. When most truths are such, the z-scores give the sizes instead.
    """
    n, order = len(u), np.argsort(u)
    inside = ~beyond_draws[order]
    if inside.sum() >= max(FEWEST_INSIDE, SMALLEST_SHARE_INSIDE * n):
        expected = special.ndtri((np.arange(n) + 0.5) / n)
        slope, intercept = np.polyfit(expected[inside], normal_scores(u[order][inside]), 1)
        return FaultSize(float(intercept), float(slope))
    finite = z[np.isfinite(z)]
    if len(finite) < 2:
        return FaultSize(math.nan, math.nan)
    low, median, high = np.quantile(finite, special.ndtr([-1, 0, 1]))
    return FaultSize(float(median), float(high - low) / 2)
