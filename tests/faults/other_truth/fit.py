import time

import numpy as np


def fit(rng, data):  # the exact posterior
    p = 1 + data["N"]
    time.sleep(data.get("pause", 0))
    return {n: rng.normal(np.sum(data["y_" + n]) / p, p**-0.5, 100) for n in "abc"}
