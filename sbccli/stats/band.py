"""The exact simultaneous band for a uniform sample, by equal local levels (Aldor-Noiman et al. 2013).

`gamma` is the local level: each order statistic is held between its gamma/2 and 1 - gamma/2 quantiles.
"""

import math
from functools import lru_cache

import numpy as np
from scipy import special

from sbccli.values import Array

SMALLEST_GAMMA = 1e-10
LARGEST_INTERPOLATED_GAMMA = 0.2
INTERPOLATION_NODES = 16
NEGLIGIBLE_PROBABILITY = 1e-20


def bounds(n: int, gamma: float) -> tuple[Array, Array]:
    """The lowest and highest value allowed for each order statistic."""
    order = np.arange(1, n + 1)
    lower = special.betaincinv(order, n + 1 - order, gamma / 2)
    return lower, 1 - lower[::-1]


@lru_cache(maxsize=4096)
def joint_coverage(n: int, gamma: float) -> float:
    """The chance that a uniform sample stays inside the band.

    Counts follow a Poisson process of rate n up to one half; symmetry gives the other half, and the total is then
    conditioned to be n.
    """
    lower, upper = bounds(n, gamma)
    times = np.append(np.unique(np.concatenate([lower[lower < 0.5], upper[upper < 0.5]])), 0.5)
    fewest = np.searchsorted(upper, times, side="right").tolist()
    most = np.searchsorted(lower, times, side="left").tolist()
    mass, first = np.ones(1), 0
    for arrivals, low, high in zip(_poisson_pmfs(n * np.diff(times, prepend=0.0)), fewest, most, strict=True):
        low = max(low, first)
        mass, first = np.convolve(mass, arrivals)[low - first : high - first + 1], low
        if not mass.size:
            return 0.0
    by_count = np.zeros(n + 1)
    by_count[first : first + mass.size] = mass
    return min(1.0, float((by_count * by_count[::-1]).sum()) / _poisson_pmf_at_its_mean(n))


def _poisson_pmfs(rates: Array) -> list[Array]:
    # Most steps are short and a few are long, so the short ones are tabulated together.
    def table(some_rates: Array) -> list[Array]:
        largest = some_rates.max(initial=0)
        counts = np.arange(int(largest + 10 * math.sqrt(largest) + 25))
        pmfs = np.exp(special.xlogy(counts, some_rates[:, None]) - some_rates[:, None] - special.gammaln(counts + 1))
        lengths = counts.size - np.argmax(pmfs[:, ::-1] > NEGLIGIBLE_PROBABILITY, axis=1)
        return [pmf[:length] for pmf, length in zip(pmfs, lengths.tolist(), strict=True)]

    is_short = rates <= 1
    short, long = iter(table(rates[is_short])), iter(table(rates[~is_short]))
    return [next(short if flag else long) for flag in is_short.tolist()]


def _poisson_pmf_at_its_mean(n: int) -> float:
    if n < 100:
        return math.exp(n * math.log(n) - n - math.lgamma(n + 1))
    # Stirling's series avoids the cancellation above.
    return math.exp(-1 / (12 * n) + 1 / (360 * n**3)) / math.sqrt(2 * math.pi * n)


def _log_log_coverage(n: int, log_gamma: float) -> float:
    """log(-log C), which is almost linear in log gamma."""
    coverage = min(max(joint_coverage(n, math.exp(log_gamma)), 1e-300), 1 - 1e-16)
    return math.log(-math.log(coverage))


@lru_cache(maxsize=1024)
def local_level(n: int, level: float) -> float:
    """The gamma at which the band's joint coverage is `level`."""
    if n == 1:
        return 1 - level
    target = math.log(-math.log(level))

    def residual(log_gamma: float) -> float:
        return _log_log_coverage(n, log_gamma) - target

    lowest, highest = math.log((1 - level) / n), math.log(1 - level)
    point, slope = math.log((1 - level) / min(n, 1 + math.log(n) ** 2)), 0.9
    error = residual(point)
    for _ in range(10):
        if abs(error) < 1e-7:
            return math.exp(point)
        following = point - error / slope
        if not lowest <= following <= highest:
            break
        following_error = residual(following)
        slope = (following_error - error) / (following - point)
        point, error = following, following_error
        if slope <= 0:
            break
    from scipy.optimize import brentq

    return math.exp(brentq(residual, lowest, highest))


@lru_cache(maxsize=16)
def _bounds_at_level(n: int, level: float) -> tuple[Array, Array]:
    return bounds(n, local_level(n, level))


def ecdf_limits(n: int, level: float, points: Array) -> tuple[Array, Array]:
    """The band on the ECDF's own axis."""
    lower, upper = _bounds_at_level(n, level)
    return np.searchsorted(upper, points, side="right") / n, np.searchsorted(lower, points, side="right") / n


def smooth_ecdf_limits(n: int, level: float, points: Array) -> tuple[Array, Array]:
    """Lines through the outer corners of those steps. An ECDF crosses them exactly when it crosses the steps."""
    (lower, upper), heights = _bounds_at_level(n, level), np.arange(n + 1) / n
    return np.interp(points, np.append(upper, 1), heights), np.interp(points, np.append(0, lower), heights)


def local_p_values(sorted_u: Array) -> Array:
    """The two-sided p-value of each order statistic. The smallest is the observed gamma."""
    n = len(sorted_u)
    order = np.arange(1, n + 1)
    below = special.betainc(order, n + 1 - order, sorted_u)
    # 1 - below loses its digits only where it is tiny.
    above, far = 1 - below, below > 0.999
    above[far] = special.betainc((n + 1 - order)[far], order[far], 1 - sorted_u[far])
    return 2 * np.minimum(below, above)


def p_value(n: int, gamma: float) -> float:
    """The chance of an observed gamma this small; an upper bound below SMALLEST_GAMMA."""
    if gamma < SMALLEST_GAMMA:
        return min(n * gamma, 1 - joint_coverage(n, SMALLEST_GAMMA))
    return 1 - joint_coverage(n, gamma)


def p_values(n: int, gammas: Array) -> Array:
    """`p_value` for many samples of one size, interpolated (relative error under 1e-4) where that is cheaper."""
    smooth = (gammas >= SMALLEST_GAMMA) & (gammas <= LARGEST_INTERPOLATED_GAMMA)
    logs, result = np.log(gammas[smooth]), np.empty(len(gammas))
    if len(np.unique(logs)) > INTERPOLATION_NODES:
        curve = np.polynomial.Chebyshev.interpolate(
            lambda nodes: np.array([_log_log_coverage(n, node) for node in nodes]),
            INTERPOLATION_NODES - 1,
            [logs.min(), logs.max()],
        )
        result[smooth] = -np.expm1(-np.exp(curve(logs)))
    else:
        smooth[:] = False
    result[~smooth] = [p_value(n, gamma) for gamma in gammas[~smooth].tolist()]
    return result
