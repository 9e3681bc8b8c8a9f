"""Following the paths in an experiment file, and keeping a record of them."""

import copy
import os
from collections.abc import Sequence
from pathlib import Path

from sbccli.experiment.document import Document, KeyPath
from sbccli.experiment.files import SourceFile, read_file, shown_path
from sbccli.experiment.spec import PythonFunction


class References:
    def __init__(self, document: Document, folder: Path, in_memory: Sequence[SourceFile]) -> None:
        self.document, self.folder = document, folder
        self.in_memory = {file.path: file for file in in_memory}
        self.paths: dict[KeyPath, Path] = {}
        self.files: dict[Path, SourceFile] = {}

    def within(self, document: Document) -> References:
        """The same record, for the document of one scenario or arm."""
        view = copy.copy(self)
        view.document = document
        return view

    def _resolve(self, written: str, key: KeyPath) -> Path:
        key = self.document.origin(key)
        self.paths[key] = Path(os.path.abspath(self.folder / os.path.expanduser(written.replace("\0", ""))))
        return self.paths[key]

    def file(self, written: str, *key: str | int) -> SourceFile:
        path = self._resolve(written, key)
        if path not in self.files:
            self.files[path] = self.in_memory.get(path) or read_file(path, self.document.at(*key))
        return self.files[path]

    def function(self, written: str, *key: str | int) -> PythonFunction:
        where = self.document.at(*key)
        path, _, name = (part.strip() for part in written.rpartition(":"))
        if not path or not name.isidentifier():
            raise where.error(f"`{written}` names no function", "write `file.py:function`")
        file = self.file(path, *key)
        self.paths[self.document.origin(key)] = file.path.with_name(f"{file.path.name}:{name}")
        return PythonFunction(file, name, where)

    def directory(self, written: str, *key: str | int) -> Path:
        path = self._resolve(written, key)
        if not os.path.isdir(path):
            raise self.document.at(*key).error(f"there is no folder {shown_path(path)}")
        return path
