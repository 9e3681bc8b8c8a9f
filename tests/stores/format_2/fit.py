import numpy as np
from helper import PRIOR_PRECISION


def exact(rng, data, draws):
    precision = PRIOR_PRECISION + len(data["y"])
    return {"mu": rng.normal(np.sum(data["y"]) / precision, precision**-0.5, draws)}
