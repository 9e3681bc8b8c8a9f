"""Loading and calling the Python files that an experiment names."""

import ast
import builtins
import re
import signal
import sys
import sysconfig
import threading
import traceback
import types
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sbccli.errors import InputError, Location, suggest
from sbccli.experiment.data import Data
from sbccli.experiment.files import SourceFile, read_file, shown_path
from sbccli.experiment.spec import PythonFunction
from sbccli.values import Value

LONGEST_ALARM = 1e8
script_folders: set[str] = set()
"""The entries of `sys.path` that only `load_module` put there."""


class UserCodeError(Exception):
    """The user's code raised; the message gives its file, line and error."""


class OutOfTime(BaseException):
    """Not an Exception, so that the user's own handlers let it through."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Interrupts Python code. Compiled code, and code off the main thread, is left for the executor to end."""

    def interrupt(*_: object) -> None:
        raise OutOfTime

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, min(seconds, LONGEST_ALARM))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def load_module(file: SourceFile) -> types.ModuleType:
    """Run the content that was read with the experiment. Like a script, it can import its neighbours."""
    name = _module_name(file)
    if name not in sys.modules:
        module = types.ModuleType(name)
        module.__file__ = str(file.path)
        sys.dont_write_bytecode = True
        script_folders.update({str(file.path.parent)} - set(sys.path))
        sys.path.insert(0, str(file.path.parent))
        sys.modules[name] = module
        try:
            call(lambda: exec(compile(file.content, file.path, "exec"), module.__dict__), file)
        except UserCodeError as error:
            del sys.modules[name]
            raise InputError(str(error)) from None
    return sys.modules[name]


def _module_name(file: SourceFile) -> str:
    return f"_sbc_{file.digest[:16]}_{zlib.crc32(bytes(file.path))}"


def load_function(function: PythonFunction, parameters: str) -> Callable[..., Any]:
    module, name = load_module(function.file), function.name
    if not callable(getattr(module, name, None)):
        defined = [known for known, value in vars(module).items() if callable(value)]
        raise function.where.error(
            f"{function.file.shown} has no function `{name}`",
            suggest(name, defined, f"define `{name}({parameters}) -> dict`"),
        )
    return getattr(module, name)


def call(function: Callable[..., Any], file: SourceFile, *arguments: Any, **keywords: Any) -> Any:
    try:
        return function(*arguments, **keywords)
    except SyntaxError as error:
        raise UserCodeError(f"{shown_path(Path(error.filename or file.path))}:{error.lineno}: {error.msg}") from error
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file.path)]
        where = Location(file.shown, frames[-1].lineno if frames else None)
        raise UserCodeError(f"{where}: {type(error).__name__}: {error}") from error


def blames_surroundings(message: str) -> bool:
    """Whether `call` reported an error that may not recur on another day or machine, such as a missing file."""
    raised = (getattr(builtins, name, Exception) for name in re.findall(r": (\w+Error):", message))
    return any(issubclass(error, OSError | ImportError | MemoryError) for error in raised)


def for_python(values: Mapping[str, Value]) -> dict[str, Any]:
    """Plain numbers for scalars, and copies of arrays, so that code which changes its input harms nothing."""
    return {name: _for_python(value) for name, value in values.items()}


def _for_python(value: Value) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_for_python, value))
    return value.item() if np.ndim(value) == 0 else value.copy()


class WatchedData(dict[str, Any]):
    """Notes the names that are looked up. Going through all of them counts as reading all."""

    reads: set[str]

    @classmethod
    def of(cls, data: dict[str, Any], reads: set[str]) -> "WatchedData":
        watched = cls(data)
        watched.reads = reads
        return watched

    def __getitem__(self, name: str) -> Any:
        self.reads.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.reads.add(name)
        return super().get(name, default)

    def pop(self, name: str, *default: Any) -> Any:
        self.reads.add(name)
        return super().pop(name, *default)

    def __iter__(self) -> Iterator[str]:
        self.reads.update(super().keys())
        return super().__iter__()

    def keys(self) -> Any:
        self.reads.update(super().keys())
        return super().keys()

    def items(self) -> Any:
        self.reads.update(super().keys())
        return super().items()

    def values(self) -> Any:
        self.reads.update(super().keys())
        return super().values()


def data_for_python(data: Data) -> dict[str, Any]:
    return data.labels | for_python(data.values)


def imported_files() -> list[SourceFile]:
    """The source of every module so far imported, but for Python's own and installed packages."""
    ours = Path(__file__).parents[1]
    paths = {
        Path(module.__dict__["__file__"])
        for name, module in list(sys.modules.items())
        if not name.startswith(("_sbc_", "__main__"))
        and isinstance(getattr(module, "__dict__", {}).get("__file__"), str)
    }
    installed = {
        ours,
        Path(sysconfig.get_path("stdlib")),
        *(Path(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix)),
    }
    return [
        read_file(path, Location(shown_path(path)))
        for path in sorted(paths)
        if path.suffix == ".py" and path.is_file() and not installed & set(path.parents)
        if not {"site-packages", "dist-packages"} & set(path.parts)
    ]


def imported_libraries(files: Iterable[SourceFile]) -> set[str]:
    """Those that these files import by name."""
    names = set()
    for node in (node for file in files for node in ast.walk(ast.parse(file.content))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.add(node.module)
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names - {"sbccli"}


def imported_versions(files: Iterable[SourceFile]) -> dict[str, str]:
    """Of those of their libraries that are loaded."""
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in sorted(imported_libraries(files))}
    return {name: version for name, version in found.items() if isinstance(version, str)}


@cache
def require_unchanged(files: tuple[SourceFile, ...]) -> None:
    """A worker imports from the disk, so it checks once that it will run the code that the launcher saw."""
    for file in files:
        if read_file(file.path, Location(file.shown)) != file:
            raise Location(file.shown).error("it changed while sbc was running", "run the same command again")
