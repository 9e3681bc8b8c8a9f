"""Opening the run in a report directory."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from sbccli.errors import InputError, listing, suggest_key

if TYPE_CHECKING:
    from sbccli.engine.record import RunRecord
    from sbccli.engine.store import Store, StoredRun


def _no_run(folder: Path) -> InputError:
    return InputError(f"{folder} holds no run\nFix: give the directory that `sbc run` wrote, such as reports/<name>")


@contextmanager
def stored(folder: Path) -> Iterator["Store"]:
    from sbccli.engine.folder import STORE, open_folder

    if not (folder / STORE).is_file():
        raise _no_run(folder)
    with open_folder(folder) as store:
        yield store


def chosen_run(store: "Store", folder: Path, number: int | None) -> "StoredRun":
    """Without a number: the latest of `sbc run`, or else of any command."""
    runs = store.runs()
    if not runs:
        raise _no_run(folder)
    if number is None:
        return next((run for run in reversed(runs) if run.record.command == "run"), runs[-1])
    for run in runs:
        if run.number == number:
            return run
    raise InputError(
        f"--run: {folder} has no run {number}\nFix: `sbc report {shlex.quote(str(folder))} --list` shows them"
    )


def calibration_in(run: "StoredRun", folder: Path, baseline: str | None) -> "RunRecord":
    record = run.record
    if record.command == "bias":
        raise InputError(
            f"{folder} holds `sbc bias`, whose truth may be fixed or from another model; this needs truths from the "
            "distribution that the fit updates\nFix: give the directory that `sbc run` wrote"
        )
    if record.command != "run":
        raise InputError(
            f"{folder} holds no run of `sbc run` as number {run.number}, but one of `sbc {record.command}`\n"
            f"Fix: `sbc report {shlex.quote(str(folder))} --list` shows its runs"
        )
    if baseline is None:
        return record
    require_arms(record, "--baseline", [baseline])
    return replace(record, baseline=baseline)


def require_arms(record: "RunRecord", option: str, names: list[str]) -> None:
    known = dict.fromkeys(arm.name for _, arm in record.arms())
    for name in names:
        if name not in known:
            fix = suggest_key(name, known, f"choose from {listing(known)}")
            raise InputError(f"{option}: the run has no arm `{name}`\nFix: {fix}")
