"""How long a run's fits will take."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from sbccli.errors import duration
from sbccli.runner.simulation import Job
from sbccli.stan.cmdstan.toolchain import Say
from sbccli.stats.thinning import ess_margin
from sbccli.workers.base import Executor

# A pilot is the warm-up of a fit, and sampling takes about twice as long again.
FITS_PER_PILOT = 3


def work_of(jobs: Sequence[Job], costs: Sequence[float], last: int) -> float:
    """The processor seconds of the simulations up to `last`, where each of a job's first ones takes its cost."""
    # Automatic fits sample longer in later simulations.
    margin = float(np.mean([ess_margin(math.ceil(sim)) for sim in np.linspace(1, max(1, last), 50)]))
    return last * sum(
        cost * ((1 + margin) / 2 if job.fitter.is_automatic else 1) for job, cost in zip(jobs, costs, strict=True)
    )


class ExpectedTime:
    """Says it once, as soon as something is known of each job that has fits left."""

    def __init__(self, jobs: Sequence[Job], done: Mapping[int, int], n_sims: int, executor: Executor, say: Say) -> None:
        """`done` counts the stored fits of those jobs."""
        self.jobs, self.done, self.n_sims, self.executor, self.say = jobs, done, n_sims, executor, say
        self.costs: dict[int, float] = {}

    def learn(self, job: int, seconds: float | None) -> None:
        """The first figure for a job stands."""
        if seconds is None or job in self.costs or job not in self.done:
            return
        self.costs[job] = seconds
        if len(self.costs) == len(self.done):
            left = sum(
                work_of([self.jobs[at]], [cost], self.n_sims) - work_of([self.jobs[at]], [cost], self.done[at])
                for at, cost in self.costs.items()
            )
            workers = max(1, self.executor.size)
            wait = max(left / workers, *self.costs.values())
            self.say(f"Expected time: about {duration(wait)} on {workers:,} worker{'s' if workers > 1 else ''}")
