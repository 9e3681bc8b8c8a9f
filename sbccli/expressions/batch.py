"""Shapes of batched values: axis 0 is the draw, and the user's axes follow."""

import math
from collections.abc import Sequence

import numpy as np

from sbccli.expressions.syntax import ExpressionError
from sbccli.values import Array, describe_shape

MAX_CELLS = 100_000_000
_KINDS = {0: "a single number", 1: "a vector", 2: "a matrix"}


def describe(value: Array) -> str:
    return describe_shape(value.shape[1:])


def check_size(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_CELLS:
        raise ExpressionError(f"an array of {describe_shape(tuple(shape))} has more than {MAX_CELLS:,} cells")


def with_axes(value: Array, count: int) -> Array:
    """Give a value `count` axes of the user's, so that it broadcasts along its last ones."""
    return value.reshape(value.shape[:1] + (1,) * (count + 1 - value.ndim) + value.shape[1:])


def common_shape(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    distinct = set(shapes) - {()}
    if len(distinct) < 2:
        return distinct.pop() if distinct else ()
    try:
        shape = np.broadcast_shapes(*distinct)
    except ValueError:
        sizes = " and ".join(describe_shape(shape) for shape in dict.fromkeys(shapes) if shape)
        raise ExpressionError(f"{sizes} do not match", "arrays broadcast along their last axis") from None
    check_size(shape)
    return shape


def aligned(*values: Array) -> list[Array]:
    count = len(common_shape([value.shape[1:] for value in values]))
    return [with_axes(value, count) for value in values]


def same_batch(*values: Array) -> list[Array]:
    draws = max(len(value) for value in values)
    return [np.broadcast_to(value, (draws, *value.shape[1:])) for value in values]


def require_axes(value: Array, *counts: int, what: str = "the argument") -> Array:
    if value.ndim - 1 not in counts:
        raise ExpressionError(f"{what} must be {' or '.join(_KINDS[count] for count in counts)}, not {describe(value)}")
    return value


def whole_numbers(value: Array, what: str) -> Array:
    if value.dtype.kind == "i":
        return value
    whole = np.isfinite(value) & (value == np.round(value))
    if not whole.all():
        raise ExpressionError(f"{what} must be a whole number, not {value[~whole][0]:g}")
    return value.astype(np.int64)


def single_integer(value: Array, what: str) -> int:
    numbers = whole_numbers(require_axes(value, 0, what=what), what)
    if (numbers != numbers[0]).any():
        raise ExpressionError(f"{what} must not depend on a parameter")
    return int(numbers[0])


def sizes(*values: Array) -> tuple[int, ...]:
    shape = tuple(single_integer(value, "a size") for value in values)
    if any(length < 0 for length in shape):
        raise ExpressionError(f"a size must not be negative, but is {min(shape)}")
    check_size(shape)
    return shape
