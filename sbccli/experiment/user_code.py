"""Loading and calling the Python files that an experiment names."""

import sys
import traceback
import types
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sbccli.errors import InputError, Location
from sbccli.experiment.data import Data
from sbccli.experiment.files import SourceFile, read_file, shown_path
from sbccli.values import Value


class UserCodeError(Exception):
    """The user's code raised; the message gives its file, line and error."""


def load_module(file: SourceFile) -> types.ModuleType:
    """Run the content that was read with the experiment. Like a script, it can import its neighbours."""
    name = f"_sbc_{file.digest[:16]}"
    if name not in sys.modules:
        module = types.ModuleType(name)
        module.__file__ = str(file.path)
        sys.dont_write_bytecode = True
        sys.path.insert(0, str(file.path.parent))
        sys.modules[name] = module
        try:
            call(lambda: exec(compile(file.content, file.path, "exec"), module.__dict__), file)
        except UserCodeError as error:
            del sys.modules[name]
            raise InputError(str(error)) from None
    return sys.modules[name]


def call(function: Callable[..., Any], file: SourceFile, *arguments: Any, **keywords: Any) -> Any:
    try:
        return function(*arguments, **keywords)
    except SyntaxError as error:
        raise UserCodeError(f"{shown_path(Path(error.filename or file.path))}:{error.lineno}: {error.msg}") from error
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file.path)]
        where = Location(file.shown, frames[-1].lineno if frames else None)
        raise UserCodeError(f"{where}: {type(error).__name__}: {error}") from error


def for_python(values: Mapping[str, Value]) -> dict[str, Any]:
    """Plain numbers for scalars, and copies of arrays, so that code which changes its input harms nothing."""
    return {name: _for_python(value) for name, value in values.items()}


def _for_python(value: Value) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_for_python, value))
    return value.item() if np.ndim(value) == 0 else value.copy()


def data_for_python(data: Data) -> dict[str, Any]:
    return {name: other.raw for name, other in data.others.items()} | for_python(data.values)


def imported_files(folders: set[Path]) -> list[SourceFile]:
    """The source of every module so far imported from under these folders, installed packages apart."""
    ours = Path(__file__).parents[1]
    paths = {
        Path(module.__dict__["__file__"])
        for name, module in list(sys.modules.items())
        if not name.startswith(("_sbc_", "__main__"))
        and isinstance(getattr(module, "__dict__", {}).get("__file__"), str)
    }
    installed = {ours, *(Path(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix))}
    return [
        read_file(path, Location(shown_path(path)))
        for path in sorted(paths)
        if path.suffix == ".py" and folders & set(path.parents) and not installed & set(path.parents)
        if "site-packages" not in path.parts
    ]


@cache
def require_unchanged(files: tuple[SourceFile, ...]) -> None:
    """A worker imports from the disk, so it checks once that it will run the code that the launcher saw."""
    for file in files:
        if read_file(file.path, Location(file.shown)) != file:
            raise Location(file.shown).error("it changed while sbc was running", "run the same command again")
