"""The files that an experiment names, read once so that what runs, what is hashed and what is copied agree."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from sbccli.errors import Location, suggest_key

MEGABYTE = 2**20
LARGEST_FILE = 500 * MEGABYTE
# The script that stands for a callable has its pickle and its source on lines that start like this. They can differ
# between sessions, so the script also has a digest of the callable, and they do not count.
PICKLE_LINE, SOURCE_LINE = "_PICKLED_BY_SBC = ", "# sbc| "
_UNSTABLE_LINES = re.compile(f"^({PICKLE_LINE}|{re.escape(SOURCE_LINE)}).*\n".encode(), re.MULTILINE)


@dataclass(frozen=True)
class SourceFile:
    path: Path
    """Absolute."""
    content: bytes = field(repr=False)

    @cached_property
    def digest(self) -> str:
        content = _UNSTABLE_LINES.sub(b"", self.content) if self.path.suffix == ".py" else self.content
        return hashlib.sha256(content).hexdigest()

    @property
    def shown(self) -> str:
        return shown_path(self.path)

    def text(self) -> str:
        try:
            return self.content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = self.content.count(b"\n", 0, error.start) + 1
            raise Location(self.shown, line).error("this is not UTF-8 text", "save the file as UTF-8") from None


def shown_path(path: Path | str) -> str:
    """The shorter way to write a path."""
    return min(os.path.relpath(path), os.path.abspath(path), key=len)


def read_file(path: Path, where: Location, largest: int = LARGEST_FILE) -> SourceFile:
    path = Path(os.path.abspath(path))
    try:
        if not path.is_file():
            siblings = [other.name for other in path.parent.glob("*") if other.is_file()]
            raise where.error(f"there is no file {shown_path(path)}", suggest_key(path.name, siblings))
        if path.stat().st_size > largest:
            raise where.error(f"{shown_path(path)} is larger than {largest // MEGABYTE} MB")
        return SourceFile(path, path.read_bytes())
    except OSError as error:
        raise where.error(f"cannot read {shown_path(path)}: {error.strerror}") from None
