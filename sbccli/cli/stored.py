"""Opening the run in a report directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from sbccli.errors import InputError, listing, suggest

if TYPE_CHECKING:
    from sbccli.engine.record import RunRecord
    from sbccli.engine.store import Store

WIDENED = "widen"
"""The note that holds the options of the last `sbc widen`, until the run changes."""


def _no_run(folder: Path) -> InputError:
    return InputError(f"{folder} holds no run\nFix: give the directory that `sbc run` wrote, such as reports/<name>")


@contextmanager
def stored(folder: Path) -> Iterator["Store"]:
    from sbccli.engine.folder import STORE, open_folder

    if not (folder / STORE).is_file():
        raise _no_run(folder)
    with open_folder(folder) as store:
        yield store


def run_in(store: "Store", folder: Path, baseline: str | None = None) -> "RunRecord":
    record = store.record()
    if record is None and store.record("bias"):
        raise InputError(
            f"{folder} holds `sbc bias`, whose truth may be fixed or from another model; this needs truths from the "
            "distribution that the fit updates\nFix: give the directory that `sbc run` wrote"
        )
    if record is None:
        raise _no_run(folder)
    if baseline is None:
        return record
    require_arms(record, "--baseline", [baseline])
    return replace(record, baseline=baseline)


def require_arms(record: "RunRecord", option: str, names: list[str]) -> None:
    known = dict.fromkeys(arm.name for _, arm in record.arms())
    for name in names:
        if name not in known:
            fix = suggest(name, known, f"choose from {listing(known)}")
            raise InputError(f"{option}: the run has no arm `{name}`\nFix: {fix}")
