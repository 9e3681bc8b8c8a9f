"""The smallest faults that a run would catch.

The shift is judged by the test of the mean alone and the width by the test of the variance alone, at the strictest
threshold that Holm's method applies. The band adds a little power, so the figures err on the large side.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from sbccli.stats.uniformity import GATING_TESTS
from sbccli.values import Array

POWER = 0.8
# A run that would miss a posterior which is this many sd off cannot pass.
LARGEST_MISSED_SHIFT = 2.0
LARGEST_SHIFT = 10.0
LARGEST_FACTOR = 50.0
# Beyond this many draws the rank is as good as continuous.
MAX_DRAWS = 400


class Detectable(NamedTuple):
    """None where the run is too small to catch a fault of any size."""

    shift: float | None
    """In posterior standard deviations."""
    too_narrow: float | None
    too_wide: float | None


def detectable(n: int, n_draws: int, n_tests: int, alpha: float) -> Detectable:
    """What `n` simulations catch with probability POWER in any one of `n_tests` quantities."""
    if n < 2:
        return Detectable(None, None, None)
    tail = alpha / (GATING_TESTS * n_tests) / 2
    moments = _score_moments(min(n_draws, MAX_DRAWS))

    def mean_power(shift: float) -> float:
        mean, variance, _ = moments(shift, 1.0)
        return float(special.ndtr((mean * math.sqrt(n) + special.ndtri(tail)) / math.sqrt(variance)))

    def variance_power(scale: float) -> float:
        _, variance, kurtosis = moments(0.0, scale)
        # The sample variance is taken as a scaled chi-square with the right first two moments.
        df = 2 / (2 / (n - 1) + (kurtosis - 3) / n)
        limit = special.chdtri(n - 1, tail if scale > 1 else 1 - tail) / (n - 1)
        return float((special.chdtrc if scale > 1 else special.chdtr)(df, df * limit / variance))

    return Detectable(
        _smallest(mean_power, 0.0, LARGEST_SHIFT),
        _smallest(variance_power, 1.0, LARGEST_FACTOR),
        _smallest(lambda factor: variance_power(1 / factor), 1.0, LARGEST_FACTOR),
    )


def _score_moments(n_draws: int) -> Callable[[float, float], tuple[float, float, float]]:
    """Mean, variance and kurtosis of the normal score when the truth is shift + scale * Z in posterior units."""
    ranks = np.arange(n_draws + 1)
    within_rank = special.ndtri((ranks[:, None] + (np.arange(200) + 0.5) / 200) / (n_draws + 1))
    powers = np.stack([(within_rank**power).mean(axis=1) for power in (1, 2, 3, 4)], axis=1)
    truths: Array = np.linspace(-6, 6, 241)
    log_pmf = (
        np.outer(special.log_ndtr(truths), ranks)
        + np.outer(special.log_ndtr(-truths), n_draws - ranks)
        - special.betaln(ranks + 1, n_draws - ranks + 1)
        - math.log(n_draws + 1)
    )
    given_truth = np.exp(log_pmf) @ powers
    edges = np.concatenate([[-np.inf], (truths[1:] + truths[:-1]) / 2, [np.inf]])

    def moments(shift: float, scale: float) -> tuple[float, float, float]:
        m1, m2, m3, m4 = np.diff(special.ndtr((edges - shift) / scale)) @ given_truth
        variance = m2 - m1**2
        return m1, variance, (m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4) / variance**2

    return moments


def _smallest(power: Callable[[float], float], low: float, high: float) -> float | None:
    if power(high) < POWER:
        return None
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if power(middle) < POWER else (low, middle)
    return high
