"""The randomised probability integral transform of a truth among draws."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sbccli.values import Array

SMALLEST_PIT = 2.0**-53
# Two programs that compute the same number may differ in its last bits.
TIE_TOLERANCE = 4 * np.finfo(float).eps
CONSTANT_TOLERANCE = 1e-12


class Position(NamedTuple):
    """For each quantity, how many draws lie below the truth and how many tie with it."""

    below: Array
    ties: Array


def position(draws: Array, truth: Array) -> Position:
    """Place each truth among its column of `draws`."""
    if np.isnan(draws).any() or np.isnan(truth).any():
        raise ValueError("NaN has no rank")
    slack = np.where(np.isfinite(truth), TIE_TOLERANCE * np.abs(truth), 0.0)
    below = (draws < truth - slack).sum(axis=0)
    ties = (draws <= truth + slack).sum(axis=0) - below
    fixed = _differs_only_by_rounding(draws, truth)
    return Position(np.where(fixed, 0, below), np.where(fixed, len(draws), ties))


def _differs_only_by_rounding(draws: Array, truth: Array) -> Array:
    # The rule treats truth and draws alike, so ranks stay uniform wherever it fires.
    low, high = np.minimum(draws.min(axis=0), truth), np.maximum(draws.max(axis=0), truth)
    size = np.maximum(np.abs(low), np.abs(high))
    with np.errstate(invalid="ignore"):
        fixed = np.isfinite(size) & (high - low <= CONSTANT_TOLERANCE * size)
    # A sum that cancels leaves residues around zero and often zero itself, which a merely tiny quantity never hits.
    tiny = size <= CONSTANT_TOLERANCE
    if tiny.any():
        fixed |= tiny & ((draws == 0).any(axis=0) | (truth == 0))
    return fixed


def pit_from_position(place: Position, n_draws: ArrayLike, v: ArrayLike) -> Array:
    """`v` is uniform on [0, 1). The truth counts as one of its own ties."""
    return clip((place.below + np.multiply(v, place.ties + 1)) / np.add(n_draws, 1))


def rank_from_position(place: Position, v: ArrayLike) -> Array:
    """The integer rank in 0..L, with ties broken by the same `v` as the PIT."""
    return place.below + np.floor(np.multiply(v, place.ties + 1))


def clip(u: ArrayLike) -> Array:
    return np.clip(u, SMALLEST_PIT, 1 - SMALLEST_PIT)


def fold(u: Array) -> Array:
    """The level of the smallest central interval that covers the truth."""
    return np.abs(2 * u - 1)
