"""An inverse metric for NUTS from a few draws and their gradients, by the estimator that nutpie uses.

It minimises the Fisher divergence to a standard normal. For a normal posterior it needs hardly more draws than there
are dimensions, and they need not come from the posterior. Arrays have a row for each draw.
"""

from collections.abc import Callable, Sequence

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


def shared_metric(metrics: Sequence[Array]) -> Array:
    """The geometric mean of several posteriors' inverse metrics. It is a matrix only if most of them are."""
    diagonal = np.exp(np.mean([np.log(diagonal_of(metric)) for metric in metrics], axis=0))
    if sum(metric.ndim == 2 for metric in metrics) <= len(metrics) / 2:
        return diagonal
    scales = np.sqrt(np.outer(diagonal, diagonal))
    logs = [_of_eigenvalues(np.log, _as_matrix(metric) / scales) for metric in metrics]
    mean = _of_eigenvalues(np.exp, np.mean(logs, axis=0)) * scales
    return (mean + mean.T) / 2


def step_size_under(metric: Array, own_metric: Array, own_step_size: float) -> float:
    """What a step size becomes under another metric, for the same error in the energy.

    That error grows with the fourth power of the step in each direction.
    """
    if metric.ndim == own_metric.ndim == 1:
        return float(own_step_size / np.mean((metric / own_metric) ** 2) ** 0.25)
    ratio = np.linalg.solve(_as_matrix(own_metric), _as_matrix(metric))
    return float(own_step_size / (np.sum(ratio * ratio.T) / len(ratio)) ** 0.25)


def diagonal_of(metric: Array) -> Array:
    return np.diag(metric) if metric.ndim == 2 else metric


def _as_matrix(metric: Array) -> Array:
    return metric if metric.ndim == 2 else np.diag(metric)


def _of_eigenvalues(function: Callable[[Array], Array], matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * function(values)) @ vectors.T
