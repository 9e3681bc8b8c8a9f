"""The simulator of shapes.stan."""

import numpy as np


def prior(rng, data):
    means = 10 * np.arange(1, 4)[:, None] + 3 * np.arange(1, 4)
    # A Wishart matrix with 2 eta + K - 1 degrees of freedom has LKJ(eta) correlations.
    rows = rng.normal(size=(3, 8))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    contrast = rng.normal(size=4)
    contrast -= contrast.mean()
    return {
        "single": rng.normal(data["settings"][0], data["settings"][1][1], 1),
        "unbounded": rng.normal(),
        "huge": rng.normal(1e9),
        "shares": rng.dirichlet([2, 6, 20]),
        "contrast": contrast,
        "total": contrast.sum(),
        "grid": rng.normal(means[:2, :3]),
        "rows_of": list(rng.normal(means[:3, :2])),
        "pair": (rng.normal(-5), rng.normal([5, 10])),
        "pairs": [[(rng.normal(mean), rng.normal(-mean)) for mean in row] for row in means[:2, :2]],
        "root": complex(rng.normal(3), rng.normal(-3)),
        "roots": rng.normal(means[:2, :2]) + 1j * rng.normal(-means[:2, :2]),
        "L": np.linalg.cholesky(rows @ rows.T),
        "Omega": rows @ rows.T,
    }


def likelihood(rng, params, data):
    return {"y": rng.normal(params["single"][0] + params["unbounded"])}


def log_lik(params, data):
    assert isinstance(params["pairs"][1, 0], tuple)
    return -0.5 * (data["y"] - params["single"][0] - params["unbounded"]) ** 2
