"""What a report folder shows. The store keeps that, and no answer outlives the data that it describes."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from sbccli.experiment.files import shown_path
from sbccli.readings.base import Reading
from sbccli.readings.registry import MAIN, READINGS, reading_named
from sbccli.report.files import PAGE, PLOTS, Plotter, write_tables
from sbccli.report.labels import EVERYTHING, View
from sbccli.report.page import Images, PagePart, html_page, json_summary, markdown_summary, page_part
from sbccli.report.plot_style import FORMATS
from sbccli.report.progress import Progress
from sbccli.report.summary import Output
from sbccli.store.database import Store, StoredRun
from sbccli.store.inputs import INPUTS, write_inputs
from sbccli.store.record import Basis, RunRecord

# Notes in the store. Besides, a reading that adds to a run has its options under its own name, until the run changes.
_SHOWN, _PAGE = "shown", "page"


def basis_of_run(record: RunRecord) -> Basis:
    return record.basis | {"fits": {f"{scenario.name}/{arm.name}": arm.fingerprint for scenario, arm in record.arms()}}


def _conflict(first: Basis, second: Basis) -> bool:
    for kind in first.keys() & second.keys():
        ours, theirs = first[kind], second[kind]
        shared = ours.keys() & theirs.keys()
        if any(ours[name] != theirs[name] for name in shared) or (ours and theirs and not shared and kind != "files"):
            return True
    return False


@dataclass(frozen=True)
class ReportFolder:
    path: Path
    store: Store
    plotter: Plotter | None = None
    progress: Progress = field(default_factory=Progress)

    def _shown(self) -> dict[str, Any]:
        """By reading: the `basis` of its answer, and the `number` of its run if it comes from fits."""
        if (shown := self.store.note(_SHOWN)) is not None:
            return shown
        # A store of format 2 kept just the runs that its folder showed.
        older = [run for run in self.store.runs() if not run.started]
        return {run.record.command: {"number": run.number, "basis": basis_of_run(run.record)} for run in older}

    def shown_runs(self) -> dict[str, StoredRun]:
        numbers = {entry["number"] for entry in self._shown().values()}
        return {run.record.command: run for run in self.store.runs() if run.number in numbers}

    def _stored_readings(self) -> dict[str, tuple[Reading, StoredRun]]:
        """Those that are shown, and can be read again from the store."""
        runs = self.shown_runs()
        found = {name: (reading_named(name), run) for name, run in runs.items()}
        for name, entry in READINGS.items():
            if MAIN in runs and not entry.takes_experiment and (options := self.store.note(name)) is not None:
                found[name] = reading_named(name, **options), runs[MAIN]
        return found

    def is_owned_by(self, name: str) -> bool:
        """Whether this reading may write `inputs/`, the summaries and fits.csv."""
        return name == MAIN or MAIN not in self._shown()

    def make_room(self, name: str, number: int | None, basis: Basis, inputs: Mapping[str, bytes] | None) -> None:
        """Remove what this reading's new answer outdates, so that an old answer is never taken for a new one."""
        shown, outdated = self._shown(), [name]
        for other, entry in READINGS.items():
            if entry.takes_experiment:
                if other != MAIN and (other not in shown or _conflict(shown[other]["basis"], basis)):
                    outdated.append(other)
            elif name == MAIN:
                outdated.append(other)
                self.store.set_note(other, None)
        self._clear(outdated)
        if self.is_owned_by(name):
            for file in ("summary.json", "summary.md", "fits.csv"):
                (self.path / file).unlink(missing_ok=True)
            if inputs is not None:
                write_inputs(inputs, self.path / INPUTS)
        kept = {other: entry for other, entry in shown.items() if other not in outdated}
        self.store.set_note(_SHOWN, kept | {name: {"number": number, "basis": basis}})

    def _switch_to(self, run: StoredRun) -> bool:
        """Returns whether the folder showed another run."""
        record = run.record
        if self._shown().get(record.command, {}).get("number") == run.number:
            return False
        self.make_room(record.command, run.number, basis_of_run(record), self.store.inputs(record) or {})
        return True

    def rebuild(self, run: StoredRun, output: Output, view: View) -> None:
        """Show this run, with its `output`, and write again all else that can be read from the store."""
        # A view that chooses nothing is refused before anything is removed.
        output.figures(view)
        self._switch_to(run)
        readings = self._stored_readings()
        asked, _ = readings.pop(run.record.command)
        for reading, other in readings.values():
            if other.record.command != MAIN:
                self.publish(reading, reading.read(self.store, other))
        self.publish(asked, output, run, view)
        for reading, other in readings.values():
            if other.number == run.number:
                self.publish(reading, reading.read(self.store, other))

    def add(self, reading: Reading, output: Output, run: StoredRun) -> None:
        """Publish a reading of a finished run beside that run's own report."""
        if self._switch_to(run):
            self.publish(main := reading_named(MAIN), main.read(self.store, run), run)
        self.publish(reading, output)
        self.store.set_note(reading.name, asdict(reading))

    def publish(self, reading: Reading, output: Output, run: StoredRun | None = None, view: View = EVERYTHING) -> None:
        if run and output.verdict and not run.record.without_divergent:
            self.store.set_verdict(run.number, output.verdict)
        self._clear([reading.name])
        is_owner = self.is_owned_by(reading.name)
        write_tables(self.path, {name: table for name, table in output.tables().items() if is_owner or name != "fits"})
        if is_owner:
            (self.path / "summary.md").write_text(markdown_summary(output.summary), encoding="utf-8")
            (self.path / "summary.json").write_text(json_summary(reading.name, output), encoding="utf-8")
        # The words do not wait for the plots.
        self.progress.show(output.summary, shown_path(self.path / PAGE))
        images: Images = []
        if self.plotter and not self.progress.is_interrupted:
            images = self.plotter.write(self.path / PLOTS, output.figures(view), self.progress.warn)
        parts = self._page_parts() | {reading.name: page_part(reading.name, output, view, images)}
        for name in [name for name, part in parts.items() if part is None]:
            other, its_run = self._stored_readings()[name]
            parts[name] = page_part(name, other.read(self.store, its_run), EVERYTHING, [])
        # What was just asked for comes first, but a run's verdict stays above what is added to it.
        self._write_page(parts, reading.name if READINGS[reading.name].takes_experiment else MAIN)

    def _page_parts(self) -> dict[str, PagePart | None]:
        """None for a part of an earlier release's page, which the store does not have yet."""
        if (parts := self.store.note(_PAGE)) is None:
            return dict.fromkeys(self._stored_readings())
        return {name: part and PagePart(*part) for name, part in parts.items()}

    def _write_page(self, parts: Mapping[str, PagePart | None], first: str = MAIN) -> None:
        self.store.set_note(_PAGE, dict(parts))
        if ordered := [part for name in dict.fromkeys([first, *READINGS]) if (part := parts.get(name))]:
            (self.path / PAGE).write_text(html_page(ordered), encoding="utf-8")
        else:
            (self.path / PAGE).unlink(missing_ok=True)

    def _clear(self, names: Collection[str]) -> None:
        for reading in map(reading_named, names):
            files = [f"{name}.csv" for name in reading.tables]
            files += [f"{PLOTS}/{name}.{format}" for name in reading.plots for format in FORMATS]
            for file in files:
                (self.path / file).unlink(missing_ok=True)
        with suppress(OSError):
            (self.path / PLOTS).rmdir()
        self._write_page({name: part for name, part in self._page_parts().items() if name not in names})
