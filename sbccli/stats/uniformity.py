"""The tests behind the verdict, and their correction for multiplicity."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from sbccli.values import Array

GATING_TESTS = 3


class ScoreTests(NamedTuple):
    p_mean: float
    p_var: float


def normal_scores(u: Array) -> Array:
    """Exactly standard normal under calibration."""
    return special.ndtri(u)


def score_tests(u: Array) -> ScoreTests:
    """Test the mean and the variance of the normal scores."""
    scores, n = normal_scores(u), len(u)
    p_mean = float(2 * special.ndtr(-np.sqrt(n) * abs(scores.mean())))
    if n < 2:
        return ScoreTests(p_mean, 1.0)
    squares = n * scores.var()
    return ScoreTests(p_mean, float(2 * min(special.chdtr(n - 1, squares), special.chdtrc(n - 1, squares))))


def combined_p(p_mean: ArrayLike, p_var: ArrayLike, p_band: ArrayLike) -> Array:
    """One p-value for a quantity from its three gating tests."""
    return np.minimum(1.0, GATING_TESTS * np.minimum(np.minimum(p_mean, p_var), p_band))


def ks_distance(sorted_u: Array) -> float:
    steps = np.arange(len(sorted_u) + 1) / len(sorted_u)
    return float(max((steps[1:] - sorted_u).max(), (sorted_u - steps[:-1]).max()))


def holm(p: Array) -> Array:
    """Holm (1979): rejecting where these are below alpha keeps the family-wise rate at alpha, under any dependence."""
    order = np.argsort(p, kind="stable")
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(np.minimum(1.0, np.arange(len(p), 0, -1) * p[order]))
    return adjusted
