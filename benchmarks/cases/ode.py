"""The simulator of ode.stan."""

from typing import Any

import numpy as np

STEP = 0.125


def prior(rng: np.random.Generator, data: dict[str, Any]) -> dict[str, Any]:
    names = ("absorption", "capacity", "half_saturation", "sigma")
    return dict(zip(names, rng.lognormal([0, 0.5, 1, -1], 0.3), strict=True))


def amounts(params: dict[str, Any], times: np.ndarray) -> np.ndarray:
    """The gut empties in closed form, which leaves one equation for the classical Runge-Kutta method."""
    absorption, capacity, half_saturation = (
        float(params[name]) for name in ("absorption", "capacity", "half_saturation")
    )

    def slope(t: float, amount: float) -> float:
        return 10 * absorption * np.e ** (-absorption * t) - capacity * amount / (half_saturation + amount)

    path = [0.0]
    for step in range(round(times[-1] / STEP)):
        t, amount = step * STEP, path[-1]
        k1 = slope(t, amount)
        k2 = slope(t + STEP / 2, amount + STEP / 2 * k1)
        k3 = slope(t + STEP / 2, amount + STEP / 2 * k2)
        path.append(amount + STEP / 6 * (k1 + 2 * k2 + 2 * k3 + slope(t + STEP, amount + STEP * k3)))
    return np.array(path)[np.round(times / STEP).astype(int)]


def likelihood(rng: np.random.Generator, params: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    return {"y": rng.normal(amounts(params, data["times"]), params["sigma"])}


def log_lik(params: dict[str, Any], data: dict[str, Any]) -> float:
    residuals = (data["y"] - amounts(params, data["times"])) / params["sigma"]
    return -0.5 * residuals @ residuals - data["N"] * np.log(params["sigma"])
