"""The checks run a user's simulator in the calling process, which may be a notebook that has modules of its own."""

import importlib
import sys
import threading
import types
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import NamespaceLoader
from pathlib import Path

from sbccli.experiment.file_reads import forget_reads
from sbccli.experiment.imports import is_installed
from sbccli.experiment.user_code import script_folders

_lock = threading.Lock()


@contextmanager
def as_in_a_new_process() -> Iterator[None]:
    """Hide the caller's modules, and afterwards forget all that the user's code has imported and opened.

    So the simulator imports its helpers as they now are on the disk, and only those enter a fingerprint.
    """
    with _lock:
        path, writes_no_bytecode, hidden = list(sys.path), sys.dont_write_bytecode, _remove_own_modules()
        importlib.invalidate_caches()
        try:
            yield
        finally:
            _remove_own_modules()
            sys.modules.update(hidden)
            sys.path[:], sys.dont_write_bytecode = path, writes_no_bytecode
            script_folders.clear()
            forget_reads()


def _remove_own_modules() -> dict[str, types.ModuleType]:
    own = [name for name, module in list(sys.modules.items()) if name != "__main__" and _is_own(module)]
    return {name: sys.modules.pop(name) for name in own}


def _is_own(module: object) -> bool:
    """A compiled module is left alone, since it cannot be imported twice."""
    attributes = getattr(module, "__dict__", {})
    if isinstance(file := attributes.get("__file__"), str):
        return file.endswith(".py") and not is_installed(Path(file))
    spec = attributes.get("__spec__")
    if spec is None or not isinstance(spec.loader, NamespaceLoader):
        return False
    return not any(is_installed(Path(folder)) for folder in spec.submodule_search_locations)
