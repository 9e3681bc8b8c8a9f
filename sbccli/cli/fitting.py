"""The steps of a looping command after its checks."""

import os
import shlex
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from sbccli.analysis.assessment import Verdict, assess
from sbccli.analysis.early_stop import Watch
from sbccli.cli.publishing import publish
from sbccli.cli.signals import handled_by
from sbccli.engine.changes import changes, summarised
from sbccli.engine.executor import Executor
from sbccli.engine.inputs import INPUTS, input_hashes, is_run_from_copy, write_inputs
from sbccli.engine.loop import Loop
from sbccli.engine.plan import Plan
from sbccli.engine.record import RunRecord
from sbccli.engine.reuse import changed_during_run, in_store, with_files_read
from sbccli.engine.simulation import Job, Outcome
from sbccli.engine.store import Store, StoredRun
from sbccli.errors import InputError, listing
from sbccli.experiment.files import shown_path
from sbccli.report.junit import write_junit
from sbccli.report.shown import basis_of, basis_of_run, make_way, shows_a_run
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


def begin(plan: Plan, folder: Path, store: Store) -> tuple[Plan, int]:
    """Enter the run in the store, and clear the way for its answer. Returns its number too."""
    plan, edited = in_store(plan, store)
    experiment, earlier = plan.experiment, store.runs()
    source = os.path.relpath(experiment.file.path, folder)
    record = replace(plan.record, source=source, basis=basis_of(experiment, folder))
    number = store.start_run(record, plan.inputs)
    inputs = None if is_run_from_copy(experiment, folder) else plan.inputs
    make_way(folder, store, record.command, number, basis_of_run(record), inputs)
    if earlier:
        _explain_refits(earlier[-1], record, edited, folder, store)
    return replace(plan, record=record), number


def _explain_refits(last: StoredRun, record: RunRecord, edited: list[str], folder: Path, store: Store) -> None:
    before, now = ({arm.fingerprint for _, arm in one.arms()} for one in (last.record, record))
    if all(store.holds(fits) or fits in before for fits in now):
        return
    reasons = changes(last.record, record, store, folder, of_fits=True)
    said = {os.path.basename(reason) for reason in reasons}
    reasons += [f"{path} was edited" for path in edited if f"{os.path.basename(path)} was edited" not in said]
    scope = "Some fits are new" if before & now else f"The fits of run {last.number} cannot be reused"
    say(f"{scope}: {summarised(reasons)}." if reasons else f"{scope}.")
    say(f"Run {last.number} is kept: sbc report {shlex.quote(shown_path(folder))} --run {last.number}")


def fit_what_is_missing(
    plan: Plan, number: int, folder: Path, store: Store, executor: Executor
) -> tuple[RunRecord, bool]:
    """The record as it ends, and whether a signal ended it."""
    record = plan.record
    monitor = _Monitor(FitProgress(), Watch(store, record) if record.fail_fast else None)
    # A signal only sets a flag here, so it can never land between two writes to the store.
    with handled_by(monitor.interrupt), closing(monitor.progress):
        Loop(plan, store, executor, monitor.should_stop).run(monitor)
    if monitor.watch:
        record = replace(record, early_stop=monitor.watch.stop)
    if (inputs := with_files_read(plan, store)) != plan.inputs:
        record = replace(record, input_hashes=input_hashes(inputs))
        store.add_inputs(inputs)
        if (record.command == "run" or not shows_a_run(store)) and not is_run_from_copy(plan.experiment, folder):
            write_inputs(inputs, folder / INPUTS)
    if mixed := changed_during_run(plan, store):
        problem = f"{listing(mixed)} changed while sbc was running, so the fits rest on different versions of it"
        store.set_record(number, replace(record, warnings=[*record.warnings, problem]))
        raise InputError(f"{problem}\nFix: run the same command again")
    store.set_record(number, record)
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
    plan, number = begin(replace(plan, record=replace(plan.record, fail_fast=fail_fast)), folder, store)
    record, is_interrupted = fit_what_is_missing(plan, number, folder, store, executor)
    assessment, monitor = assess(store, record), _Monitor(FitProgress(), None, is_interrupted)
    if assessment.verdict is Verdict.FAIL and not fail_fast and not is_interrupted:
        with handled_by(monitor.interrupt):
            Loop(plan, store, executor, monitor.should_stop).second_opinions(assessment.worst_simulations, say)
    if junit:
        write_junit(junit, assessment)
    publish(assessment, number, folder, store, None if monitor.is_interrupted else painter, assessment.rows)
    return Verdict.INTERRUPTED if monitor.is_interrupted else assessment.verdict
