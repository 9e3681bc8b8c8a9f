"""Building, indexing and multiplying batched arrays, by Stan's rules."""

from collections.abc import Sequence

import numpy as np

from sbccli.expressions.batch import (
    check_size,
    describe,
    require_axes,
    same_batch,
    single_integer,
    sizes,
    whole_numbers,
)
from sbccli.expressions.syntax import ExpressionError
from sbccli.values import Array


def make_list(*items: Array) -> Array:
    if not items:
        return np.zeros((1, 0))
    if len({item.shape[1:] for item in items}) > 1:
        raise ExpressionError(f"the items of a list differ in size: {', '.join(dict.fromkeys(map(describe, items)))}")
    return np.stack(same_batch(*items), axis=1)


def index(target: Array, indices: Sequence[Array], name: str = "the array") -> Array:
    """1-based. As in Stan, several lists of indices select their cross product."""
    if len(indices) > target.ndim - 1:
        raise ExpressionError(f"{len(indices)} indices are too many for {name}, {describe(target)}")
    whole = describe(target)
    if any(len(chosen) > 1 for chosen in indices):
        rows = zip(*same_batch(target, *indices), strict=True)
        return np.concatenate([index(row[None], [chosen[None] for chosen in rest], name) for row, *rest in rows])
    for axis, batched in reversed(list(enumerate(indices, 1))):
        chosen, length = whole_numbers(batched, "an index")[0], target.shape[axis]
        if chosen.size and (chosen.min() < 1 or chosen.max() > length):
            outside = chosen.min() if chosen.min() < 1 else chosen.max()
            raise ExpressionError(
                f"index {outside} is outside 1..{length} in {name}, which has {whole}",
                "indices start at 1, as in Stan" if outside < 1 else "",
            )
        target = np.take(target, chosen - 1, axis=axis)
    return target


def span(first: int, last: int) -> Array:
    check_size((last - first,))
    return np.arange(first, last + 1)[None]


def segment(vector: Array, start: Array, length: Array) -> Array:
    first = single_integer(start, "the start")
    return index(vector, [span(first, first + sizes(length)[0] - 1)])


def matrix_product(left: Array, right: Array) -> Array:
    for side in (left, right):
        require_axes(side, 1, 2, what="each side of a matrix product")
    if left.shape[-1] != right.shape[1]:
        raise ExpressionError(f"there is no matrix product of {describe(left)} and {describe(right)}")
    shape = left.shape[1:-1] + right.shape[2:]
    check_size(shape)
    if len(left) == 1 and right.ndim == 2:
        # A design matrix times many draws is one product instead of many.
        return right @ left[0].T
    product = (left if left.ndim == 3 else left[:, None]) @ (right if right.ndim == 3 else right[..., None])
    return product.reshape(len(product), *shape)


def transpose(value: Array) -> Array:
    """Vectors have no orientation, so theirs changes nothing."""
    return value.swapaxes(-1, -2) if value.ndim > 2 else value


def flatten(value: Array, order: str = "column") -> Array:
    if order == "column":
        value = value.transpose(0, *range(value.ndim - 1, 0, -1))
    return value.reshape(len(value), value[0].size)


def to_matrix(value: Array, rows: Array | None = None, columns: Array | None = None) -> Array:
    if rows is None or columns is None:
        return value if require_axes(value, 1, 2).ndim == 3 else value[..., None]
    return transpose(flatten(value).reshape(len(value), *sizes(columns, rows)))


def repeat(value: Array, *counts: Array) -> Array:
    shape = sizes(*counts)
    check_size(shape + value.shape[1:])
    spread = value.reshape(len(value), *(1,) * len(shape), *value.shape[1:])
    return np.broadcast_to(spread, (len(value), *shape, *value.shape[1:]))


def rep_matrix(value: Array, count: Array, columns: Array | None = None) -> Array:
    if columns is not None:
        return repeat(require_axes(value, 0), count, columns)
    return transpose(repeat(require_axes(value, 1), count))


def append_row(top: Array, bottom: Array) -> Array:
    axes = max(top.ndim, bottom.ndim, 2)
    return np.concatenate(same_batch(*(part if part.ndim == axes else part[:, None] for part in (top, bottom))), axis=1)


def append_col(left: Array, right: Array) -> Array:
    if min(left.ndim, right.ndim) == 1:
        return append_row(left, right)
    return np.concatenate(same_batch(to_matrix(left), to_matrix(right)), axis=2)


def linspaced(count: Array, low: Array, high: Array) -> Array:
    (length,) = sizes(count)
    # Stan gives the upper end when asked for one point.
    return np.linspace(high if length == 1 else low, high, length, axis=1)


def linspaced_integers(count: Array, low: Array, high: Array) -> Array:
    (length,), first, last = sizes(count), single_integer(low, "the start"), single_integer(high, "the end")
    if length < 2:
        return np.full((1, length), last)
    if last - first + 1 >= length:
        return first + np.arange(length)[None] * ((last - first) // (length - 1))
    return first + np.arange(length)[None] // -(-length // (last - first + 1))


def diag_matrix(vector: Array) -> Array:
    length = require_axes(vector, 1).shape[1]
    check_size((length, length))
    return vector[..., None] * np.eye(length)


def add_diag(matrix: Array, addition: Array) -> Array:
    diagonal = require_axes(addition, 0, 1).reshape(len(addition), 1, -1)
    return require_axes(matrix, 2) + diagonal * np.eye(*matrix.shape[1:])


def distances(points: Array, others: Array) -> Array:
    """Euclidean distances between numbers, or between the rows of matrices."""
    points, others = to_matrix(points), to_matrix(others)
    check_size((points.shape[1], *others.shape[1:]))
    return np.sqrt(((points[:, :, None] - others[:, None]) ** 2).sum(axis=-1))
