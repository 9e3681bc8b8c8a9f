"""`--budget`: how many simulations fit into a given time. Only unranked fits are timed, so no rank bears on that."""

import itertools
import math
import time
from bisect import bisect_right

import numpy as np

from sbccli.errors import InputError, duration
from sbccli.experiment.schema import MAX_SIMULATIONS
from sbccli.runner.expected_time import work_of
from sbccli.runner.loop import Loop, timing_key
from sbccli.runner.simulation import Purpose, Task
from sbccli.stan.cmdstan.toolchain import Say
from sbccli.store.fingerprints import fingerprint

MIN_SIMULATIONS = 10
SHARE_FOR_TIMING, MAX_TIMED = 0.03, 200
# The rest is for the timing itself, the base fits and the report.
SHARE_FOR_FITS = 0.9


def simulations_within(seconds: float, loop: Loop, say: Say) -> int:
    """The same command gives the same number again, so that it resumes its run."""
    key = f"budget {fingerprint([job.fingerprint for job in loop.jobs], seconds)}"
    if not (count := loop.store.note(key)):
        say("Timing some unranked fits, to choose the number of simulations")
        costs = _costs(loop, SHARE_FOR_TIMING * seconds)
        allowed = SHARE_FOR_FITS * seconds * max(1, loop.executor.size)
        count = bisect_right(range(1, MAX_SIMULATIONS + 1), allowed, key=lambda count: work_of(loop.jobs, costs, count))
        if count < MIN_SIMULATIONS:
            needed = seconds * work_of(loop.jobs, costs, MIN_SIMULATIONS) / allowed
            raise InputError(
                f"--budget: {duration(seconds)} is too short for the {MIN_SIMULATIONS} simulations of a verdict",
                f"allow {duration(needed)} or more, or make the fits cheaper, as with `--set fit.effort=auto`",
            )
        for job, cost in zip(loop.jobs, costs, strict=True):
            loop.store.set_note(timing_key(job), cost)
        loop.store.set_note(key, count)
    count = min(count, *(job.source.size for job in loop.jobs))
    say(f"{duration(seconds)} allows {count:,} simulations")
    return int(count)


def _costs(loop: Loop, seconds: float) -> list[float]:
    """The mean seconds of a simulation of each job."""
    jobs, deadline = range(len(loop.jobs)), time.monotonic() + seconds
    loop.tune(list(jobs), [loop.store.finished(job.fingerprint) for job in loop.jobs])
    least = max(2, math.ceil(loop.executor.size / len(jobs)))
    sims = itertools.takewhile(
        lambda sim: sim <= least or time.monotonic() < deadline, range(1, max(least, MAX_TIMED) + 1)
    )
    times: list[list[float]] = [[] for _ in jobs]
    for task, outcome in loop.outcomes(Task(job, sim, Purpose.TIMING) for sim in sims for job in jobs):
        times[task.job].append(outcome.seconds)
    return [float(np.mean(own)) for own in times]
