"""Values as bytes: a JSON outline followed by the raw arrays. Unlike a pickle, reading it runs no code."""

import hashlib
import io
import json
import math
from typing import Any

import numpy as np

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


def decode(blob: bytes) -> Any:
    stream = io.BytesIO(blob)
    return _build(json.loads(stream.read(int.from_bytes(stream.read(_LENGTH_BYTES)))), stream)


def _build(item: Any, stream: io.BytesIO) -> Any:
    if isinstance(item, list):
        return [_build(part, stream) for part in item]
    if not isinstance(item, dict):
        return item
    ((kind, body),) = item.items()
    if kind == "dict":
        return {key: _build(value, stream) for key, value in body.items()}
    if kind == "tuple":
        return tuple(_build(body, stream))
    if kind == "objects":
        return np.fromiter(_build(body[1], stream), dtype=object).reshape(body[0])
    dtype, shape = np.dtype(body[0]), body[1]
    return np.frombuffer(stream.read(dtype.itemsize * math.prod(shape)), dtype).reshape(shape)


def fingerprint(*content: Any) -> str:
    return hashlib.sha256(encode(content)).hexdigest()[:32]
