"""The report directory: who may write to it, and the store inside."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sbccli.errors import InputError
from sbccli.experiment.file_reads import digest_of
from sbccli.experiment.files import shown_path
from sbccli.store.database import Store, open_store
from sbccli.store.inputs import INPUTS

STORE = "store.sqlite"
LOCK = ".sbc-lock"


def check_usable(folder: Path) -> None:
    """Refuse a folder whose files a report might overwrite."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{shown_path(folder)} is a file", "give a folder to --out")
    if folder.is_dir() and not (folder / STORE).exists() and any(path.name != LOCK for path in folder.iterdir()):
        raise InputError(f"{shown_path(folder)} is not empty, and sbc did not make it", "choose another --out")


@contextmanager
def open_folder(folder: Path, *, fresh: bool = False) -> Iterator[Store]:
    from filelock import FileLock, Timeout

    check_usable(folder)
    lock = FileLock(folder / LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"another sbc is using {shown_path(folder)}", "wait for it, or choose another --out") from None
    except OSError as error:
        raise InputError(f"cannot write to {shown_path(folder)}: {error.strerror}", "choose another --out") from None
    try:
        if fresh:
            # Opening it first proves that it is ours to delete.
            with open_store(folder / STORE):
                pass
            (folder / STORE).unlink()
        with open_store(folder / STORE) as store:
            _keep_older_inputs(store, folder)
            yield store
    finally:
        lock.release()


def _keep_older_inputs(store: Store, folder: Path) -> None:
    """Before format 3, `inputs/` was the only copy, and the next run would replace it."""
    for run in store.runs():
        paths = {name: folder / INPUTS / name for name in run.record.input_hashes if not run.started}
        store.add_inputs(
            {
                name: path.read_bytes()
                for name, path in paths.items()
                if path.is_file() and digest_of(path) == run.record.input_hashes[name]
            }
        )
    store.commit()
