"""Loading and calling the Python files that an experiment names."""

import errno
import multiprocessing
import os
import signal
import sys
import threading
import traceback
import types
import zlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from subprocess import TimeoutExpired
from typing import Any

import numpy as np

from sbccli.errors import InputError, Location, SimulationError, suggest_key
from sbccli.experiment.data import Data
from sbccli.experiment.file_reads import watching
from sbccli.experiment.files import SourceFile, shown_path
from sbccli.experiment.spec import PythonFunction
from sbccli.values import Value

LONGEST_ALARM = 1e8
LONGEST_CHAIN = 10
PICKLED_CODE = "<dynamic-code>"
"""The file name of a function that was given as a callable, as cloudpickle has it. Its lines count from its first."""

_TRANSIENT = (OSError, ImportError, MemoryError, TimeoutExpired, BrokenExecutor, multiprocessing.TimeoutError)
_SHORTAGES = (errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.ENOSPC)

out_of_resources = threading.Event()
"""Set once the user's code has run out of memory, files or scratch space, which its earlier calls may have used up."""
script_folders: set[str] = set()
"""The entries of `sys.path` that only `load_module` put there."""


class UserCodeError(Exception):
    """The user's code raised; the message gives its file, line and error."""

    @property
    def is_transient(self) -> bool:
        return any(isinstance(cause, _TRANSIENT) for cause in _causes(self))

    def during(self, signature: str) -> SimulationError:
        return SimulationError(f"{self} (in `{signature}`)", is_transient=self.is_transient)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(LONGEST_CHAIN):
        if error is not None:
            yield error
            error = error.__cause__


def _is_shortage(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno in _SHORTAGES)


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
        module = module_from_spec(ModuleSpec(name, SourceFileLoader(name, str(file.path))))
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
            suggest_key(name, defined, f"define `{name}({parameters}) -> dict`"),
        )
    return getattr(module, name)


def call(function: Callable[..., Any], file: SourceFile, *arguments: Any, **keywords: Any) -> Any:
    process = os.getpid()
    try:
        with watching(file):
            return function(*arguments, **keywords)
    except SyntaxError as error:
        raise UserCodeError(f"{shown_path(error.filename or file.path)}:{error.lineno}: {error.msg}") from error
    except (Exception, SystemExit) as error:
        if os.getpid() != process:
            os._exit(error.code if isinstance(error, SystemExit) and isinstance(error.code, int) else 1)
        if any(map(_is_shortage, _causes(error))):
            out_of_resources.set()
        where = Location(file.shown)
        for frame in traceback.extract_tb(error.__traceback__):
            if frame.filename == PICKLED_CODE:
                where = Location(f"<function {frame.name}>", frame.lineno)
            elif frame.filename == str(file.path):
                where = Location(file.shown, frame.lineno)
        raise UserCodeError(f"{where}: {type(error).__name__}: {error}") from error
    finally:
        # A child that the code forked must never carry on as a second sbc.
        if os.getpid() != process:
            os._exit(0)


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
    def of(cls, data: dict[str, Any], reads: set[str]) -> WatchedData:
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
