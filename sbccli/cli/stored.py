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

WIDENED = "widened"
"""The note that holds the options of the last `sbc widen`, until the run changes."""


@contextmanager
def stored_run(folder: Path, baseline: str | None = None) -> Iterator[tuple["Store", "RunRecord"]]:
    from sbccli.engine.folder import STORE, open_folder

    no_run = InputError(f"{folder} holds no run\nFix: give the directory that `sbc run` wrote, such as reports/<name>")
    if not (folder / STORE).is_file():
        raise no_run
    with open_folder(folder) as store:
        record = store.record()
        if record is None:
            raise no_run
        if baseline is not None:
            require_arms(record, "--baseline", [baseline])
            record = replace(record, baseline=baseline)
        yield store, record


def require_arms(record: "RunRecord", option: str, names: list[str]) -> None:
    known = dict.fromkeys(arm.name for _, arm in record.arms())
    for name in names:
        if name not in known:
            fix = suggest(name, known, f"choose from {listing(known)}")
            raise InputError(f"{option}: the run has no arm `{name}`\nFix: {fix}")
