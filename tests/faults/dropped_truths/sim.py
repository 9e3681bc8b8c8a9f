def prior(rng, data):
    return {"mu": rng.normal(0, 1)}


def likelihood(rng, params, data):
    if params["mu"] > data["limit"]:
        raise RuntimeError("ODE solver gave up")
    return {"y": rng.normal(params["mu"], 1, data["N"])}
