"""An inverse metric for NUTS from a few draws and their gradients, by the estimator that nutpie uses.

It minimises the Fisher divergence to a standard normal. For a normal posterior it needs hardly more draws than there
are dimensions, and they need not come from the posterior. Arrays have a row for each draw.
"""

import numpy as np

from sbccli.values import Array

# Stan factors a dense metric in every iteration, which above this size costs more than it saves.
MAX_DENSE = 120
# A direction is rescaled only if its variance is off by this factor, since smaller ones are mostly noise.
CUTOFF = 2.0
RIDGE = 0.5
LARGEST = 1e20


def inv_metric(positions: Array, gradients: Array, previous: Array) -> Array:
    """A matrix if the draws are correlated enough for that to pay, and otherwise a diagonal.

    Where nothing has moved or the density is linear, the `previous` diagonal stands.
    """
    count, size = positions.shape
    with np.errstate(all="ignore"):
        variances = positions.std(axis=0) / gradients.std(axis=0)
    is_known = (variances > 1 / LARGEST) & (variances < LARGEST)
    diagonal = np.where(is_known, variances, previous)
    if not (1 < size <= MAX_DENSE and is_known.all()):
        return diagonal
    scales, ridge = np.sqrt(diagonal), RIDGE * (size / count) ** 2 * np.eye(size)
    spread, curvature = np.cov((positions / scales).T) + ridge, np.cov((gradients * scales).T) + ridge
    with np.errstate(all="ignore"):
        mean = _geometric_mean(spread, curvature)
    values, vectors = np.linalg.eigh(np.nan_to_num(mean, posinf=0, neginf=0))
    if values[0] <= 0 or values[-1] < CUTOFF**2 * values[0]:
        return diagonal
    values[(values < CUTOFF) & (values > 1 / CUTOFF)] = 1
    root = scales[:, None] * vectors * np.sqrt(values)
    return root @ root.T


def _geometric_mean(spread: Array, curvature: Array) -> Array:
    """The matrix M for which M @ curvature @ M is `spread`."""
    values, vectors = np.linalg.eigh(curvature)
    roots = np.sqrt(np.abs(values))
    inner_values, inner_vectors = np.linalg.eigh((vectors * roots).T @ spread @ (vectors * roots))
    half = (vectors / roots) @ inner_vectors * np.abs(inner_values) ** 0.25
    return half @ half.T
