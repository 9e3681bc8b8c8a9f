"""Handing out the simulations that the store lacks, and storing what comes back."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from statistics import fmean

from sbccli.errors import InputError, Location
from sbccli.fitters.base import Diagnostics, Status
from sbccli.runner.expected_time import FITS_PER_PILOT, ExpectedTime
from sbccli.runner.repeats import Repeats
from sbccli.runner.simulation import Job, Purpose, Simulate, Task
from sbccli.simulators.yaml_simulator import YamlSimulator
from sbccli.stan.cmdstan.toolchain import Say
from sbccli.store.codec import decode
from sbccli.store.database import Store
from sbccli.store.outcome import Outcome
from sbccli.values import same_values
from sbccli.workers.base import Executor, Lost


def refits_key(fits: str) -> str:
    return f"second opinions {fits}"


def timing_key(job: Job) -> str:
    return f"seconds {job.fingerprint}"


def tuning_key(fits: str) -> str:
    return f"tuning {fits}"


@dataclass
class Loop:
    jobs: list[Job]
    n_sims: int
    simulator: Location
    store: Store
    executor: Executor
    should_stop: Callable[[], bool]
    say: Say

    def run(self, started: Callable[[int, int], None], finished: Callable[[Job, int, Outcome], None]) -> None:
        """`started` is told how many of all the fits are stored already, and `finished` of each new one."""
        done = [self.store.finished(job.fingerprint) for job in self.jobs]
        counts = [sum(sim <= self.n_sims for sim in sims) for sims in done]
        started(sum(counts), self.n_sims * len(self.jobs))
        unfinished = [job for job, count in enumerate(counts) if count < self.n_sims]
        repeats = self._repeats([self.jobs[job] for job in unfinished])
        expected = ExpectedTime(
            self.jobs, {job: counts[job] for job in unfinished}, self.n_sims, self.executor, self.say
        )
        for job in unfinished:
            expected.learn(job, self._known_seconds(self.jobs[job]))
        self.prepare(unfinished)
        for job, seconds in self.tune(unfinished, done).items():
            if self.jobs[job].fitter.is_automatic:
                expected.learn(job, FITS_PER_PILOT * seconds)
        on_other_data: list[Task] = []

        def keep(task: Task, outcome: Outcome) -> None:
            job = self.jobs[task.job]
            # Without a dataset there will never be a fit, so that loss is stored.
            if not job.fitter.can_fit(task.sim) and not outcome.diagnostics.simulator_failed:
                return
            if outcome.dataset:
                stored = self.store.dataset(job.datasets_fingerprint, task.sim)
                if stored and not _is_same_dataset(stored, outcome.dataset):
                    # The simulator gave another arm's worker something else, and all arms are ranked against that.
                    on_other_data.append(task._replace(stored_dataset=stored))
                    return
                if not stored and job.datasets_fingerprint in repeats:
                    repeats[job.datasets_fingerprint].add(task.sim, decode(outcome.dataset))
            self.store.add(job.datasets_fingerprint, job.fingerprint, task.sim, outcome)
            expected.learn(task.job, outcome.seconds)
            finished(job, task.sim, outcome)

        def tasks() -> Iterator[Task]:
            for sim, job in itertools.product(range(1, self.n_sims + 1), range(len(self.jobs))):
                if sim not in done[job]:
                    task = self._task(job, sim, Purpose.FIT)
                    ready = self.completed(task)
                    if isinstance(ready, Task):
                        yield ready
                    else:
                        keep(task, ready)

        for task, outcome in self.outcomes(tasks()):
            keep(task, outcome)
        for task, outcome in self.outcomes(on_other_data):
            keep(task, outcome)
        self.store.commit()

    def _known_seconds(self, job: Job) -> float | None:
        return self.store.mean_seconds(job.fingerprint) or self.store.note(timing_key(job)) or job.expected_seconds

    def _repeats(self, jobs: list[Job]) -> dict[str, Repeats]:
        found = {job.datasets_fingerprint: Repeats(job, self.n_sims, self.simulator) for job in jobs if job.continuous}
        for datasets, repeats in found.items():
            for sim, dataset in self.store.datasets(datasets, self.n_sims):
                repeats.add(sim, decode(dataset))
        return found

    def four_chain_refits(self, sims: dict[str, list[int]]) -> None:
        """Refit these simulations, by fingerprint, more thoroughly. Only the diagnostics are kept; no rank changes."""
        worst = {at: sims[job.fingerprint] for at, job in enumerate(self.jobs) if job.fingerprint in sims}
        keys = {job: refits_key(self.jobs[job].fingerprint) for job in worst}
        known = {job: self.store.note(key) or {} for job, key in keys.items()}
        tasks = [
            self._task(job, sim, Purpose.FOUR_CHAIN_REFIT)
            for job in worst
            for sim in worst[job]
            if str(sim) not in known[job] or known[job][str(sim)].get("retry_on_resume")
        ]
        if tasks:
            self.say(f"Refitting the {len(tasks)} worst simulations with four chains, to see whether the chains agree")
        for task, outcome in self.outcomes(tasks):
            known[task.job][str(task.sim)] = asdict(outcome.diagnostics)
            self.store.set_note(keys[task.job], known[task.job])

    def again(self, at: int, sim: int, purpose: Purpose) -> tuple[Job, Task]:
        """A finished simulation as it was handed out."""
        task = self.completed(self._task(at, sim, purpose))
        if isinstance(task, Outcome):
            raise InputError(f"simulation {sim} has no dataset: {task.diagnostics.message}")
        return replace(self.jobs[at], tuning=self.store.note(tuning_key(self.jobs[at].fingerprint)) or {}), task

    def _task(self, job: int, sim: int, purpose: Purpose) -> Task:
        return Task(job, sim, purpose, self.store.dataset(self.jobs[job].datasets_fingerprint, sim))

    def completed(self, task: Task) -> Task | Outcome:
        """The task with all that a worker needs for it; or else what to record in its place."""
        return task

    def prepare(self, jobs: list[int]) -> None:
        """What must be done before the datasets of these jobs can be drawn."""

    def tune(self, jobs: list[int], done: list[set[int]]) -> dict[int, float]:
        """Tune these jobs on pilot datasets. Gives the mean seconds of the pilots that it has made."""
        keys = {job: tuning_key(self.jobs[job].fingerprint) for job in jobs if self.jobs[job].fitter.pilot_count}
        # Once a fit has used a tuning, the rest must too. Until then it is redone, in case its pilots timed out.
        untuned = [job for job, key in keys.items() if not done[job] or self.store.note(key) is None]
        tasks = [
            Task(job, sim + 1, Purpose.PILOT) for job in untuned for sim in range(self.jobs[job].fitter.pilot_count)
        ]
        outcomes = dict(self.outcomes(tasks))
        if len(outcomes) < len(tasks):
            return {}
        for job in untuned:
            blobs = [outcomes[task].posterior for task in tasks if task.job == job]
            tuning = self.jobs[job].fitter.tune([decode(blob) for blob in blobs if blob])
            self.store.set_note(keys[job], tuning)
        for job, key in keys.items():
            self.jobs[job] = replace(self.jobs[job], tuning=self.store.note(key))
        return {job: fmean(outcomes[task].seconds for task in tasks if task.job == job) for job in untuned}

    def outcomes(self, tasks: Iterable[Task], work_type: type[Simulate] = Simulate) -> Iterator[tuple[Task, Outcome]]:
        if self.should_stop():
            return
        work = work_type(tuple(self.jobs))
        with closing(self.executor.run(work, tasks, work.seconds_for)) as results:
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

    def _as_outcome(self, task: Task, lost: Lost) -> Outcome:
        job = self.jobs[task.job]
        # Entries in YAML neither hang nor crash.
        may_be_simulator = not task.stored_dataset and not isinstance(job.source.simulator, YamlSimulator)
        status = Status.TIMEOUT if lost.timed_out else Status.FAILED
        diagnostics = Diagnostics(status, lost.reason, retry_on_resume=True, simulator_failed=may_be_simulator)
        return Outcome(diagnostics, job.timeout if lost.timed_out else 0.0, job.seed(task.sim))


def _is_same_dataset(first: bytes, second: bytes) -> bool:
    return first == second or same_values(decode(first), decode(second))
