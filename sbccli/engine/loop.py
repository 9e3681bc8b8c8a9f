"""Handing out the simulations that the store lacks, and storing what comes back."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import asdict, replace
from typing import Protocol

from sbccli.engine.base_fits import MOST_ATTEMPTS, base_key, truth_in
from sbccli.engine.codec import decode, encode
from sbccli.engine.executor import Executor, Lost, seconds_allowed
from sbccli.engine.plan import Plan
from sbccli.engine.repeats import Repeats
from sbccli.engine.simulation import Job, Outcome, Purpose, Simulate, Task
from sbccli.engine.store import Store
from sbccli.errors import InputError
from sbccli.fitters.base import Diagnostics, Status
from sbccli.simulators.yaml_simulator import YamlSimulator
from sbccli.values import Values, same_values


class Observer(Protocol):
    def started(self, finished: int, total: int) -> None: ...

    def finished(self, job: Job, sim: int, outcome: Outcome) -> None: ...


def second_opinion_key(fits: str) -> str:
    return f"second opinions {fits}"


def _tuning_key(job: Job) -> str:
    return f"tuning {job.fingerprint}"


class Loop:
    def __init__(self, plan: Plan, store: Store, executor: Executor, should_stop: Callable[[], bool]) -> None:
        self.store, self.executor, self.should_stop = store, executor, should_stop
        self.jobs, self.n_sims = list(plan.jobs), plan.record.n_sims
        self.first_base_fits, self.simulator = plan.first_base_fits, plan.experiment.places["simulator"]
        self.blocks: dict[str, tuple[int, Outcome, Values | None]] = {}
        """The base fit last read for each source of datasets."""

    def run(self, observer: Observer) -> None:
        done = [self.store.finished(job.fingerprint) for job in self.jobs]
        counts = [sum(sim <= self.n_sims for sim in sims) for sims in done]
        observer.started(sum(counts), self.n_sims * len(self.jobs))
        unfinished = [job for job, count in enumerate(counts) if count < self.n_sims]
        repeats = self._repeats([self.jobs[job] for job in unfinished])
        self._tune(unfinished, done)
        self._fit_bases()
        on_other_data: list[Task] = []

        def keep(task: Task, outcome: Outcome) -> None:
            job = self.jobs[task.job]
            if outcome.dataset:
                stored = self.store.dataset(job.datasets_fingerprint, task.sim)
                if stored and not _is_same_dataset(stored, outcome.dataset):
                    # The simulator gave another arm's worker something else, and all arms are ranked against that.
                    on_other_data.append(task._replace(stored_dataset=stored))
                    return
                if not stored and job.datasets_fingerprint in repeats:
                    repeats[job.datasets_fingerprint].add(task.sim, decode(outcome.dataset))
            self.store.add(job.datasets_fingerprint, job.fingerprint, task.sim, outcome)
            observer.finished(job, task.sim, outcome)

        def tasks() -> Iterator[Task]:
            for sim, job in itertools.product(range(1, self.n_sims + 1), range(len(self.jobs))):
                if sim not in done[job]:
                    task = self._task(job, sim, Purpose.FIT)
                    ready = self._with_truth(task)
                    if isinstance(ready, Task):
                        yield ready
                    else:
                        keep(task, ready)

        for task, outcome in self._outcomes(tasks()):
            keep(task, outcome)
        for task, outcome in self._outcomes(on_other_data):
            keep(task, outcome)
        self.store.commit()

    def _repeats(self, jobs: list[Job]) -> dict[str, Repeats]:
        found = {job.datasets_fingerprint: Repeats(job, self.n_sims, self.simulator) for job in jobs if job.continuous}
        for datasets, repeats in found.items():
            for sim, dataset in self.store.datasets(datasets, self.n_sims):
                repeats.add(sim, decode(dataset))
        return found

    def second_opinions(self, sims: dict[str, list[int]], say: Callable[[str], None]) -> None:
        """Refit these simulations, by fingerprint, more thoroughly. Only the diagnostics are kept; no rank changes."""
        worst = {at: sims[job.fingerprint] for at, job in enumerate(self.jobs) if job.fingerprint in sims}
        keys = {job: second_opinion_key(self.jobs[job].fingerprint) for job in worst}
        known = {job: self.store.note(key) or {} for job, key in keys.items()}
        tasks = [
            self._task(job, sim, Purpose.SECOND_OPINION)
            for job in worst
            for sim in worst[job]
            if str(sim) not in known[job] or known[job][str(sim)].get("retry_on_resume")
        ]
        if tasks:
            say(f"Refitting the {len(tasks)} worst simulations with four chains, for the diagnosis")
        for task, outcome in self._outcomes(tasks):
            known[task.job][str(task.sim)] = asdict(outcome.diagnostics)
            self.store.set_note(keys[task.job], known[task.job])

    def again(self, at: int, sim: int) -> tuple[Job, Task]:
        """A finished simulation as it was handed out."""
        task = self._with_truth(self._task(at, sim, Purpose.FIT))
        if isinstance(task, Outcome):
            raise InputError(f"simulation {sim} has no dataset: {task.diagnostics.message}")
        return replace(self.jobs[at], tuning=self.store.note(_tuning_key(self.jobs[at])) or {}), task

    def _task(self, job: int, sim: int, purpose: Purpose) -> Task:
        return Task(job, sim, purpose, self.store.dataset(self.jobs[job].datasets_fingerprint, sim))

    def _fit_bases(self) -> None:
        tasks = []
        for datasets, at in {job.datasets_fingerprint: at for at, job in enumerate(self.jobs)}.items():
            if base := self.jobs[at].base:
                done = self.store.finished(base_key(datasets))
                if 1 not in done:
                    self.store.add(datasets, base_key(datasets), 1, self.first_base_fits[datasets])
                blocks = range(2, base.block_of(self.n_sims) + 1)
                tasks += [Task(at, block, Purpose.BASE) for block in blocks if block not in done]
        for task, outcome in self._outcomes(tasks):
            datasets = self.jobs[task.job].datasets_fingerprint
            self.store.add(datasets, base_key(datasets), task.sim, outcome)

    def _with_truth(self, task: Task) -> Task | Outcome:
        """In posterior mode; or else what to record, if the truth's base fit failed."""
        job = self.jobs[task.job]
        if job.base is None or task.stored_dataset:
            return task
        datasets, block = job.datasets_fingerprint, job.base.block_of(task.sim)
        if datasets not in self.blocks or self.blocks[datasets][0] != block:
            ((_, fit),) = self.store.fits(datasets, base_key(datasets), block, block)
            self.blocks[datasets] = block, fit, decode(fit.posterior) if fit.posterior else None
        _, fit, truths = self.blocks[datasets]
        if truths is None:
            base = fit.diagnostics
            message = f"its base fit gave no truths: {base.message}"
            return Outcome(Diagnostics(base.status, message, retry_on_resume=base.retry_on_resume))
        return task._replace(truth=encode(truth_in(truths, task.sim)))

    def _tune(self, jobs: list[int], done: list[set[int]]) -> None:
        keys = {job: _tuning_key(self.jobs[job]) for job in jobs if self.jobs[job].pilot_count}
        # Once a fit has used a tuning, the rest must too. Until then it is redone, in case its pilots timed out.
        untuned = [job for job, key in keys.items() if not done[job] or self.store.note(key) is None]
        tasks = [Task(job, sim + 1, Purpose.PILOT) for job in untuned for sim in range(self.jobs[job].pilot_count)]
        outcomes = dict(self._outcomes(tasks))
        if len(outcomes) < len(tasks):
            return
        for job in untuned:
            blobs = [outcomes[task].posterior for task in tasks if task.job == job]
            tuning = self.jobs[job].fitter.tune([decode(blob) for blob in blobs if blob])
            self.store.set_note(keys[job], tuning)
        for job, key in keys.items():
            self.jobs[job] = replace(self.jobs[job], tuning=self.store.note(key))

    def _outcomes(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Outcome]]:
        if self.should_stop():
            return
        results = self.executor.run(Simulate(tuple(self.jobs)), tasks, self._seconds_for)
        with closing(results):
            for result in results:
                if result:
                    task, outcome = result
                    if isinstance(outcome, Lost):
                        outcome = self._as_outcome(task, outcome)
                    for fingerprint, reads in (outcome.files_read or {}).items():
                        self.store.add_files_read(fingerprint, reads)
                    yield task, outcome
                self.store.commit_if_due()
                if self.should_stop():
                    return

    def _seconds_for(self, task: Task) -> float:
        job = self.jobs[task.job]
        return seconds_allowed(
            MOST_ATTEMPTS * job.base.timeout if task.purpose is Purpose.BASE and job.base else job.timeout
        )

    def _as_outcome(self, task: Task, lost: Lost) -> Outcome:
        job = self.jobs[task.job]
        # Entries in YAML neither hang nor crash.
        may_be_simulator = not task.stored_dataset and not isinstance(job.source.simulator, YamlSimulator)
        status = Status.TIMEOUT if lost.timed_out else Status.FAILED
        diagnostics = Diagnostics(status, lost.reason, retry_on_resume=True, simulator_failed=may_be_simulator)
        return Outcome(diagnostics, job.timeout if lost.timed_out else 0.0, job.seed(task.sim))


def _is_same_dataset(first: bytes, second: bytes) -> bool:
    return first == second or same_values(decode(first), decode(second))
