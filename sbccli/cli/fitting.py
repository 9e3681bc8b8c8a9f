"""The steps of a looping command after its checks."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from sbccli.analysis.assessment import Verdict, assess
from sbccli.analysis.early_stop import Watch
from sbccli.cli.publishing import publish
from sbccli.cli.signals import handled_by
from sbccli.engine.executor import Executor
from sbccli.engine.inputs import write_inputs
from sbccli.engine.loop import Loop
from sbccli.engine.plan import Plan
from sbccli.engine.record import RunRecord
from sbccli.engine.simulation import Job, Outcome
from sbccli.engine.store import Store
from sbccli.experiment.spec import Experiment
from sbccli.report import directory
from sbccli.report.junit import write_junit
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


def begin(experiment: Experiment, inputs: dict[str, bytes], folder: Path, store: Store) -> None:
    """Clear the way for this command's answer. A run's report is only ever replaced by another run's."""
    command, digests = (
        experiment.command,
        {file.path.name: file.digest for file in (experiment.file, *experiment.files)},
    )
    stale = [command, *["widen"] * (command == "run")]
    for other in ("design", "bias", "ensemble"):
        if any(digests.get(name, digest) != digest for name, digest in (store.note(f"files of {other}") or {}).items()):
            stale.append(other)
    is_owner = command == "run" or store.note("run") is None
    directory.clear_report(folder, *stale, summaries=is_owner)
    for name in set(stale) - {"run"}:
        store.set_note(name, None)
    store.set_note(f"files of {command}", digests)
    if is_owner:
        write_inputs(inputs, experiment, folder)


def fit_what_is_missing(plan: Plan, record: RunRecord, store: Store, executor: Executor) -> tuple[RunRecord, bool]:
    """The record as it ends, and whether a signal ended it."""
    store.set_record(record)
    monitor = _Monitor(FitProgress(), Watch(store, record) if record.fail_fast else None)
    # A signal only sets a flag here, so it can never land between two writes to the store.
    with handled_by(monitor.interrupt), closing(monitor.progress):
        Loop(plan, store, executor, monitor.should_stop).run(monitor)
    if monitor.watch and monitor.watch.stop:
        record = replace(record, early_stop=monitor.watch.stop)
        store.set_record(record)
    return record, monitor.is_interrupted


def calibrate(
    plan: Plan,
    folder: Path,
    store: Store,
    executor: Executor,
    painter: Executor | None,
    *,
    fail_fast: bool,
    junit: Path | None,
) -> Verdict:
    begin(plan.experiment, plan.inputs, folder, store)
    record, is_interrupted = fit_what_is_missing(plan, replace(plan.record, fail_fast=fail_fast), store, executor)
    assessment, monitor = assess(store, record), _Monitor(FitProgress(), None, is_interrupted)
    if assessment.verdict is Verdict.FAIL and not fail_fast and not is_interrupted:
        with handled_by(monitor.interrupt):
            Loop(plan, store, executor, monitor.should_stop).second_opinions(assessment.worst_simulations, say)
    if junit:
        write_junit(junit, assessment)
    publish(assessment, folder, store, None if monitor.is_interrupted else painter, assessment.rows)
    return Verdict.INTERRUPTED if monitor.is_interrupted else assessment.verdict
