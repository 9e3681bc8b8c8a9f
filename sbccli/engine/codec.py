"""Values as bytes: a JSON outline followed by the raw arrays. Unlike a pickle, reading it runs no code."""

import hashlib
import json
import math
from typing import Any

import numpy as np

_LENGTH_BYTES = 8


def encode(content: Any) -> bytes:
    buffers: list[bytes] = []

    def outline(item: Any) -> Any:
        if isinstance(item, dict):
            return {"dict": {key: outline(value) for key, value in item.items()}}
        if isinstance(item, tuple):
            return {"tuple": [outline(part) for part in item]}
        if isinstance(item, list):
            return [outline(part) for part in item]
        if not isinstance(item, np.ndarray | np.generic):
            return item
        if item.dtype == object:
            return {"objects": [item.shape, [outline(part) for part in item.flat]]}
        buffers.append(item.tobytes())
        return {"array": [item.dtype.str, item.shape]}

    head = json.dumps(outline(content), separators=(",", ":")).encode()
    return b"".join([len(head).to_bytes(_LENGTH_BYTES), head, *buffers])


def decode(blob: bytes) -> Any:
    offset = _LENGTH_BYTES + int.from_bytes(blob[:_LENGTH_BYTES])

    def build(item: Any) -> Any:
        nonlocal offset
        if isinstance(item, list):
            return [build(part) for part in item]
        if not isinstance(item, dict):
            return item
        ((kind, body),) = item.items()
        if kind == "dict":
            return {key: build(value) for key, value in body.items()}
        if kind == "tuple":
            return tuple(build(body))
        if kind == "objects":
            return np.fromiter(build(body[1]), dtype=object).reshape(body[0])
        array = np.frombuffer(blob, body[0], math.prod(body[1]), offset).reshape(body[1])
        offset += array.nbytes
        return array

    return build(json.loads(blob[_LENGTH_BYTES:offset]))


def fingerprint(*content: Any) -> str:
    return hashlib.sha256(encode(content)).hexdigest()[:32]
