"""An e-process against miscalibration (Ville 1939; Ramdas et al. 2023), valid however often it is looked at."""

import itertools

import numpy as np

from sbccli.values import Array

# Early stopping spends this share of alpha, and the final verdict the rest.
EARLY_SHARE_OF_ALPHA = 0.1

ALTERNATIVES = [
    (mean, sd)
    for mean, sd in itertools.product((0, 0.5, -0.5, 1, -1, 2, -2), (0.25, 0.5, 0.7, 1, 1.4, 2))
    if (mean, sd) != (0, 1)
]
_MEANS, _SDS = np.array(ALTERNATIVES).T


def log_e_value(count: Array, total: Array, total_of_squares: Array) -> Array:
    """The log of the mean likelihood ratio over ALTERNATIVES, from running sums of normal scores."""
    t, s1, s2 = count[..., None], total[..., None], total_of_squares[..., None]
    log_ratios = -t * np.log(_SDS) + s2 / 2 - (s2 - 2 * _MEANS * s1 + t * _MEANS**2) / (2 * _SDS**2)
    largest = log_ratios.max(axis=-1)
    return largest + np.log(np.exp(log_ratios - largest[..., None]).mean(axis=-1))


def log_threshold(n_tests: int, alpha: float) -> float:
    return float(np.log(n_tests / (EARLY_SHARE_OF_ALPHA * alpha)))
