from helper import PRIOR_PRECISION


def prior(rng, data):
    return {"mu": rng.normal(0, PRIOR_PRECISION**-0.5)}


def likelihood(rng, params, data):
    if params["mu"] > 1.5:
        raise ValueError("too large")
    return {"y": rng.normal(params["mu"], 1, data["N"])}
