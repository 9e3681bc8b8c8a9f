import numpy as np


def fit(rng, data):
    p, k = 1 + data["N"], 1
    if abs(np.mean(data["y"])) > 0.6:  # the first dataset may not take this branch
        import helper

        k = helper.K
    return {"mu": rng.normal(np.sum(data["y"]) / p, k * p**-0.5, 100)}
