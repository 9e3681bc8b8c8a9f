"""What data can tell in a linear model with normal priors and known noise, which does not depend on the outcome."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from sbccli.values import Array

SINGULAR = 1e-10
INVOLVED = 1e-6


class SingularDesignError(ValueError):
    def __init__(self, columns: list[int]) -> None:
        super().__init__(columns)
        self.columns = columns


def posterior_covariance(matrix: Array, noise_sd: Array, prior_sd: Array) -> Array:
    """An infinite `prior_sd` is flat. Raises SingularDesignError with the columns that cannot be told apart."""
    # The prior is one more row for each coefficient. Squaring the matrix would lose half the digits.
    rows = np.concatenate([matrix / np.reshape(noise_sd, (-1, 1)), np.diag(1 / prior_sd)])
    lengths = np.linalg.norm(rows, axis=0)
    lengths[lengths == 0] = 1
    _, sizes, directions = np.linalg.svd(np.linalg.qr(rows / lengths, mode="r"))
    if (is_null := sizes <= SINGULAR * sizes[0]).any():
        raise SingularDesignError(np.flatnonzero(np.abs(directions[is_null]).max(axis=0) > INVOLVED).tolist())
    root = directions / sizes[:, None] / lengths
    return root.T @ root


def central_width(sd: Array, level: float) -> Array:
    return 2 * special.ndtri((1 + level) / 2) * sd


def information_gain(prior_sd: Array, covariance: Array) -> float:
    """In nats (Lindley 1956), for the coefficients whose block of the posterior covariance this is."""
    return float(-0.5 * np.linalg.slogdet(covariance / np.outer(prior_sd, prior_sd))[1])


def value_of_learning(margin: float, variance: float) -> float:
    """For acting to gain a normal amount or not acting (Raiffa and Schlaifer 1961).

    `margin` is the expected gain now, and `variance` that of its expectation after learning.
    """
    if variance <= 0:
        return 0.0
    sd = math.sqrt(variance)
    z = abs(margin) / sd
    return sd * (math.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * float(special.ndtr(-z)))


class Update(NamedTuple):
    covariance: Array
    information_gain: float


def after_measuring(covariance: Array, contrast: Array, se: float) -> Update:
    reach = covariance @ contrast
    variance = float(contrast @ reach)
    return Update(covariance - np.outer(reach, reach) / (variance + se**2), 0.5 * math.log1p(variance / se**2))


def median_correlation(matrix: Array) -> float:
    """Over the pairs of columns that vary."""
    varying = matrix[:, np.ptp(matrix, axis=0) > 0] if len(matrix) else matrix[:, :0]
    if varying.shape[1] < 2:
        return math.nan
    return float(np.median(np.corrcoef(varying.T)[np.triu_indices(varying.shape[1], 1)]))
