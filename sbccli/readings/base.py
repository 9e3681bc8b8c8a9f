"""What a reading is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from sbccli.checks.context import CheckContext
from sbccli.errors import Exit
from sbccli.experiment.needs import Needs
from sbccli.experiment.schema import ExperimentFile
from sbccli.plan.planner import Plan
from sbccli.report.progress import Progress
from sbccli.report.summary import Output
from sbccli.runner.loop import Loop
from sbccli.store.database import Store, StoredRun
from sbccli.store.record import RunRecord
from sbccli.workers.base import Executor

Confirm = Callable[[RunRecord, str, Mapping[str, Sequence[int]]], RunRecord]
"""Holds stanli to CmdStan, saying why, also on some simulations by the fingerprint of their fits."""


@dataclass(frozen=True)
class Reading:
    """A subclass's fields are its options. One that only adds to the report of a run needs no method but `read`."""

    name: ClassVar[str]
    tables: ClassVar[tuple[str, ...]]
    plots: ClassVar[tuple[str, ...]]
    """The names of all the files that it may write."""
    needs: ClassVar[Needs] = Needs()

    def read(self, store: Store, run: StoredRun) -> Output:
        raise NotImplementedError

    def suits(self, keys: ExperimentFile) -> bool:
        """Whether the experiment can only be meant for this reading."""
        return False

    def before_start(self) -> None:
        """It is called before the experiment is read."""

    def check(self, plan: Plan) -> None:
        """Refuse what it could not answer."""

    def before_fits(self, plan: Plan, executor: Executor) -> RunRecord:
        """The plan's record, with all that `read` will need."""
        return plan.record

    def after_fits(self, run: StoredRun, loop: Loop, progress: Progress, confirm: Confirm) -> tuple[StoredRun, Output]:
        """Gives the run as it ends, too."""
        if progress.is_interrupted:
            progress.say("Interrupted. The finished fits are kept; run again to resume.")
            raise KeyboardInterrupt
        output = self.read(loop.store, run)
        if output.exit_code is not Exit.PASS and run.record.uses_stanli:
            run = run._replace(record=confirm(run.record, "The fits are too few or too poor", {}))
            output = self.read(loop.store, run)
        return run, output

    def without_fits(self, context: CheckContext) -> Callable[[Executor], Output]:
        """Check an experiment that has no arms, and return the work that is left."""
        raise NotImplementedError
