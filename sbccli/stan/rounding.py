"""Undoing the rounding that takes a parameter off its constraint, as float32 does to a simplex."""

from collections.abc import Callable

import numpy as np

from sbccli.values import Array

# Stan tolerates 1e-8. Anything larger than this is a mistake, which must show.
SMALLEST, LARGEST = 1e-9, 1e-5


def _summing_to_one(axis: int) -> Callable[[Array], Array]:
    return lambda value: value / value.sum(axis=axis, keepdims=True)


def _of_length_one(value: Array) -> Array:
    return value / np.linalg.norm(value, axis=-1, keepdims=True)


def _centred(value: Array, axis: int = -1) -> Array:
    return value - value.mean(axis=axis, keepdims=True)


def _symmetric(value: Array) -> Array:
    return (value + value.mT) / 2


def _correlations(value: Array) -> Array:
    scales = np.sqrt(np.linalg.diagonal(value))
    return _symmetric(value / scales[..., :, None] / scales[..., None, :])


_ONTO_CONSTRAINT: dict[str, Callable[[Array], Array]] = {
    "simplex": _summing_to_one(-1),
    "row_stochastic_matrix": _summing_to_one(-1),
    "column_stochastic_matrix": _summing_to_one(-2),
    "unit_vector": _of_length_one,
    "cholesky_factor_corr": _of_length_one,
    "sum_to_zero_vector": _centred,
    "sum_to_zero_matrix": lambda value: _centred(_centred(value), -2),
    "cov_matrix": _symmetric,
    "corr_matrix": _correlations,
}


def without_rounding(value: Array, type_name: str, largest_error: float = 0.0) -> Array:
    """The value itself, unless it misses an equality of its Stan type by just a little.

    `largest_error` is that of each cell, where the value is known to be rounded further.
    """
    if type_name not in _ONTO_CONSTRAINT or not value.size:
        return value
    try:
        with np.errstate(all="ignore"):
            exact = _ONTO_CONSTRAINT[type_name](value)
            error = np.abs(exact - value).max()
    except ValueError:
        # It has the wrong shape, which Stan will say.
        return value
    allowed = max(LARGEST * np.abs(value).max(), value.size * largest_error)
    return exact if SMALLEST / value.size < error < allowed else value
