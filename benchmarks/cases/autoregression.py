"""The simulator of autoregression.stan. A series starts with K zeros."""

from typing import Any

import numpy as np

Values = dict[str, Any]


def prior(rng: np.random.Generator, data: Values) -> Values:
    return {"level": rng.normal(), "phi": rng.normal(0, 0.12, data["K"]), "sigma": rng.lognormal(0, 0.3)}


def likelihood(rng: np.random.Generator, params: Values, data: Values) -> Values:
    y, lags = np.zeros(data["T"]), data["K"]
    shocks = rng.normal(params["level"], params["sigma"], len(y))
    for t in range(lags, len(y)):
        y[t] = shocks[t] + params["phi"] @ y[t - lags : t][::-1]
    return {"y": y}


def log_lik(params: Values, data: Values) -> float:
    y, lags = data["y"], data["K"]
    expected = params["level"] + np.convolve(y, params["phi"], "valid")[:-1]
    return float(np.sum(-0.5 * ((y[lags:] - expected) / params["sigma"]) ** 2 - np.log(params["sigma"])))
