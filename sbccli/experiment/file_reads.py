"""Noting the files that a user's Python imports or opens as it runs, since they are part of what produced a fit.

Python reports each to an audit hook. A module is imported, and often a file is read, only once in a process, so the
record is the process's own, and is then shared out among the scripts that could have caused each read.
"""

import hashlib
import os
import re
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from sbccli.experiment.files import SourceFile
from sbccli.experiment.imports import is_installed

MIRROR = "SBC_MIRROR"
"""On a cluster, this variable names the folder under which the launcher's files are laid out."""
MISSING = "missing"
OUTPUT = "output"
"""In place of a digest: the code itself writes this file, so it is no input."""

_SYSTEM = re.compile(r"/(proc|sys|dev|etc|run|usr|bin|lib|lib64|var/(lib|cache)|System|Library|private/etc)/")
_CACHED = re.compile(r"__pycache__/(\w+)\.[^/]*\.pyc$")
# The times of files come from a coarser clock.
CLOCK_SLACK = 0.01


class FileRead(NamedTuple):
    script: str
    """The digest of the script from whose folder `path` starts; empty if it starts from the working folder."""
    path: str
    absolute: str
    digest: str


def digest_of(path: Path | str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return MISSING


class _Read(NamedTuple):
    script: Path
    path: str
    as_written: str
    """Empty unless it was opened relative to the working folder."""
    modules: frozenset[str]
    """Those that were running, and the file itself."""
    digest: str = ""


@dataclass
class _Watcher:
    script: Path | None = None
    reads: list[_Read] = field(default_factory=list)
    pending: dict[str, _Read] = field(default_factory=dict)
    stamps: dict[tuple[Path, str], tuple[int, int] | None] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)
    reported: dict[str, int] = field(default_factory=dict)
    since: float = 0.0
    folder: str = ""

    def begin(self, script: Path) -> None:
        if not self.since:
            self.since, self.folder = time.time(), os.getcwd()
            _add_hook()
        self.script = script

    def hook(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self.script is None:
            return
        if event == "open":
            self.note(arguments[0], is_written=bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))
        elif event in ("import", "os.rename"):
            # The file of a compiled module, or the new name of what was written.
            self.note(arguments[1], is_written=event == "os.rename")
        elif event in ("subprocess.Popen", "sqlite3.connect"):
            words = arguments[1] if event == "subprocess.Popen" else arguments
            # A shell gets its whole command as one argument.
            in_commands = [part.strip("\"'") for word in words if isinstance(word, str) for part in word.split()]
            for word in (*words, *in_commands):
                if isinstance(word, str | os.PathLike) and os.path.isfile(word):
                    self.note(word, is_written=False)

    def note(self, opened: Any, *, is_written: bool) -> None:
        if self.script is None or not isinstance(opened, str | bytes | os.PathLike):
            return
        name = _CACHED.sub(r"\1.py", os.fsdecode(opened))
        path = os.path.abspath(name)
        if not _is_the_users(path, self.script.parent):
            return
        if is_written:
            self.written.add(path)
        if not is_written or (self.script, path) in self.stamps:
            frame, modules = sys._getframe(), {path}
            while frame.f_back:
                frame = frame.f_back
                modules.add(frame.f_code.co_filename)
            is_relative = not os.path.isabs(name) and os.getcwd() == self.folder
            self.pending[path] = _Read(self.script, path, name if is_relative else "", frozenset(modules))

    def end(self, start: float, *, has_failed: bool) -> None:
        self.script = None
        while self.pending:
            _, read = self.pending.popitem()
            with suppress(OSError):
                self.keep(read, start, has_failed)

    def keep(self, read: _Read, start: float, has_failed: bool) -> None:
        key, status = (read.script, read.path), os.stat(read.path) if os.path.exists(read.path) else None
        if read.path in self.written:
            if self.stamps.pop(key, False) is not False:
                self.reads.append(read._replace(digest=OUTPUT))
            return
        if status is None and (has_failed or read.path.startswith(tempfile.gettempdir() + "/tmp")):
            # A call that fails for want of a file is made again anyway.
            return
        if status and (not stat.S_ISREG(status.st_mode) or self.is_made_by_the_code(read.path, status, start)):
            return
        stamp = (status.st_mtime_ns, status.st_size) if status else None
        if key not in self.stamps or (self.stamps[key] != stamp and not read.path.endswith(".py")):
            self.stamps[key] = stamp
            self.reads.append(read._replace(digest=digest_of(read.path)))

    def is_made_by_the_code(self, path: str, status: os.stat_result, start: float) -> bool:
        """What its child processes write passes no hook, but shows in the file's time."""
        if path.startswith(tempfile.gettempdir() + os.sep):
            start = self.since
        return not path.endswith(".py") and start - CLOCK_SLACK <= status.st_ctime <= time.time() + CLOCK_SLACK


