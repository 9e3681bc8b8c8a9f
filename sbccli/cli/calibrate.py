"""The steps of `sbc run` after its checks."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from sbccli.analysis.assessment import Verdict, assess
from sbccli.analysis.early_stop import Watch
from sbccli.cli.publishing import publish
from sbccli.cli.signals import handled_by
from sbccli.cli.stored import WIDENED
from sbccli.engine.executor import Executor
from sbccli.engine.inputs import write_inputs
from sbccli.engine.loop import Loop
from sbccli.engine.plan import Plan
from sbccli.engine.simulation import Job, Outcome
from sbccli.engine.store import Store
from sbccli.report import directory
from sbccli.report.terminal import FitProgress, say


@dataclass
class _Monitor:
    progress: FitProgress
    watch: Watch | None
    is_interrupted: bool = False

    def interrupt(self, *_: object) -> None:
        self.is_interrupted = True

    def should_stop(self) -> bool:
        return self.is_interrupted or (self.watch is not None and self.watch.should_stop())

    def started(self, finished: int, total: int) -> None:
        self.progress.start(finished, total)

    def finished(self, job: Job, sim: int, outcome: Outcome) -> None:
        self.progress.advance(sim, None if outcome.posterior else outcome.diagnostics.message)
        if self.watch:
            self.watch.add(job.fingerprint, sim)


def calibrate(plan: Plan, folder: Path, store: Store, executor: Executor, *, plots: bool, fail_fast: bool) -> Verdict:
    record = replace(plan.record, fail_fast=fail_fast)
    directory.clear_report(folder)
    store.set_record(record)
    store.set_note(WIDENED, None)
    write_inputs(plan.inputs, plan.experiment, folder)
    monitor = _Monitor(FitProgress(), Watch(store, record) if fail_fast else None)
    loop = Loop(plan, store, executor, monitor.should_stop)
    # A signal only sets a flag here, so it can never land between two writes to the store.
    with handled_by(monitor.interrupt), closing(monitor.progress):
        loop.run(monitor)
    if monitor.watch and monitor.watch.stop:
        record = replace(record, early_stop=monitor.watch.stop)
        store.set_record(record)
    assessment = assess(store, record)
    if assessment.verdict is Verdict.FAIL and not fail_fast and not monitor.is_interrupted:
        with handled_by(monitor.interrupt):
            loop.second_opinions(assessment.worst_simulations, say)
    publish(assessment, folder, store, executor if plots and not monitor.is_interrupted else None, assessment.rows)
    return Verdict.INTERRUPTED if monitor.is_interrupted else assessment.verdict
