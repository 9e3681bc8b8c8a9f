"""The mean of draws on Stan's unconstrained scale, which keeps a constrained type within its constraint."""

from collections.abc import Callable

import numpy as np

from sbccli.values import Array

TINY = np.finfo(float).tiny


def _geometric(draws: Array) -> Array:
    return np.exp(np.log(np.maximum(draws, TINY)).mean(axis=0))


def _simplex(draws: Array, axis: int = -1) -> Array:
    centre = _geometric(draws)
    return centre / centre.sum(axis=axis, keepdims=True)


def _ordered(draws: Array) -> Array:
    return np.concatenate([draws[..., :1].mean(axis=0), _geometric(np.diff(draws))], axis=-1).cumsum(axis=-1)


def _unit_vector(draws: Array) -> Array:
    return draws.mean(axis=0) / np.linalg.norm(draws.mean(axis=0), axis=-1, keepdims=True)


def _cholesky_cov(draws: Array) -> Array:
    return np.where(np.eye(draws.shape[-2], draws.shape[-1]) > 0, _geometric(draws), draws.mean(axis=0))


def _cholesky_corr(draws: Array) -> Array:
    """Through the canonical partial correlations: each element as a share of the length that its row has left."""
    left = np.sqrt(np.flip(np.flip(draws**2, -1).cumsum(axis=-1), -1))
    partial = np.tanh(np.arctanh(np.tril(draws, -1) / np.maximum(left, TINY)).mean(axis=0))
    unused = np.sqrt(np.cumprod(1 - partial**2, axis=-1) / (1 - partial**2))
    return (partial + np.eye(draws.shape[-1])) * unused


def _through_cholesky(centre: Callable[[Array], Array]) -> Callable[[Array], Array]:
    def of_matrix(draws: Array) -> Array:
        factor = centre(np.linalg.cholesky(draws))
        return factor @ np.swapaxes(factor, -1, -2)

    return of_matrix


CENTRES: dict[str, Callable[[Array], Array]] = {
    "simplex": _simplex,
    "row_stochastic_matrix": _simplex,
    "column_stochastic_matrix": lambda draws: _simplex(draws, axis=-2),
    "ordered": _ordered,
    "positive_ordered": lambda draws: _geometric(np.diff(draws, prepend=0)).cumsum(axis=-1),
    "unit_vector": _unit_vector,
    "cholesky_factor_cov": _cholesky_cov,
    "cholesky_factor_corr": _cholesky_corr,
    "cov_matrix": _through_cholesky(_cholesky_cov),
    "corr_matrix": _through_cholesky(_cholesky_corr),
}
"""By Stan's name of the type. The first axis is the draw."""
