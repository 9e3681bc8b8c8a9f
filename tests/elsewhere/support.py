"""Datasets of a normal mean and their exact posteriors, written as a program other than sbc would."""

import json

import numpy as np
import pandas as pd

MODEL = """
data { int N; vector[N] y; }
parameters { real mu; }
model { mu ~ normal(0, 1); y ~ normal(mu, 1); }
"""
FROM_FILES = 'alpha: 0.001\nsimulator: {files: "sims/*.json"}\n'
FITS = 'fit: {files: "fits/{sim}/*.csv"}\n'
N = 10


def dataset(sim):
    rng = np.random.default_rng([1, sim])
    mu = rng.normal()
    return {"mu": mu, "N": N, "y": rng.normal(mu, 1, N).tolist()}


def write_datasets(project, count, name=lambda sim: f"sim_{sim}"):
    for sim in range(1, count + 1):
        project.write(f"sims/{name(sim)}.json", json.dumps(dataset(sim)))


def draws_for(y, seed, width=1.0, count=400):
    return np.random.default_rng([2, seed]).normal(sum(y) / (len(y) + 1), width / np.sqrt(len(y) + 1), count)


def write_fit(project, number, columns, **options):
    return project.write(f"fits/{number}/draws.csv", pd.DataFrame(columns).to_csv(index=False, **options))


def write_fits(project, sims, number=lambda sim: sim, **options):
    for sim in sims:
        write_fit(project, number(sim), {"mu": draws_for(dataset(sim)["y"], sim, **options)})


def write_fits_of_simulated(project, folder="sims", fits="", **options):
    """For what `sbc simulate` has written."""
    for path in (project.folder / folder).glob("data_*.json"):
        sim, data = int(path.stem.removeprefix("data_")), json.loads(path.read_text())
        write_fit(project, f"{fits}{sim}", {"mu": draws_for(data["y"], sim, **options)})
