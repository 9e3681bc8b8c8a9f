"""One turn of the loop: draw a truth, simulate data, fit, record. This is the code that workers run."""

import time
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from sbccli.engine.codec import decode, encode
from sbccli.engine.datasets import Dataset, DatasetSource
from sbccli.engine.joint_log_lik import LogLikSource
from sbccli.engine.seeds import small_seed
from sbccli.errors import InputError, SimulationError, listing
from sbccli.experiment.files import SourceFile
from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.experiment.user_code import require_unchanged
from sbccli.fitters.base import Diagnostics, Fitter, Request, Status
from sbccli.stats.thinning import ess_margin
from sbccli.values import Values, leaves_of_draws

SIMULATOR_FAILED = "the simulator failed: "


class Purpose(StrEnum):
    FIT = "fit"
    PILOT = "pilot"
    SECOND_OPINION = "second opinion"


class Task(NamedTuple):
    job: int
    sim: int
    purpose: Purpose = Purpose.FIT
    stored_dataset: bytes | None = None


@dataclass(frozen=True)
class Outcome:
    diagnostics: Diagnostics
    seconds: float = 0.0
    seed: int | None = None
    dataset: bytes | None = None
    """Encoded values, unless the task brought them along."""
    attempts: int = 1
    posterior: bytes | None = None
    """Encoded `draws` by leaf, and `truth` for the quantities whose truth depends on the arm."""
    retry_on_resume: bool = False


@dataclass(frozen=True)
class Job:
    """One arm in one scenario."""

    source: DatasetSource
    arm: str
    fitter: Fitter
    timeout: float
    inputs: tuple[str, ...]
    simulated: frozenset[str]
    """The simulator's names that matter to the fit or its scores."""
    stored: frozenset[str]
    log_lik: LogLikSource | None
    modules: tuple[SourceFile, ...] = ()
    """What the user's Python imports, as it was when the fingerprints were taken."""
    tuning: Values = field(default_factory=dict)

    def seed(self, sim: int, purpose: Purpose = Purpose.FIT) -> int:
        return small_seed(self.source.seed, purpose, self.source.scenario, self.arm, sim)

    def request(self, dataset: Dataset, sim: int, purpose: Purpose = Purpose.FIT) -> Request:
        known = self.source.data.values | dataset.values
        wanted = self.stored | (self.log_lik.reads if self.log_lik else frozenset())
        data = {name: known[name] for name in self.inputs if name in known}
        return Request(data, self.seed(sim, purpose), wanted, ess_margin(sim), self.tuning)


@dataclass(frozen=True)
class Simulate:
    jobs: tuple[Job, ...]

    def __call__(self, task: Task) -> Outcome:
        job = self.jobs[task.job]
        require_unchanged(job.modules)
        try:
            if task.stored_dataset:
                dataset = Dataset(decode(task.stored_dataset))
            else:
                dataset = job.source.draw(task.sim, "pilot" if task.purpose is Purpose.PILOT else "dataset")
        except SimulationError as error:
            return Outcome(Diagnostics(Status.FAILED, f"{SIMULATOR_FAILED}{error}"), seed=job.seed(task.sim))
        if missing := sorted(job.simulated - dataset.values.keys()):
            raise InputError(
                f"the simulator defines {listing(missing)} in some simulations but not in others\n"
                "Fix: return the same names every time"
            )
        request = job.request(dataset, task.sim, task.purpose)
        if task.purpose is Purpose.PILOT:
            return Outcome(Diagnostics(Status.OK), posterior=encode(job.fitter.pilot(request)))
        if task.purpose is Purpose.SECOND_OPINION:
            return Outcome(job.fitter.second_opinion(request) or Diagnostics(Status.FAILED))
        outcome = _fit(job, dataset, request)
        return (
            outcome
            if task.stored_dataset
            else replace(outcome, dataset=encode(dataset.values), attempts=dataset.attempts)
        )


def _fit(job: Job, dataset: Dataset, request: Request) -> Outcome:
    start = time.perf_counter()
    fit = job.fitter.fit(request)
    diagnostics, seconds = fit.diagnostics, time.perf_counter() - start
    if diagnostics.status in (Status.FAILED, Status.TIMEOUT):
        return Outcome(diagnostics, seconds, request.seed, retry_on_resume=diagnostics.status is Status.TIMEOUT)
    draws: Values = {}
    for name, value in fit.draws.items():
        if name in job.stored:
            draws |= leaves_of_draws(name, value)
    truth = {}
    if job.log_lik and fit.draws:
        try:
            totals = job.log_lik.evaluate(dataset.values, request, fit.draws)
        except InputError as error:
            # The draws are kept: they count again if the user excludes this quantity.
            totals = np.full(1 + len(next(iter(fit.draws.values()))), np.nan)
            diagnostics = replace(diagnostics, message=str(error))
        truth[JOINT_LOG_LIK], draws[JOINT_LOG_LIK] = totals[0, ...], totals[1:]
    return Outcome(diagnostics, seconds, request.seed, posterior=encode({"draws": draws, "truth": truth}))
