"""The steps of a command that takes an experiment: check it, fit what the store lacks, and publish what is read."""

import os
import shlex
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from sbccli.api.arguments import UNNAMED, PathLike
from sbccli.api.budget import simulations_within
from sbccli.api.checking import checked_plan
from sbccli.api.engines import LongRunWatch, RunConfirmation, recall_fallbacks, with_fallbacks
from sbccli.api.from_python import GivenExperiment
from sbccli.api.report_folder import ReportFolder, basis_of_run
from sbccli.api.results import Result
from sbccli.api.stored_result import StoredResult
from sbccli.checks.context import CheckContext
from sbccli.errors import InputError, listing
from sbccli.experiment.files import shown_path
from sbccli.experiment.import_isolation import as_in_a_new_process
from sbccli.experiment.imports import imported_files
from sbccli.experiment.spec import Experiment
from sbccli.plan.outdated_fits import check_fits_are_current
from sbccli.plan.planner import Plan, prepare
from sbccli.plan.reuse import changed_during_run, in_store, with_files_read
from sbccli.readings.base import Reading
from sbccli.readings.calibration.early_stop import EarlyStopping
from sbccli.readings.registry import MAIN
from sbccli.report.files import Plotter
from sbccli.report.progress import Progress
from sbccli.runner.loop import Loop
from sbccli.runner.simulation import Job
from sbccli.store.changes import changes
from sbccli.store.database import Store, StoredRun
from sbccli.store.fingerprints import basis_of
from sbccli.store.folder import check_usable, open_folder
from sbccli.store.inputs import EXPERIMENT, INPUTS, input_hashes, is_run_from_copy, snapshot, write_inputs
from sbccli.store.outcome import Outcome
from sbccli.store.record import RunRecord
from sbccli.workers.base import Executor


def locate(source: Path | Mapping[str, Any], out: PathLike | None) -> tuple[Path | Mapping[str, Any], Path]:
    """The experiment and its report folder. A report folder stands for its own copy of the experiment."""
    if isinstance(source, Mapping) or not source.is_dir():
        return source, Path(out or Path("reports", source.stem if isinstance(source, Path) else UNNAMED))
    if out or not (source / INPUTS / EXPERIMENT).is_file():
        raise InputError(f"{source} is a folder", "give an experiment file, or the folder of a run without --out")
    return source / INPUTS / EXPERIMENT, source


