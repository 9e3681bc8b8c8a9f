"""Testing uniformity when some simulations are missing for a reason that may depend on their truth."""

import math

import numpy as np
from scipy import special

from sbccli.stats import band, uniformity
from sbccli.values import Array


def p_value(u: Array, missing: int) -> float:
    """A quantity's p-value, with each of its tests giving the missing PITs the values that favour calibration most.

    Under calibration they are some of n uniform numbers, so their normal scores are at most the largest of n.
    """
    if not len(u):
        return 1.0
    ordered, n = np.sort(u), len(u) + missing
    # The j-th of those that are seen is the j-th of all at the least, and the (j + missing)-th at the most.
    least = np.arange(1, len(u) + 1)
    most = least + missing
    tails = special.betainc(least, n + 1 - least, ordered), special.betainc(n + 1 - most, most, 1 - ordered)
    p_band = band.p_value(n, min(1.0, 2 * float(np.min(tails))))
    if not missing:
        return float(uniformity.combined_p(*uniformity.score_tests(ordered), p_band))
    scores, shares = uniformity.normal_scores(ordered), (np.arange(missing) + 0.5) / n
    largest_sum, largest_squares = -special.ndtri(shares).sum(), (special.ndtri(shares / 2) ** 2).sum()
    p_mean = 2 * special.ndtr(-max(0.0, abs(scores.sum()) - largest_sum) / math.sqrt(n))
    too_large = special.chdtrc(n - 1, len(u) * scores.var())
    too_small = special.chdtr(n - 1, (scores**2).sum() + largest_squares)
    return float(uniformity.combined_p(p_mean, 2 * min(too_large, too_small), p_band))
