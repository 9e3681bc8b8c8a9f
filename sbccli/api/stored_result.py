"""A result whose fits are in a store: its simulations, and the commands that read it again."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sbccli.api.arguments import Names, PathLike, as_names, as_progress, as_whole, worker_count
from sbccli.api.callables import DRAWN
from sbccli.api.executors import PLOTTING
from sbccli.api.report_folder import ReportFolder
from sbccli.api.results import Result, as_view
from sbccli.api.stored_runs import chosen_run, list_runs, stored_runs
from sbccli.errors import InputError, Location, require_known
from sbccli.experiment.files import shown_path
from sbccli.experiment.spec import PYTHON, Scenario
from sbccli.experiment.user_code import for_python
from sbccli.readings.inspection.output import Inspection, inspect_run
from sbccli.readings.inspection.replay import stored_experiment
from sbccli.readings.registry import MAIN, reading_named
from sbccli.readings.widening.apply import Applied, apply_factors, read_draws, write_applied
from sbccli.readings.widening.factors import find_factors
from sbccli.readings.widening.reading import RULES, Widening, widening_output
from sbccli.report.files import Plotter
from sbccli.report.labels import only_arm
from sbccli.report.plot_style import PlotStyle, Size, plot_style
from sbccli.report.progress import Progress
from sbccli.report.summary import Output
from sbccli.stats.predictives import KINDS
from sbccli.store.codec import decode
from sbccli.store.database import IDENTITY, Store, StoredRun
from sbccli.store.outcome import Outcome
from sbccli.store.record import ArmRecord
from sbccli.values import Values
from sbccli.workers.local import LocalExecutor

if TYPE_CHECKING:
    import pandas as pd


class StoredResult(Result):
    def __init__(self, folder: Path, store: Store, run: StoredRun, output: Output | None = None) -> None:
        super().__init__(folder, run.record.command, lambda: output or self._read_from_store())
        self._run, self.run, self._store_identity = run, run.number, store.note(IDENTITY)

    @classmethod
    def of_folder(cls, folder: Path, number: int | None) -> Self:
        with stored_runs(folder) as store:
            return cls(folder, store, chosen_run(store, folder, number))

    @contextmanager
    def _store(self) -> Iterator[Store]:
        with stored_runs(self.folder) as store:
            if store.note(IDENTITY) != self._store_identity:
                raise InputError(f"this run is gone: {shown_path(self.folder)} has since been started afresh")
            yield store

    def _read_from_store(self) -> Output:
        with self._store() as store:
            return reading_named(self.command).read(store, self._run)

    def draws(self, sim: int, *, arm: Names = (), scenario: Names = ()) -> dict[str, Any]:
        """The draws that were ranked, each variable with the draw as its first axis, or as its predictive."""
        _, record, outcome = self._simulation(sim, arm, scenario)
        if outcome.posterior is None:
            raise InputError(f"simulation {sim} has no draws: {outcome.diagnostics.message}")
        posterior = record.posterior_in(decode(outcome.posterior))
        predictives = {name: KINDS[kind](*given) for name, (kind, *given) in posterior.get("predictives", {}).items()}
        return for_python(posterior["draws"]) | predictives

    def truth(self, sim: int, *, arm: Names = (), scenario: Names = ()) -> dict[str, Any]:
        """All that the simulator defined and the fit did not receive, and the true `joint_log_lik`."""
        _, record, outcome = self._simulation(sim, arm, scenario)
        dataset = _dataset(sim, outcome)
        truth = {name: dataset[name] for name in dataset if name not in record.received and not name.startswith(DRAWN)}
        if outcome.posterior:
            truth |= record.posterior_in(decode(outcome.posterior))["truth"]
        return for_python(truth)

    def data(self, sim: int, *, arm: Names = (), scenario: Names = ()) -> dict[str, Any]:
        """All that the fit received, fixed and simulated."""
        name, record, outcome = self._simulation(sim, arm, scenario)
        arms = next(found.arms for found in self._scenarios if found.name == name)
        # The arms that one fitter returns go by other names than in the experiment.
        data = next((one.data for one in arms if one.name == (record.written_as or record.name)), arms[0].data)
        known = data.values | _dataset(sim, outcome)
        labels = data.labels if record.method == PYTHON else {}
        return labels | for_python({name: known[name] for name in record.received if name in known})

    @cached_property
    def _scenarios(self) -> tuple[Scenario, ...]:
        with self._store() as store, stored_experiment(store, self._run.record) as experiment:
            return experiment.scenarios

    def _simulation(self, sim: int, arm: Names, scenario: Names) -> tuple[str, ArmRecord, Outcome]:
        record, sim = self._run.record, as_whole("sim", sim)
        pairs = {(one.name, its_arm.name): (one, its_arm) for one, its_arm in record.arms()}
        keys = as_view((), arm, scenario).among_arms(list(pairs))
        found, its_arm = pairs[only_arm(keys, f"several arms or scenarios have a simulation {sim}")]
        with self._store() as store:
            fits = list(store.fits(found.datasets_of(its_arm), its_arm.fingerprint, sim, min(sim, record.last_sim)))
        if not fits:
            raise InputError(f"the run has no simulation {sim}", f"they are numbered from 1 to {record.last_sim}")
        return found.name, its_arm, fits[0].outcome

    @property
    def runs(self) -> pd.DataFrame:
        """All the runs in its folder, as `sbc report --list` shows them."""
        import pandas as pd

        return pd.DataFrame(list_runs(self.folder))

    def report(
        self,
        *,
        quantities: Names = (),
        arms: Names = (),
        scenarios: Names = (),
        baseline: str | None = None,
        folded: bool = False,
        without_divergent: bool = False,
        workers: int | None = None,
        plots: bool = True,
        format: str = "png",
        size: Size | None = None,
        progress: bool | Progress = False,
    ) -> StoredResult:
        """Write the report of this run again, as `sbc report` does."""
        if without_divergent:
            self._require_calibration()
        if without_divergent and self._run.record.early_stop:
            raise InputError(
                "--without-divergent: this run stopped early, on the evidence of all its fits",
                "run it again without --fail-fast; it resumes",
            )
        record = replace(self._run.record.against(baseline), without_divergent=bool(without_divergent))
        run = self._run._replace(record=record)
        with self._report_folder(worker_count(workers), plots, progress, plot_style(format, size)) as report:
            output = reading_named(self.command).read(report.store, run)
            report.rebuild(run, output, as_view(quantities, arms, scenarios, folded=folded))
            return StoredResult(self.folder, report.store, run, output)

    def widen(
        self,
        *,
        rule: str = "z",
        apply: PathLike | Sequence[PathLike] = (),
        to: PathLike | None = None,
        arms: Names = (),
        scenarios: Names = (),
        baseline: str | None = None,
        allow_approximate: bool = False,
        same_model: bool = False,
        plots: bool = True,
        progress: bool | Progress = False,
    ) -> Widened:
        """Find how much wider the posteriors must be, and widen the files of `apply`, as `sbc widen` does."""
        require_known(rule, RULES, "rule", Location("--rule"))
        paths = [Path(apply)] if isinstance(apply, str | os.PathLike) else list(map(Path, apply))
        if to and not paths:
            raise InputError("--to needs --apply", "name the draws to widen")
        reading = Widening(rule, as_names(arms), as_names(scenarios), bool(allow_approximate), baseline)
        self._require_calibration()
        with self._report_folder(1, plots, progress) as report:
            files, factors = read_draws(paths), find_factors(report.store, self._run.record, reading)
            applied = apply_factors(factors, files, Path(to) if to else None, same_model=same_model) if files else None
            report.add(reading, output := widening_output(factors), self._run)
        if applied:
            write_applied(applied)
        return Widened(self.folder, output, applied)

    def read(self, command: str, *, plots: bool = True, progress: bool | Progress = False) -> Result:
        """Add any reading that takes no experiment to the report of this run."""
        self._require_calibration()
        reading = reading_named(command)
        with self._report_folder(1, plots, progress) as report:
            report.add(reading, output := reading.read(report.store, self._run), self._run)
        return Result(self.folder, reading.name, lambda: output)

    def inspect(
        self,
        sim: int | None = None,
        *,
        chains: bool = False,
        arms: Names = (),
        scenarios: Names = (),
        quantities: Names = (),
        plots: bool = True,
        progress: bool | Progress = False,
    ) -> Inspection:
        """List the worst simulations, or fit one again and leave its files, as `sbc inspect` does."""
        view = as_view(quantities, arms, scenarios)
        sim = None if sim is None else as_whole("sim", sim)
        with self._store() as store:
            is_latest = chosen_run(store, self.folder, None).number == self.run
            return inspect_run(
                store,
                self._run,
                self.folder,
                sim,
                view,
                as_progress(progress),
                chains=bool(chains),
                plots=plots,
                is_latest=is_latest,
            )

    def _require_calibration(self) -> None:
        if self.command != MAIN:
            raise InputError(
                f"run {self.run} in {shown_path(self.folder)} is one of `sbc {self.command}`, but this needs a run of "
                "`sbc run`, whose truths come from the distribution that the fit updates",
                "give the folder that `sbc run` wrote; `sbc report --list` shows the runs in a folder",
            )

    @contextmanager
    def _report_folder(
        self, workers: int, plots: bool, progress: bool | Progress, style: PlotStyle | None = None
    ) -> Iterator[ReportFolder]:
        with LocalExecutor(workers if plots else 0, PLOTTING) as executor, self._store() as store:
            plotter = Plotter(executor, style or PlotStyle()) if plots else None
            yield ReportFolder(self.folder, store, plotter, as_progress(progress))


class Widened(Result):
    def __init__(self, folder: Path, output: Output, applied: Applied | None) -> None:
        super().__init__(folder, Widening.name, lambda: output)
        self.applied = applied
        """With `apply`: the `paths` of the new files, and the columns that were `widened` and `left`."""


def _dataset(sim: int, outcome: Outcome) -> Values:
    if outcome.dataset is None:
        raise InputError(f"simulation {sim} has no dataset: {outcome.diagnostics.message}")
    return decode(outcome.dataset)
