"""The processor time that it takes to find a bug, from one large pool of simulations in this process."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

from sbccli.experiment.load import load_experiment
from sbccli.plan.planner import Plan, prepare
from sbccli.runner.simulation import Purpose, Simulate, Task
from sbccli.scoring.results import FIELDS, collect
from sbccli.stats import band
from sbccli.stats.uniformity import GATING_TESTS
from sbccli.store.codec import decode
from sbccli.store.database import open_store
from sbccli.values import Array

ALPHA, POWER, RUNS = 0.05, 0.8, 200
SIZES = np.unique(np.round(5 * 2 ** (np.arange(37) / 4)).astype(int))


class Cost(NamedTuple):
    simulations: float
    """For 80% power; infinite if the largest size falls short."""
    seconds_each: float
    seconds_of_pilots: float

    @property
    def seconds(self) -> float:
        return self.simulations * self.seconds_each


def plan_of(path: Path, settings: Sequence[str]) -> Plan:
    return prepare(load_experiment(path, settings), lambda _: None, {})


def cost_of(plan: Plan, pool: int) -> Cost:
    """A simulation's time covers drawing the dataset, fitting it, and `joint_log_lik`."""
    (job,), ((scenario, arm),) = plan.jobs, plan.record.arms()
    # The first one parses the programs.
    Simulate((job,))(Task(0, 1, Purpose.PILOT))
    start = time.process_time()
    pilots = [Simulate((job,))(Task(0, sim + 1, Purpose.PILOT)) for sim in range(job.fitter.pilot_count)]
    job = replace(job, tuning=job.fitter.tune([decode(pilot.posterior) for pilot in pilots if pilot.posterior]))
    tuned = time.process_time()
    outcomes = [Simulate((job,))(Task(0, sim + 1)) for sim in range(pool)]
    seconds = time.process_time() - tuned
    with open_store(Path(":memory:")) as store:
        for sim, outcome in enumerate(outcomes, 1):
            store.add(job.datasets_fingerprint, job.fingerprint, sim, outcome)
        numbers = collect(store, replace(plan.record, n_sims=pool), scenario, arm).numbers
    pits, tied = numbers[FIELDS.index("pit")], numbers[FIELDS.index("is_tied")]
    ranked = ~np.isnan(pits).any(axis=1)
    return Cost(simulations_for_power(pits[ranked][:, ~tied[ranked].all(axis=0)]), seconds / pool, tuned - start)


def simulations_for_power(pits: Array) -> float:
    """`pits` has a row for each simulation. Runs are drawn from them with replacement."""
    rng, last = np.random.default_rng(1), (0.0, 0.0)
    for n in SIZES.tolist():
        power = np.mean([_fails(pits[rng.integers(len(pits), size=n)]) for _ in range(RUNS)])
        if power >= POWER:
            return last[0] + (n - last[0]) * (POWER - last[1]) / (power - last[1])
        last = n, power
    return np.inf


def _fails(pits: Array) -> bool:
    """The verdict's three tests, at the strictest step of Holm's method."""
    (n, count), scores = pits.shape, special.ndtri(pits)
    limit, squares = ALPHA / (GATING_TESTS * count), n * scores.var(axis=0)
    tails = special.ndtr(-np.sqrt(n) * abs(scores.mean(axis=0))), special.chdtr(n - 1, squares)
    if 2 * min(tails[0].min(), tails[1].min(), 1 - tails[1].max()) < limit:
        return True
    lower, upper = _band(n, 1 - limit)
    ordered = np.sort(pits, axis=0).T
    return bool(((ordered < lower) | (ordered > upper)).any())


@cache
def _band(n: int, level: float) -> tuple[Array, Array]:
    return band.bounds(n, band.local_level(n, level))
