"""The table that xarray writes of a posterior: a row for each draw and each combination of all its dimensions."""

import math

import numpy as np

from sbccli.errors import Location
from sbccli.fitters.files.columns import Variable
from sbccli.fitters.files.draws_file import DrawsFile
from sbccli.values import Array

_AS_WIDE = "write a row for each draw, as `arviz.dataset_to_dataframe` does"


def is_long(places: Array) -> bool:
    """`places` has each row's chain and draw."""
    return len(np.unique(places[:, 0] + 1j * places[:, 1])) < len(places)


def widened(
    draws: DrawsFile, variables: dict[str, Variable], table: Array, places: Array
) -> tuple[dict[str, Variable], Array, Array]:
    """The same three with a row for each draw."""
    where = Location(draws.file.shown)
    dimensions = _dimensions(draws, len(table))
    if dimensions is None or any(variable.columns.ndim for variable in variables.values()):
        raise where.error("several rows have the same chain and draw, or it is cut off", _AS_WIDE)
    cube = table.reshape(*dimensions.values(), -1)
    names, first = list(dimensions), [at for at, name in enumerate(dimensions) if name in ("chain", "draw")]
    count, wide = math.prod(cube.shape[at] for at in first), {}
    parts = [np.zeros((count, 0))]
    for name, variable in variables.items():
        values = cube[..., variable.columns]
        own = [at for at in range(values.ndim) if at not in first and _varies(values, at)]
        if all(names[at].startswith(f"{name}_dim_") for at in own):
            own.sort(key=names.__getitem__)
        elif len({values.shape[at] for at in own}) < len(own):
            raise where.error(f"it does not show in which order `{name}` has its dimensions", _AS_WIDE)
        values = _along(values, [*first, *own])
        start = sum(part.shape[1] for part in parts)
        parts.append(values.reshape(count, -1))
        wide[name] = Variable(start + np.arange(parts[-1].shape[1]).reshape(values.shape[2:]))
    keys = [_along(column.reshape(cube.shape[:-1]), first).ravel() for column in places.T]
    return wide, np.hstack(parts), np.column_stack(keys)


def _dimensions(draws: DrawsFile, count: int) -> dict[str, int] | None:
    """The first columns and their lengths, if the rows run through all their combinations in order."""
    rows, found = list(draws.rows(draws.draw_lines)), {}
    for column, name in enumerate(draws.columns):
        codes: dict[str, int] = {}
        labels = [codes.setdefault(row[column], len(codes)) for row in rows]
        if not name:
            continue
        found[name] = len(codes)
        step, rest = divmod(count, math.prod(found.values()))
        if rest or not np.array_equal(labels, np.arange(count) // step % len(codes)):
            return None
        if step == 1:
            return found if {"chain", "draw"} <= found.keys() else None
    return None


def _varies(values: Array, axis: int) -> bool:
    return not np.array_equal(values, np.broadcast_to(values.take([0], axis), values.shape), equal_nan=True)


def _along(values: Array, axes: list[int]) -> Array:
    """With only these axes, in this order."""
    moved = np.moveaxis(values, axes, range(len(axes)))
    return moved.reshape(*moved.shape[: len(axes)], -1)[..., 0]
