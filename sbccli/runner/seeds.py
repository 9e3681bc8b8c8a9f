"""Random streams. Each depends on the seed and its own labels alone, never on order, workers or the size of a run."""

import hashlib
import json

import numpy as np


def _entropy(seed: int, *labels: str | int) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps([seed, *labels]).encode()).digest()[:16])


def stream(seed: int, *labels: str | int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(_entropy(seed, *labels)))


def small_seed(seed: int, *labels: str | int) -> int:
    """A seed that fits the 32-bit integers of other programs."""
    return _entropy(seed, *labels) % 2**31