@dataclass(frozen=True)
class Steps:
    reading: Reading
    folder: Path
    executor: Executor
    plotter: Plotter | None
    progress: Progress
    fresh: bool

    def answer(self, given: GivenExperiment, budget: float | None = None) -> Result:
        check_usable(self.folder)
        experiment = given.load(self.reading.needs)
        if budget is not None:
            if not experiment.needs_fits or any(arm.fit.files for one in experiment.scenarios for arm in one.arms):
                raise InputError("--budget times fits, and this command makes none of its own", "give --n-sims instead")
            given.change({"n_sims": with_fallbacks(partial(self._simulations_within, budget, experiment))})
            return replace(self, fresh=False).answer(given)
        return with_fallbacks(partial(self._from_fits if experiment.needs_fits else self._without_fits, experiment))

    def _simulations_within(self, budget: float, experiment: Experiment, fallbacks: Mapping[str, str]) -> int:
        with as_in_a_new_process():
            plan = prepare(experiment, self.progress.say, fallbacks)
            self.reading.check(plan)
        with self._open_folder() as store:
            recall_fallbacks(plan.record, store)
            loop = in_store(plan, store)[0].loop(store, self.executor, lambda: False, self.progress.say)
            return simulations_within(budget, loop, self.progress.say)

    def _open_folder(self) -> AbstractContextManager[Store]:
        if self.fresh and self.reading.name != MAIN:
            self._refuse_to_delete_a_run()
        return open_folder(self.folder, fresh=self.fresh)

    def _without_fits(self, experiment: Experiment, fallbacks: Mapping[str, str]) -> Result:
        with as_in_a_new_process(), CheckContext(experiment, self.progress.say, fallbacks) as context:
            finish = self.reading.without_fits(context)
            if any(file.path.suffix == ".py" for file in experiment.files):
                context.keep(imported_files())
        output = finish(self.executor)
        with open_folder(self.folder) as store:
            report = ReportFolder(self.folder, store, self.plotter, self.progress)
            inputs = None if is_run_from_copy(experiment, self.folder) else snapshot(experiment, context.files)
            report.make_room(self.reading.name, None, basis_of(experiment, self.folder), inputs)
            report.publish(self.reading, output)
        return Result(self.folder, self.reading.name, lambda: output)

    def _from_fits(self, experiment: Experiment, fallbacks: Mapping[str, str]) -> StoredResult:
        with as_in_a_new_process():
            plan = checked_plan(self.reading, experiment, self.progress, fallbacks)
            plan = replace(plan, record=self.reading.before_fits(plan, self.executor))
        with self._open_folder() as store:
            report = ReportFolder(self.folder, store, self.plotter, self.progress)
            recall_fallbacks(plan.record, store)
            plan, run = self._begin(plan, report)
            confirmation = RunConfirmation(plan, store, self.progress.say, run.number)
            run, loop = self._fit(plan, run, report, confirmation)
            run, output = self.reading.after_fits(run, loop, self.progress, confirmation)
            report.publish(self.reading, output, run)
            return StoredResult(self.folder, store, run, output)

    def _refuse_to_delete_a_run(self) -> None:
        with open_folder(self.folder) as store:
            if any(run.record.command == MAIN for run in store.runs()):
                raise InputError(
                    f"--fresh would delete the fits of the run in {shown_path(self.folder)}",
                    "choose another --out, or start that run anew with `sbc run --fresh`",
                )

    def _begin(self, plan: Plan, report: ReportFolder) -> tuple[Plan, StoredRun]:
        """Enter the run in the store, and remove what it outdates."""
        store, experiment, folder = report.store, plan.experiment, self.folder
        (plan, edited), earlier = in_store(plan, store), store.runs()
        source, is_copy = os.path.relpath(experiment.file.path, folder), is_run_from_copy(experiment, folder)
        record = replace(plan.record, command=self.reading.name, source=source, basis=basis_of(experiment, folder))
        record = replace(record, warnings=[*record.warnings, *check_fits_are_current(plan, store)])
        if is_copy and (shown := report.shown_runs().get(MAIN)):
            record = replace(record, experiment=shown.record.experiment)
        run = store.start_run(record, plan.inputs)
        report.make_room(record.command, run.number, basis_of_run(record), None if is_copy else plan.inputs)
        if earlier:
            self._explain_refits(earlier[-1], record, edited, store)
        return plan, run

    def _explain_refits(self, last: StoredRun, record: RunRecord, edited: list[str], store: Store) -> None:
        before, now = ({arm.fingerprint for _, arm in one.arms()} for one in (last.record, record))
        if not edited and all(store.holds(fits) or fits in before for fits in now):
            return
        reasons = changes(last.record, record, store, self.folder, of_fits=True, also_edited=edited)
        is_in_part = before & now or any(map(store.holds, now))
        scope = "Some stored fits cannot be reused" if is_in_part else f"The fits of run {last.number} cannot be reused"
        self.progress.say(f"{scope}: {reasons}." if reasons else f"{scope}.")
        self.progress.say(
            f"Run {last.number} is kept: sbc report {shlex.quote(shown_path(self.folder))} --run {last.number}"
        )

    def _fit(
        self, plan: Plan, run: StoredRun, report: ReportFolder, confirmation: RunConfirmation
    ) -> tuple[StoredRun, Loop]:
        """Gives the run as it ends."""
        store, record, progress = report.store, confirmation.recalled(run.record), self.progress
        stopping = EarlyStopping(store, record) if record.fail_fast else None

        watch = LongRunWatch(record.n_sims * len(plan.jobs), is_on=record.uses_stanli and not record.confirmation)

        def finished(job: Job, sim: int, outcome: Outcome) -> None:
            watch.finished += 1
            progress.advance(sim, None if outcome.posterior else outcome.diagnostics.message)
            if stopping:
                stopping.add(job.fingerprint, sim)

        def should_stop() -> bool:
            return progress.is_interrupted or bool(stopping and stopping.should_stop()) or watch.should_stop()

        loop = plan.loop(store, self.executor, should_stop, progress.say)
        with progress.fitting():
            loop.run(progress.start, finished)
        watch.is_on = False
        if watch.is_long and not progress.is_interrupted:
            record = confirmation(record, "This run may take over five minutes", {})
            with progress.fitting():
                loop.run(progress.start, finished)
        if stopping:
            record = replace(record, early_stop=stopping.stop)
        if (inputs := with_files_read(plan, store)) != plan.inputs:
            record = replace(record, input_hashes=input_hashes(inputs))
            store.add_inputs(inputs)
            if report.is_owned_by(record.command) and not is_run_from_copy(plan.experiment, self.folder):
                write_inputs(inputs, self.folder / INPUTS)
        if mixed := changed_during_run(plan, store):
            problem = f"{listing(mixed)} changed while sbc was running, so the fits rest on different versions of it"
            store.set_record(run.number, replace(record, warnings=[*record.warnings, problem]))
            raise InputError(problem, "run the same command again")
        store.set_record(run.number, record)
        return run._replace(record=record), loop
