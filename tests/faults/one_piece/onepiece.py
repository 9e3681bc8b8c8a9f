def generate(rng, n):  # one generator for truth and data, as users of the R package write it
    mu = rng.normal()
    return mu, rng.normal(mu, 1, n)


def prior(rng, data):
    mu, y = generate(rng, data["N"])
    return {"mu": mu, "drawn": y}


def likelihood(rng, params, data):
    return {"y": params["drawn"]}
