"""Which answers a report directory shows. None may outlive the data that it describes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sbccli.engine.fingerprints import data_content, entries_content, expression_text, fingerprint
from sbccli.engine.inputs import INPUTS, write_inputs
from sbccli.engine.record import Basis, RunRecord
from sbccli.engine.store import Store, StoredRun
from sbccli.experiment.spec import Experiment
from sbccli.report.directory import clear_report

WIDENED = "widen"
"""The note that holds the options of the last `sbc widen`, until the run changes."""
QUESTIONS = ("design", "bias", "ensemble")
_SHOWN = "shown"


def basis_of(experiment: Experiment, folder: Path) -> Basis:
    # A Stan file counts through the fingerprints of its fits, which its comments do not change.
    files = [file for file in (experiment.file, *experiment.files) if file.path.suffix != ".stan"]
    accept = expression_text(experiment.accept.tree) if experiment.accept else None
    simulators = {}
    for scenario in experiment.scenarios:
        spec = scenario.simulator
        code = [file.digest for file in (spec.python, spec.stan and spec.stan.file) if file]
        if spec.entries or code:
            simulators[scenario.name] = fingerprint(entries_content(spec), code, accept, experiment.seed)
    return {
        "files": {os.path.relpath(file.path, folder): file.digest for file in files},
        "data": {scenario.name: fingerprint(data_content(scenario.data)) for scenario in experiment.scenarios},
        "simulators": simulators,
    }


def basis_of_run(record: RunRecord) -> Basis:
    return record.basis | {"fits": {f"{scenario.name}/{arm.name}": arm.fingerprint for scenario, arm in record.arms()}}


def _conflict(first: Basis, second: Basis) -> bool:
    for kind in first.keys() & second.keys():
        ours, theirs = first[kind], second[kind]
        shared = ours.keys() & theirs.keys()
        if any(ours[name] != theirs[name] for name in shared) or (ours and theirs and not shared and kind != "files"):
            return True
    return False


def _state(store: Store) -> dict[str, Any]:
    state = store.note(_SHOWN)
    if state is not None:
        return state
    # A store of format 2 kept just the runs that its folder showed.
    older = [run for run in store.runs() if not run.started]
    return {run.record.command: {"number": run.number, "basis": basis_of_run(run.record)} for run in older}


def shown_runs(store: Store) -> dict[str, StoredRun]:
    """By command."""
    numbers = {entry["number"] for entry in _state(store).values()}
    return {run.record.command: run for run in store.runs() if run.number in numbers}


def shows_a_run(store: Store) -> bool:
    return "run" in _state(store)


def make_way(
    folder: Path, store: Store, command: str, number: int | None, basis: Basis, inputs: Mapping[str, bytes] | None
) -> None:
    """Clear the folder for this command's answer. A run's report is only ever replaced by another run's.

    `number` is that of the stored run, if the answer comes from fits.
    """
    state = _state(store)
    stale = [name for name in QUESTIONS if name not in state or _conflict(state[name]["basis"], basis)]
    if command == "run":
        stale.append(WIDENED)
        store.set_note(WIDENED, None)
    is_owner = command == "run" or "run" not in state
    clear_report(folder, command, *stale, summaries=is_owner)
    kept = {name: entry for name, entry in state.items() if name not in stale}
    store.set_note(_SHOWN, kept | {command: {"number": number, "basis": basis}})
    if is_owner and inputs is not None:
        write_inputs(inputs, folder / INPUTS)


def switch_to(run: StoredRun, folder: Path, store: Store) -> bool:
    """Make way for a stored run, unless the folder shows it already. Returns whether it did."""
    command = run.record.command
    if _state(store).get(command, {}).get("number") == run.number:
        return False
    make_way(folder, store, command, run.number, basis_of_run(run.record), store.inputs(run.record) or {})
    return True
