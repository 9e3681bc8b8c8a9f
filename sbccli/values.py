"""Stan values in Python, and the names of their cells.

A value is a NumPy array of integers, reals or complex numbers, a tuple of values, or an object array of tuples.
A *leaf* is one plain array inside a value, named as Stan prints it: `beta`, `pair.2`, `pairs[3].1`.
A *cell* is one real number of a leaf: `beta[2]`, `pair.2[1]`, `root[real]`.
"""

import itertools
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Value = Any
type Values = dict[str, Value]


def as_value(raw: Any) -> Value:
    """Convert what Python code or a JSON file supplies. Raises ValueError for what Stan has no type for."""
    if isinstance(raw, Mapping):
        slots = {str(key): part for key, part in raw.items()}
        if not slots or set(slots) != {str(slot + 1) for slot in range(len(slots))}:
            raise ValueError('it is a mapping, which stands for a Stan tuple only if its keys are "1", "2", ...')
        raw = tuple(slots[str(slot + 1)] for slot in range(len(slots)))
    if isinstance(raw, tuple):
        return tuple(as_value(part) for part in raw)
    if isinstance(raw, np.ndarray) and raw.dtype == object:
        return as_value(raw.tolist())
    if _holds_tuples(raw):
        return _array_of_tuples([as_value(item) for item in raw])
    try:
        array = np.array(raw)
    except ValueError:
        raise ValueError("its rows differ in length") from None
    if array.dtype.kind in "OUS":
        return _from_text(array)
    if array.dtype.kind not in "biufc":
        raise ValueError(f"it has the type {array.dtype}, not a number's")
    return array.astype({"f": np.float64, "c": np.complex128}.get(array.dtype.kind, np.int64), copy=False)


def _holds_tuples(raw: Any) -> bool:
    is_array = isinstance(raw, list) or (isinstance(raw, np.ndarray) and raw.dtype == object and raw.ndim > 0)
    return is_array and len(raw) > 0 and (isinstance(raw[0], tuple | Mapping) or _holds_tuples(raw[0]))


def _array_of_tuples(items: list[Value]) -> Array:
    if len({getattr(item, "shape", None) for item in items}) > 1:
        raise ValueError("its items differ in kind or length")
    if isinstance(items[0], tuple):
        return np.fromiter(items, dtype=object, count=len(items))
    return np.stack(items)


def _from_text(array: Array) -> Array:
    # Stan's JSON spells non-finite numbers as strings.
    for item in array.ravel().tolist():
        if item is None:
            raise ValueError("it holds an empty value")
        try:
            float(item)
        except TypeError, ValueError, OverflowError:
            raise ValueError(f"it holds {str(item)[:40]!r}, which is not a number") from None
    return array.astype(np.float64)


def is_plain(value: Value) -> bool:
    return not isinstance(value, tuple) and value.dtype != object


def shapes_of(values: Values) -> dict[str, tuple[int, ...]]:
    """Of those that are plain."""
    return {name: value.shape for name, value in values.items() if is_plain(value)}


def leaves(name: str, value: Value) -> Iterator[tuple[str, Array]]:
    if isinstance(value, tuple):
        for slot, part in enumerate(value, 1):
            yield from leaves(f"{name}.{slot}", part if isinstance(part, tuple) else np.asarray(part))
    elif value.dtype != object:
        yield name, value
    else:
        for cell, item in zip(cell_names(name, value.shape), value.flat, strict=True):
            yield from leaves(cell, item)


def after_truth(truth: Value, *draws: Array) -> Array:
    """The truth as row 0 and the draws after it, so that one computation treats them all alike."""
    first = np.fromiter([truth], dtype=object) if isinstance(truth, tuple) else truth[None]
    return np.concatenate([first, *draws])


def leaves_of_draws(name: str, draws: Array) -> dict[str, Array]:
    """The leaves of a variable whose first axis is the draw."""
    if draws.dtype != object:
        return {name: draws}
    rows = [dict(leaves(name, draw)) for draw in draws]
    return {leaf: np.stack([row[leaf] for row in rows]) for leaf in rows[0]}


@lru_cache(maxsize=4096)
def cell_names(leaf: str, shape: tuple[int, ...], is_complex: bool = False) -> tuple[str, ...]:
    axes = [[str(index + 1) for index in range(length)] for length in shape]
    if is_complex:
        axes.append(["real", "imag"])
    if not axes:
        return (leaf,)
    return tuple(f"{leaf}[{','.join(index)}]" for index in itertools.product(*axes))


def cells_of(leaf: str, array: Array) -> tuple[str, ...]:
    return cell_names(leaf, array.shape, array.dtype.kind == "c")


def cell_columns(batch: Array) -> Array:
    """One row for each entry of the first axis, one column for each cell, in the order of `cell_names`."""
    if batch.dtype.kind == "c":
        batch = np.stack([batch.real, batch.imag], axis=-1)
    return batch.reshape(len(batch), -1).astype(np.float64, copy=False)


def variable_of(cell: str) -> str:
    return cell.partition("[")[0].partition(".")[0]


def has_nan(value: Value) -> bool:
    return any(np.isnan(leaf).any() for _, leaf in leaves("", value))


def same_value(first: Value, second: Value) -> bool:
    ours, theirs = dict(leaves("", first)), dict(leaves("", second))
    return ours.keys() == theirs.keys() and all(np.array_equal(ours[key], theirs[key], equal_nan=True) for key in ours)


def same_values(first: Values, second: Values) -> bool:
    return first.keys() == second.keys() and all(same_value(value, second[name]) for name, value in first.items())


def describe_shape(shape: tuple[int, ...]) -> str:
    return f"shape [{', '.join(map(str, shape))}]" if shape else "a single number"
