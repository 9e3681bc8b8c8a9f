"""Values as bytes: a JSON outline followed by the raw arrays. Unlike a pickle, reading it runs no code."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sbccli.values import Array

_LENGTH_BYTES = 8


def encode(content: Any) -> bytes:
    buffers: list[bytes] = []
    head = json.dumps(_outline(content, buffers), separators=(",", ":")).encode()
    return b"".join([len(head).to_bytes(_LENGTH_BYTES), head, *buffers])


def _outline(item: Any, buffers: list[bytes]) -> Any:
    if isinstance(item, dict):
        return {"dict": {key: _outline(value, buffers) for key, value in item.items()}}
    if isinstance(item, tuple):
        return {"tuple": _outline(list(item), buffers)}
    if isinstance(item, list):
        return [_outline(part, buffers) for part in item]
    if not isinstance(item, np.ndarray | np.generic):
        return item
    if item.dtype == object:
        return {"objects": [item.shape, _outline(list(item.flat), buffers)]}
    buffers.append(item.tobytes())
    return {"array": [item.dtype.str, item.shape]}


def outline_of(blob: bytes) -> bytes:
    """Blobs with the same outline differ only in the numbers of their arrays."""
    return blob[: _LENGTH_BYTES + int.from_bytes(blob[:_LENGTH_BYTES])]


def decode(blob: bytes) -> Any:
    return _decoded([blob], lambda arrays: arrays[0, ...])


def decode_alike(blobs: Sequence[bytes]) -> Any:
    """Blobs of one outline as one value, in which each array has the blob as a first axis."""
    return _decoded(blobs, lambda arrays: arrays)


def _decoded(blobs: Sequence[bytes], finish: Callable[[Array], Array]) -> Any:
    outline = outline_of(blobs[0])
    table, start = np.frombuffer(b"".join(blobs), np.uint8).reshape(len(blobs), -1), len(outline)

    def next_array(dtype: str, shape: list[int]) -> Array:
        nonlocal start
        size = np.dtype(dtype).itemsize * math.prod(shape)
        start += size
        return finish(np.frombuffer(table[:, start - size : start].tobytes(), dtype).reshape(len(blobs), *shape))

    return _build(json.loads(outline[_LENGTH_BYTES:]), next_array)


def _build(item: Any, next_array: Callable[[str, list[int]], Array]) -> Any:
    if isinstance(item, list):
        return [_build(part, next_array) for part in item]
    if not isinstance(item, dict):
        return item
    ((kind, body),) = item.items()
    if kind == "dict":
        return {key: _build(value, next_array) for key, value in body.items()}
    if kind == "tuple":
        return tuple(_build(body, next_array))
    if kind == "objects":
        return np.fromiter(_build(body[1], next_array), dtype=object).reshape(body[0])
    return next_array(*body)
