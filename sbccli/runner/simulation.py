"""One turn of the loop: draw a truth, simulate data, fit, record. This is the code that workers run."""

import time
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sbccli.errors import InputError, SimulationError, listing
from sbccli.experiment.file_reads import UserCode
from sbccli.experiment.imports import require_unchanged
from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.fitters.base import WHOLE, Diagnostics, Fit, Fitter, Request, Status, joint_draws
from sbccli.runner.datasets import Dataset, Source
from sbccli.runner.joint_log_lik import LogLikSource
from sbccli.runner.seeds import small_seed
from sbccli.stan.program import Program
from sbccli.stats.predictives import Predictive
from sbccli.stats.thinning import ess_margin
from sbccli.store.codec import decode, encode
from sbccli.store.outcome import Outcome
from sbccli.values import Array, Values, leaves, leaves_of_draws, shapes_of
from sbccli.workers.base import seconds_allowed


class Purpose(StrEnum):
    FIT = "fit"
    PILOT = "pilot"
    TIMING = "timing"
    FOUR_CHAIN_REFIT = "second opinion"
    """These values enter the seeds, and so cannot change."""


_UNRANKED = (Purpose.PILOT, Purpose.TIMING)


class Task(NamedTuple):
    job: int
    sim: int
    purpose: Purpose = Purpose.FIT
    stored_dataset: bytes | None = None
    truth: bytes | None = None
    """In posterior mode."""


@dataclass(frozen=True)
class StoredPosterior:
    """What is kept of one posterior."""

    names: frozenset[str]
    log_lik: LogLikSource | None

    @property
    def wanted(self) -> frozenset[str]:
        return self.names | (self.log_lik.reads if self.log_lik else frozenset())


@dataclass(frozen=True)
class Job:
    """One way to fit one scenario's datasets: an arm, or the several arms that one Python fitter returns."""

    source: Source
    arm: str
    fitter: Fitter
    timeout: float
    draws: int
    data: Values
    """The arm's fixed data."""
    inputs: tuple[str, ...]
    simulated: frozenset[str]
    """The simulator's names that matter to the fit or its scores."""
    stored: dict[str, StoredPosterior]
    """By the keys of the fit's posteriors."""
    datasets_fingerprint: str
    fingerprint: str
    datasets_code: UserCode
    fits_code: UserCode = field(default_factory=UserCode)
    continuous: frozenset[str] = frozenset()
    """Truths that the fit takes for real numbers from a prior, so that no two simulations should share them."""
    tuning: Values = field(default_factory=dict)
    expected_seconds: float | None = None
    """Of one fit, if the checks have made one like it."""
    program: Program | None = None
    """The one that fits the datasets, here or elsewhere."""

    @cached_property
    def wanted(self) -> frozenset[str]:
        return frozenset().union(*(stored.wanted for stored in self.stored.values()))

    @property
    def code(self) -> dict[str, UserCode]:
        """By the fingerprint of what it makes."""
        return {self.datasets_fingerprint: self.datasets_code, self.fingerprint: self.fits_code}

    def seed(self, sim: int, purpose: Purpose = Purpose.FIT) -> int:
        return fit_seed(self.source, self.arm, sim, purpose)

    def request(self, dataset: Dataset, sim: int, purpose: Purpose = Purpose.FIT) -> Request:
        known = self.data | dataset.values
        data = {name: known[name] for name in self.inputs if name in known}
        truth = dataset.values if self.fitter.starts_at_truth else {}
        shapes = {name: shape for name, shape in shapes_of(dataset.values).items() if name in self.wanted}
        seed = self.seed(sim, purpose)
        return Request(data, seed, self.wanted, ess_margin(sim), self.tuning, truth=truth, sim=sim, shapes=shapes)


def fit_seed(source: Source, arm: str, sim: int, purpose: Purpose = Purpose.FIT) -> int:
    return small_seed(source.seed, purpose, source.scenario, arm, sim)


