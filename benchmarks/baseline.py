"""SBC as a user writes it without sbc: `python -m benchmarks.baseline CASE PROGRAM N_SIMS`.

Two processes call cmdstanpy on a stock build, one chain of 1000 + 1000, and rank every tenth draw. It computes no
log-likelihood, no diagnostics, no test and no report. PROGRAM is an executable, or a Stan file to compile first.
"""

import logging
import multiprocessing
import sys
from typing import Any

import numpy as np
from cmdstanpy import CmdStanModel

from benchmarks.cases import autoregression as autoregression_simulator
from benchmarks.cases import ode as ode_simulator

Simulation = tuple[dict[str, Any], dict[str, Any]]


def schools(rng: np.random.Generator) -> Simulation:
    sigma = np.array([15, 10, 16, 11, 9, 11, 10, 18])
    truth = {"mu": rng.normal(0, 5), "tau": abs(rng.normal(0, 5)), "z": rng.normal(size=8)}
    truth["theta"] = truth["mu"] + truth["tau"] * truth["z"]
    return truth, {"J": 8, "sigma": sigma, "y": rng.normal(truth["theta"], sigma)}


def regression(rng: np.random.Generator) -> Simulation:
    x = rng.normal(size=(100, 5))
    truth = {"alpha": rng.normal(), "beta": rng.normal(size=5), "sigma": rng.lognormal(0, 0.5)}
    return truth, {"N": 100, "K": 5, "X": x, "y": rng.normal(truth["alpha"] + x @ truth["beta"], truth["sigma"])}


def glmm(rng: np.random.Generator) -> Simulation:
    x, group = rng.normal(size=(1000, 5)), rng.integers(1, 51, 1000)
    truth = {"a": rng.normal(), "b": rng.normal(0, 0.5, 5), "tau": abs(rng.normal()), "z": rng.normal(size=50)}
    y = rng.logistic(size=1000) < truth["a"] + x @ truth["b"] + truth["tau"] * truth["z"][group - 1]
    return truth, {"N": 1000, "G": 50, "K": 5, "X": x, "group": group, "y": y}


def ode(rng: np.random.Generator) -> Simulation:
    data = {"N": 10, "times": np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12])}
    truth = ode_simulator.prior(rng, data)
    return truth, data | ode_simulator.likelihood(rng, truth, data)


def gp(rng: np.random.Generator) -> Simulation:
    x = rng.uniform(0, 10, 40)
    truth = {"amplitude": abs(rng.normal()), "length_scale": 5 / rng.gamma(5), "sigma": rng.lognormal(-1, 0.5)}
    signal = truth["amplitude"] ** 2 * np.exp(-0.5 * ((x[:, None] - x) / truth["length_scale"]) ** 2)
    y = np.linalg.cholesky(signal + truth["sigma"] ** 2 * np.eye(40)) @ rng.normal(size=40)
    return truth, {"N": 40, "x": x, "y": y}


def wide(rng: np.random.Generator) -> Simulation:
    truth = {"mu": rng.normal(0.5, 0.5), "tau": abs(rng.normal(0, 0.5)), "z": rng.normal(size=998)}
    return truth, {"J": 998, "y": rng.poisson(np.exp(truth["mu"] + truth["tau"] * truth["z"]))}


def varying(rng: np.random.Generator) -> Simulation:
    x, group = rng.normal(size=300), rng.integers(1, 31, 300)
    truth = {"mu": rng.normal(), "slope": rng.normal(), "z": rng.normal(size=30)}
    truth |= {"tau": abs(rng.normal(0, 0.5)), "sigma": rng.lognormal(0, 0.3)}
    y = rng.normal(truth["mu"] + truth["tau"] * truth["z"][group - 1] + truth["slope"] * x, truth["sigma"])
    return truth, {"N": 300, "J": 30, "group": group, "x": x, "y": y}


def irt(rng: np.random.Generator) -> Simulation:
    truth = {"ability": rng.normal(size=40), "difficulty": rng.normal(size=12)}
    truth["discrimination"] = rng.lognormal(0, 0.3, 12)
    odds = truth["discrimination"] * (truth["ability"][:, None] - truth["difficulty"])
    return truth, {"P": 40, "I": 12, "correct": rng.logistic(size=odds.shape) < odds}


def autoregression(rng: np.random.Generator) -> Simulation:
    data = {"K": 3, "T": 200}
    truth = autoregression_simulator.prior(rng, data)
    return truth, data | autoregression_simulator.likelihood(rng, truth, data)


def ranks(sim: int) -> dict[str, Any]:
    truth, data = SIMULATE(np.random.default_rng(sim))
    fit = MODEL.sample(data, chains=1, iter_warmup=1000, iter_sampling=1000, seed=sim, show_progress=False)
    return {name: (fit.stan_variable(name)[::10] < value).sum(axis=0) for name, value in truth.items()}


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    cases = schools, regression, glmm, ode, gp, wide, varying, irt, autoregression
    SIMULATE = {case.__name__: case for case in cases}[sys.argv[1]]
    MODEL = CmdStanModel(sys.argv[2]) if sys.argv[2].endswith(".stan") else CmdStanModel(exe_file=sys.argv[2])
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(len(pool.map(ranks, range(int(sys.argv[3])), chunksize=1)))
