import numpy as np


def exact(rng, data):
    p = 1 + data["N"]
    return {"mu": rng.normal(np.sum(data["y"]) / p, p**-0.5, 100)}


def on_data(rng, data):
    if data["y"][0] > 1.95:
        raise ValueError("wild data")
    return exact(rng, data)
