"""Weekly spend on eight channels, as the design matrix of a linear media mix model.

The generator is a reconstruction: its constants and its random state were tuned to the table in Reda (2026), who does
not give his own.
"""

import numpy as np

SHARES = np.array([0.32, 0.18, 0.14, 0.11, 0.09, 0.07, 0.06, 0.03])
WEEKS_BEFORE, MOST_WEEKS = 26, 208
CONTROLS = ["intercept", "trend", "sin_1", "cos_1", "sin_2", "cos_2"]


def _carried_over(inflow: np.ndarray, rate: float) -> np.ndarray:
    stock = inflow.copy()
    for week in range(1, len(stock)):
        stock[week] += rate * stock[week - 1]
    return stock


def design(data: dict) -> dict:
    weeks = data["weeks"]
    shocks = np.random.RandomState(data["state"]).standard_normal((WEEKS_BEFORE + max(weeks, MOST_WEEKS), 10))
    angle = 2 * np.pi * (np.arange(len(shocks)) - WEEKS_BEFORE) / 52
    demand = np.sin(angle) + _carried_over(0.4 * shocks[:, 0], 0.8)
    flights = shocks[:, 2:] + 0.4 * shocks[:, 1:2]
    spend = np.exp(0.44 * data["chase"] * demand[:, None] + 0.2 * data["flight"] * flights)

    observed = slice(WEEKS_BEFORE, WEEKS_BEFORE + weeks)
    adstock, angle = _carried_over(0.7 * spend, 0.3)[observed], angle[observed]
    saturated = adstock / (adstock + adstock.mean(axis=0))
    media = 100 * data["media_share"] * SHARES * saturated / saturated.mean(axis=0)

    trend = np.linspace(-0.5, 0.5, weeks)
    controls = [np.ones(weeks), trend, *(wave(cycles * angle) for cycles in (1, 2) for wave in (np.sin, np.cos))]
    signal = 1.5 * media.sum(axis=1) + 5 * (trend + np.sin(angle))
    return {
        "matrix": np.column_stack([media, *controls]),
        "names": [f"roi[{channel + 1}]" for channel in range(len(SHARES))] + CONTROLS,
        "noise_sd": signal.std() * np.sqrt(1 / data["r_squared"] - 1),
        "prior_mean": [1.5] * len(SHARES) + [0] * len(CONTROLS),
        "prior_sd": [1] * len(SHARES) + [np.inf] * len(CONTROLS),
    }
