"""Posteriors for mu ~ normal(0, 1) and y ~ normal(mu, 1): the exact one, and two with planted faults."""

import numpy as np

from sbccli import Normal


def fit(rng: np.random.Generator, data: dict, draws: int) -> dict:
    """One call gives all three arms."""
    precision = 1 + data["N"]
    mean, sd = np.sum(data["y"]) / precision, precision**-0.5
    displaced = mean + rng.normal(0, sd / 2)
    return {
        "exact": {"mu": Normal(mean, sd)},
        "half_width": {"mu": Normal(mean, sd / 2)},
        "wandering": {"mu": rng.normal(displaced, sd / 2, draws)},
    }