@dataclass(frozen=True)
class Simulate:
    jobs: tuple[Job, ...]

    def __call__(self, task: Task) -> Outcome:
        job = self.jobs[task.job]
        require_unchanged(job.datasets_code.fingerprinted + job.fits_code.fingerprinted)
        start = time.perf_counter()
        outcome = self.outcome(job, task)
        if task.purpose in _UNRANKED:
            outcome = replace(outcome, seconds=time.perf_counter() - start)
        files_read = {key: reads for key, code in job.code.items() if (reads := code.reads(since_last_for=key))}
        return replace(outcome, files_read=files_read) if files_read else outcome

    def seconds_for(self, task: Task) -> float:
        return seconds_allowed(self.jobs[task.job].timeout)

    def outcome(self, job: Job, task: Task) -> Outcome:
        try:
            dataset = dataset_for(job, task)
        except SimulationError as error:
            message = f"the simulator failed: {error}"
            failed = Diagnostics(Status.FAILED, message, retry_on_resume=error.is_transient, simulator_failed=True)
            return Outcome(failed, seed=job.seed(task.sim))
        if missing := sorted(job.simulated - dataset.values.keys()):
            raise InputError(
                f"the simulator defines {listing(missing)} in some simulations but not in others",
                "return the same names every time",
            )
        request = job.request(dataset, task.sim, task.purpose)
        if task.purpose is Purpose.PILOT:
            return Outcome(Diagnostics(Status.OK), posterior=encode(job.fitter.pilot(request)))
        if task.purpose is Purpose.FOUR_CHAIN_REFIT:
            refitter = job.fitter.with_several_chains()
            return Outcome(refitter.fit(request).diagnostics if refitter else Diagnostics(Status.FAILED))
        start = time.perf_counter()
        fit = job.fitter.fit(request)
        seconds = time.perf_counter() - start
        diagnostics, posterior = (
            encoded_posterior(job, fit, dataset, request) if fit.posteriors else (fit.diagnostics, None)
        )
        encoded = None if task.stored_dataset else encode(dataset.values)
        return Outcome(diagnostics, seconds, request.seed, encoded, dataset.attempts, posterior)


def dataset_for(job: Job, task: Task) -> Dataset:
    """Raises SimulationError."""
    if task.stored_dataset:
        return Dataset(decode(task.stored_dataset))
    truth = decode(task.truth) if task.truth else None
    return job.source.draw(task.sim, "pilot" if task.purpose in _UNRANKED else "dataset", truth)


def encoded_posterior(job: Job, fit: Fit, dataset: Dataset, request: Request) -> tuple[Diagnostics, bytes]:
    diagnostics, parts = fit.diagnostics, {}
    for part, stored in job.stored.items():
        posterior = fit.posteriors[part]
        kept: dict[str, Values] = {"draws": {}, "truth": {}}
        for name, value in posterior.items():
            if name in stored.names and isinstance(value, Predictive):
                kept.setdefault("predictives", {})[name] = [value.kind, *value.arguments]
            elif name in stored.names:
                kept["draws"] |= leaves_of_draws(name, value)
        if stored.log_lik and (draws := joint_draws(posterior, job.draws, request.seed)):
            try:
                totals, problem = stored.log_lik.evaluate(dataset.values, request, draws)
            except SimulationError as error:
                totals, problem = np.full(1 + job.draws, np.nan), error
            if problem and not diagnostics.rejects_truth:
                diagnostics = replace(diagnostics, message=str(problem), retry_on_resume=problem.is_transient)
            kept["truth"][JOINT_LOG_LIK], kept["draws"][JOINT_LOG_LIK] = totals[0, ...], totals[1:]
        if fit.at_truth is not None and fit.at_truth.any():
            _tie_with_truth(kept, dataset, fit.at_truth)
        parts[part] = kept
    return diagnostics, encode(parts.get(WHOLE, {"parts": parts}))


def _tie_with_truth(kept: dict[str, Values], dataset: Dataset, at_truth: Array) -> None:
    """Stan's copy of the truth differs from it by rounding, which must not decide a rank."""
    truths = {leaf: array for name, value in dataset.values.items() for leaf, array in leaves(name, value)}
    for leaf, truth in (truths | kept["truth"]).items():
        if (draws := kept["draws"].get(leaf)) is not None and draws.shape[1:] == truth.shape:
            kept["draws"][leaf] = np.where(at_truth.reshape(-1, *[1] * truth.ndim), truth, draws)
