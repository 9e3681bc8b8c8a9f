"""The continuous ranked probability score (Gneiting and Raftery 2007); lower is better."""

from typing import NamedTuple

import numpy as np
from scipy import special

from sbccli.values import Array


def crps_of_draws(draws: Array, truth: Array) -> Array:
    """The fair form (Ferro 2014) for each column, which does not favour more draws."""
    count = len(draws)
    errors = np.sort(draws - truth, axis=0)
    weights = 2 * np.arange(1, count + 1) - count - 1
    # Not a matrix product: BLAS may sum in an order that depends on its threads.
    spread = (weights * errors.T).T.sum(axis=0) / (count * (count - 1))
    return np.abs(errors).mean(axis=0) - spread


def mean_absolute_normal(mean: Array, sd: Array) -> Array:
    """E|X| for X ~ N(mean, sd)."""
    z = mean / sd
    return mean * (2 * special.ndtr(z) - 1) + sd * np.sqrt(2 / np.pi) * np.exp(-0.5 * z * z)


class PairedDifference(NamedTuple):
    delta: float
    se: float
    lower: float
    upper: float


def paired_difference(arm: Array, baseline: Array, level: float = 0.95) -> PairedDifference:
    """The mean of `arm - baseline` with its t interval; negative favours the arm."""
    differences = arm - baseline
    delta = float(differences.mean())
    se = float(differences.std(ddof=1) / np.sqrt(len(differences)))
    reach = se * float(special.stdtrit(len(differences) - 1, (1 + level) / 2))
    return PairedDifference(delta, se, delta - reach, delta + reach)
