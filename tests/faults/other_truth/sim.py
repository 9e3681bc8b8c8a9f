NAMES = {"a", "b", "c"}  # a set of strings: its order differs between processes


def prior(rng, data):
    return {name: rng.normal(0, 1) for name in NAMES}


def likelihood(rng, params, data):
    return {"y_" + n: rng.normal(params[n], 1, data["N"]) for n in sorted(NAMES)}
