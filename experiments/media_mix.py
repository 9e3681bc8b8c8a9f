"""A simulator for media_mix.stan, written apart from it."""

import numpy as np


def prior(rng: np.random.Generator, data: dict) -> dict:
    channels = data["C"]
    return {
        "baseline": rng.normal(100, 10),
        "trend": rng.normal(0, 10),
        "season": rng.normal(0, 5, 2),
        "roi": rng.lognormal(0, 0.5, channels),
        "decay": rng.beta(2, 4, channels),
        "half_saturation": rng.lognormal(0, 0.4, channels),
        "steepness": rng.lognormal(0.2, 0.2, channels),
        "sigma": rng.lognormal(1, 0.3),
    }


def _expected_sales(params: dict, data: dict) -> np.ndarray:
    spend, weeks = data["spend"], np.arange(data["T"])
    kernels = (1 - params["decay"]) * params["decay"] ** weeks[:, None]
    carried = np.column_stack([np.convolve(*pair)[weeks] for pair in zip(spend.T, kernels.T, strict=True)])
    dose = (carried / spend.mean(axis=0) + 1e-6) ** params["steepness"]
    response = dose / (dose + params["half_saturation"] ** params["steepness"])
    media = response / response.sum(axis=0) @ (params["roi"] * spend.sum(axis=0))
    angle = 2 * np.pi * (weeks + 1) / 52
    season = params["season"] @ [np.sin(angle), np.cos(angle)]
    return params["baseline"] + params["trend"] * (weeks / weeks[-1] - 0.5) + season + media


def likelihood(rng: np.random.Generator, params: dict, data: dict) -> dict:
    return {"sales": rng.normal(_expected_sales(params, data), params["sigma"], (data["R"], data["T"]))}


def log_lik(params: dict, data: dict) -> float:
    errors = (data["sales"] - _expected_sales(params, data)) / params["sigma"]
    return np.sum(-0.5 * errors**2 - np.log(params["sigma"]))
