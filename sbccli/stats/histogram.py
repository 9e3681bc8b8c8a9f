"""PIT histograms, their band and Pearson's chi-square test. Descriptive: none of it gates a verdict."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from sbccli.values import Array

MIN_FOR_CHI_SQUARE = 10


class ChiSquare(NamedTuple):
    statistic: float
    df: int
    p: float


def default_bins(n: int) -> int:
    return max(2, min(20, n // 5))


def bin_counts(u: Array, bins: int) -> Array:
    """Binning the PIT instead of the rank makes all bins equally likely, whatever the number of draws."""
    return np.bincount(np.minimum((u * bins).astype(int), bins - 1), minlength=bins)


def chi_square(counts: Array) -> ChiSquare:
    """Test counts against equally likely bins."""
    expected = counts.sum() * (1 / len(counts))
    statistic = float(((counts - expected) ** 2 / expected).sum())
    return ChiSquare(statistic, len(counts) - 1, chi_square_tail(statistic, len(counts) - 1))


def chi_square_tail(statistic: float, df: int) -> float:
    return float(special.chdtrc(df, statistic))


@lru_cache(maxsize=256)
def count_limits(n: int, bins: int, level: float) -> tuple[int, int]:
    """Limits that hold all the bins of one histogram with probability at least `level` (Bonferroni)."""
    tail = (1 - level) / bins / 2
    cdf = special.bdtr(np.arange(n + 1), n, 1 / bins)
    return int(np.searchsorted(cdf, tail)), int(np.searchsorted(cdf, 1 - tail))
