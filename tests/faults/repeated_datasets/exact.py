import numpy as np

import sbccli


def fit(rng, data):
    y = np.asarray(data["y"])
    n = len(y)
    return {"mu": sbccli.Normal(y.sum() / (n + 1), (n + 1) ** -0.5)}
