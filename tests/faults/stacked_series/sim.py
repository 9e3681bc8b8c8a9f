def likelihood(rng, params, data):
    y = [data["y"][0]]
    while len(y) < data["N"]:
        y.append(rng.normal(params["mu"] + data["lag"] * y[-1], 1))
    return {"y": y}
