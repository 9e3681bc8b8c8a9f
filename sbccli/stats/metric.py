"""A metric for NUTS from a few draws and their gradients (Seyboldt, Carlson and Carpenter; as in nutpie).

It minimises the Fisher divergence to a standard normal. For a normal posterior it is exact as soon as the draws span
the space, even if the chain has not yet arrived.
"""

import numpy as np

from sbccli.values import Array

MAX_DENSE = 120
RIDGE = 0.02
CUTOFF = 2.0
LIMIT = 1e20


def diagonal_inv_metric(positions: Array, gradients: Array, previous: Array) -> Array:
    """Where nothing has moved, or the density is linear, it keeps the `previous` value."""
    with np.errstate(all="ignore"):
        variances = positions.std(axis=0) / gradients.std(axis=0)
    return np.where((variances > 1 / LIMIT) & (variances < LIMIT), variances, previous)


def inv_metric(positions: Array, gradients: Array, previous: Array) -> Array:
    """Dense if the draws are correlated enough for that to pay, and otherwise diagonal."""
    diagonal = diagonal_inv_metric(positions, gradients, previous)
    size = len(diagonal)
    if not 1 < size <= MAX_DENSE:
        return diagonal
    scales = np.sqrt(diagonal)
    ridge = RIDGE * np.eye(size)
    with np.errstate(all="ignore"):
        spread, curvature = np.cov((positions / scales).T) + ridge, np.cov((gradients * scales).T) + ridge
    if not (np.isfinite(spread).all() and np.isfinite(curvature).all()):
        return diagonal
    values, vectors = np.linalg.eigh(_geometric_mean(spread, curvature))
    if values[0] <= 0 or values[-1] < CUTOFF**2 * values[0]:
        return diagonal
    values[(values < CUTOFF) & (values > 1 / CUTOFF)] = 1
    root = scales[:, None] * vectors * np.sqrt(values)
    return root @ root.T


def _geometric_mean(spread: Array, curvature: Array) -> Array:
    """The matrix M for which M @ curvature @ M is `spread`."""
    values, vectors = np.linalg.eigh(curvature)
    root = vectors * np.sqrt(np.maximum(values, RIDGE))
    inner_values, inner_vectors = np.linalg.eigh(root.T @ spread @ root)
    half = vectors / np.sqrt(np.maximum(values, RIDGE)) @ inner_vectors * np.maximum(inner_values, 0) ** 0.25
    return half @ half.T
