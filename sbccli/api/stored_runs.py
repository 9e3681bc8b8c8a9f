"""The runs that a report folder keeps."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sbccli.api.report_folder import ReportFolder
from sbccli.errors import InputError
from sbccli.experiment.files import shown_path
from sbccli.readings.registry import MAIN
from sbccli.store.changes import changes
from sbccli.store.database import Store, StoredRun
from sbccli.store.folder import STORE, open_folder


@contextmanager
def stored_runs(folder: Path) -> Iterator[Store]:
    no_run = InputError(
        f"{shown_path(folder)} holds no run", "give the folder that `sbc run` wrote, such as reports/<name>"
    )
    if not (folder / STORE).is_file():
        raise no_run
    with open_folder(folder) as store:
        if not store.runs():
            raise no_run
        yield store


def chosen_run(store: Store, folder: Path, number: int | None) -> StoredRun:
    """Without a number: the latest calibration, or else the latest run of any kind."""
    runs = store.runs()
    if number is None:
        return next((run for run in reversed(runs) if run.record.command == MAIN), runs[-1])
    for run in runs:
        if run.number == number:
            return run
    shown = shown_path(folder)
    raise InputError(f"--run: {shown} has no run {number}", f"`sbc report {shlex.quote(shown)} --list` shows them")


def list_runs(folder: Path) -> list[dict[str, Any]]:
    with stored_runs(folder) as store:
        runs, rows = sorted(store.runs(), key=lambda run: run.number), []
        shown = {run.number for run in ReportFolder(folder, store).shown_runs().values()}
        for above, run in zip([None, *runs], runs, strict=False):
            record, keys = run.record, {arm.fingerprint for _, arm in run.record.arms()}
            row = {"run": run.number, "shown": run.number in shown, "started": run.started, "command": record.command}
            row |= {"experiment": record.experiment, "fits": sum(store.count(key, record.n_sims) for key in keys)}
            row |= {"planned": len(keys) * record.n_sims, "verdict": run.verdict}
            rows.append(row | {"changes": changes(above.record, record, store, folder) if above else ""})
    return rows
