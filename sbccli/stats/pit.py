"""The randomised probability integral transform of a truth among draws."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sbccli.values import Array

SMALLEST_PIT = 2.0**-53
# Two programs that compute the same number may differ in its last bits.
TIE_TOLERANCE = 4 * np.finfo(float).eps
CONSTANT_TOLERANCE = 1e-12
# The same for values that were computed in float32, as JAX and PyTorch do by default.
SINGLE_TIE_TOLERANCE = float(np.finfo(np.float32).eps)
SINGLE_CONSTANT_TOLERANCE, SINGLE_RESIDUE = 1e-6, 1e-5


class Position(NamedTuple):
    """For each quantity, how many draws lie below the truth and how many tie with it."""

    below: Array
    ties: Array


def position(draws: Array, truth: Array) -> Position:
    """Place each truth among its column of `draws`. NaN ranks above infinity, and ties with itself."""
    is_single = is_single_precision(draws) | is_single_precision(truth[None])
    slack = np.where(np.isfinite(truth), tie_tolerance(is_single) * np.abs(truth), 0.0)
    below = (draws < truth - slack).sum(axis=0)
    ties = (draws <= truth + slack).sum(axis=0) - below
    if np.isnan(truth).any():
        ties = np.where(np.isnan(truth), np.isnan(draws).sum(axis=0), ties)
        below = np.where(np.isnan(truth), len(draws) - ties, below)
    fixed = _differs_only_by_rounding(draws, truth, is_single)
    return Position(np.where(fixed, 0, below), np.where(fixed, len(draws), ties))


def is_constant(draws: Array, truth: Array) -> bool:
    """Whether every draw equals the truth, up to rounding."""
    return bool((position(draws.real * 1.0, np.asarray(truth.real * 1.0)).ties == len(draws)).all())


def is_single_precision(values: Array) -> Array:
    """For each column, whether it was computed in float32: all its values fit that type, and not as whole numbers."""
    with np.errstate(over="ignore", invalid="ignore"):
        fits = values[0].astype(np.float32) == values[0]
        if not fits.any():
            return fits
        return (values.astype(np.float32) == values).all(axis=0) & (np.floor(values) != values).any(axis=0)


def tie_tolerance(is_single: Array) -> Array:
    return np.where(is_single, SINGLE_TIE_TOLERANCE, TIE_TOLERANCE)


def _differs_only_by_rounding(draws: Array, truth: Array, is_single: Array) -> Array:
    # The rule treats truth and draws alike, so ranks stay uniform wherever it fires.
    low, high = np.minimum(draws.min(axis=0), truth), np.maximum(draws.max(axis=0), truth)
    size = np.maximum(np.abs(low), np.abs(high))
    with np.errstate(invalid="ignore"):
        tolerance = np.where(is_single, SINGLE_CONSTANT_TOLERANCE, CONSTANT_TOLERANCE)
        fixed = np.isfinite(size) & (high - low <= tolerance * size)
    # A sum that cancels leaves residues around zero and often zero itself, which a merely tiny quantity never hits.
    tiny = size <= np.where(is_single, SINGLE_RESIDUE, CONSTANT_TOLERANCE)
    if tiny.any():
        fixed |= tiny & ((draws == 0).any(axis=0) | (truth == 0))
    return fixed


def pit_from_position(place: Position, n_draws: ArrayLike, v: ArrayLike) -> Array:
    """`v` is uniform on [0, 1). The truth counts as one of its own ties."""
    return clip((place.below + np.asarray(v) * (place.ties + 1)) / np.add(n_draws, 1))


def rank_from_position(place: Position, v: ArrayLike) -> Array:
    """The integer rank in 0..L, with ties broken by the same `v` as the PIT."""
    return place.below + np.floor(np.asarray(v) * (place.ties + 1))


def clip(u: ArrayLike) -> Array:
    return np.clip(u, SMALLEST_PIT, 1 - SMALLEST_PIT)


def fold(u: Array) -> Array:
    """The level of the smallest central interval that covers the truth."""
    return np.abs(2 * u - 1)