def _is_the_users(path: str, folder: Path) -> bool:
    if "/site-packages/" in path or is_installed(Path(path)) or path.startswith(f"{Path.home()}/.cache/"):
        return False
    is_settings = path.startswith(f"{Path.home()}/.") and not str(folder).startswith(f"{Path.home()}/.")
    return not is_settings and (path.startswith(f"{folder}/") or not _SYSTEM.match(path))


_watcher = _Watcher()


@cache
def _add_hook() -> None:
    """Python cannot remove a hook, so one serves all the watchers of a process."""
    # It is still called while Python shuts down, when the module's variables are None.
    sys.addaudithook(lambda event, arguments: _watcher.hook(event, arguments) if _watcher else None)


def forget_reads() -> None:
    global _watcher
    _watcher = _Watcher()


@contextmanager
def watching(script: SourceFile) -> Iterator[None]:
    start, has_failed = time.time(), True
    _watcher.begin(script.path)
    try:
        yield
        has_failed = False
    finally:
        _watcher.end(start, has_failed=has_failed)


@dataclass(frozen=True)
class UserCode:
    """The Python behind some datasets or fits."""

    scripts: tuple[SourceFile, ...] = ()
    fingerprinted: tuple[SourceFile, ...] = ()
    """The modules that the checks saw it import."""
    neighbours: tuple[SourceFile, ...] = ()
    """Further modules that it may import."""

    @cached_property
    def _known(self) -> set[str]:
        return {str(file.path) for file in (*self.scripts, *self.fingerprinted)}

    def reads(self, since_last_for: str | None = None) -> list[FileRead]:
        """What it has read in this process; with a key, only what was not yet reported under that key."""
        start = _watcher.reported.get(since_last_for or "", 0)
        if since_last_for:
            _watcher.reported[since_last_for] = len(_watcher.reads)
        if not self.scripts or start == len(_watcher.reads):
            return []
        scripts = {script.path: script for script in self.scripts}
        modules = self._known | {str(file.path) for file in self.neighbours}
        return [
            self.described(read.path, read.digest, scripts.get(read.script), read.as_written)
            for read in _watcher.reads[start:]
            if read.path not in self._known and (read.script in scripts or read.modules & modules)
        ]

    def described(self, path: str, digest: str, script: SourceFile | None = None, as_written: str = "") -> FileRead:
        if as_written:
            return FileRead("", as_written, "", digest)
        script, mirror = script or self.scripts[0], os.environ.get(MIRROR, "")
        path, folder = (place.removeprefix(mirror) for place in (path, str(script.path.parent)))
        return FileRead(script.digest, os.path.relpath(path, folder), path, digest)

    def locate(self, read: FileRead) -> Path:
        """Where the code would find that file now: it may have moved with its script."""
        folder = next((script.path.parent for script in self.scripts if script.digest == read.script), Path())
        path = folder / read.path
        is_outside = read.path.startswith("..") and read.absolute
        return Path(read.absolute) if is_outside and not path.exists() else path
