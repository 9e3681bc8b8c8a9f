import numpy as np


def fit(rng, data):  # exact, but in 8% of fits it lands in the mirror mode: sigma has the wrong sign
    p = 1 + data["N"]
    draws = np.exp(rng.normal(np.sum(data["y"]) / p, p**-0.5, 100))
    return {"sigma": draws * (-1 if rng.random() < 0.08 else 1)}
