"""The loop where truths may be draws of base fits: it makes those fits first, and hands out their draws."""

import time
from dataclasses import dataclass, field

from sbccli.fitters.base import Diagnostics
from sbccli.posterior.base_fits import MAX_SEEDS, BaseFitSource, base_key, truth_in
from sbccli.runner.loop import Loop
from sbccli.runner.simulation import Job, Simulate, Task
from sbccli.stan.iterations import SECONDS_BETWEEN_LINES
from sbccli.store.codec import decode, encode
from sbccli.store.outcome import Outcome
from sbccli.values import Values
from sbccli.workers.base import seconds_allowed


class _MakeBaseFit(Simulate):
    """A task's `sim` is the number of a block of truths."""

    def seconds_for(self, task: Task) -> float:
        return seconds_allowed(MAX_SEEDS * source_of(self.jobs[task.job]).base.timeout)

    def outcome(self, job: Job, task: Task) -> Outcome:
        start = time.perf_counter()
        diagnostics, truths = source_of(job).base(task.sim)
        return Outcome(diagnostics, time.perf_counter() - start, posterior=encode(truths) if truths else None)


@dataclass
class BaseFitLoop(Loop):
    last_read: dict[str, tuple[int, Outcome, Values | None]] = field(default_factory=dict)
    """For each source of datasets, a block with its base fit and truths."""

    def prepare(self, jobs: list[int]) -> None:
        tasks = []
        for datasets, at in {job.datasets_fingerprint: at for at, job in enumerate(self.jobs)}.items():
            source = self.jobs[at].source
            if not isinstance(source, BaseFitSource):
                continue
            fitted = self.store.finished(base_key(datasets))
            if 1 not in fitted:
                self.store.add(datasets, base_key(datasets), 1, source.first_fit)
            tasks += [
                Task(at, block) for block in range(2, source.base.block_of(self.n_sims) + 1) if block not in fitted
            ]
        last_line = time.monotonic()
        for count, (task, outcome) in enumerate(self.outcomes(tasks, _MakeBaseFit), 1):
            if time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
                self.say(f"Further base fits: {count:,} of {len(tasks):,}")
                last_line = time.monotonic()
            datasets = self.jobs[task.job].datasets_fingerprint
            self.store.add(datasets, base_key(datasets), task.sim, outcome)

    def completed(self, task: Task) -> Task | Outcome:
        job = self.jobs[task.job]
        if task.stored_dataset or not isinstance(job.source, BaseFitSource):
            return task
        datasets, block = job.datasets_fingerprint, source_of(job).base.block_of(task.sim)
        if datasets not in self.last_read or self.last_read[datasets][0] != block:
            ((_, fit),) = self.store.fits(datasets, base_key(datasets), block, block)
            self.last_read[datasets] = block, fit, decode(fit.posterior) if fit.posterior else None
        _, fit, truths = self.last_read[datasets]
        if truths is None:
            base = fit.diagnostics
            message = f"the base fit that was to give its truth failed: {base.message}"
            return Outcome(Diagnostics(base.status, message, retry_on_resume=base.retry_on_resume))
        return task._replace(truth=encode(truth_in(truths, task.sim)))


def source_of(job: Job) -> BaseFitSource:
    assert isinstance(job.source, BaseFitSource)
    return job.source
