"""Following the paths in an experiment file, and keeping a record of them."""

import copy
import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from sbccli.errors import suggest_key
from sbccli.experiment.document import Document, KeyPath
from sbccli.experiment.file_patterns import SCENARIO, SIM, FilePattern, find_files
from sbccli.experiment.files import SourceFile, read_file, shown_path
from sbccli.experiment.spec import DEFAULT, PythonFunction


class References:
    def __init__(self, document: Document, folder: Path, in_memory: Sequence[SourceFile]) -> None:
        self.document, self.folder = document, folder
        self.in_memory = {file.path: file for file in in_memory}
        self.paths: dict[KeyPath, Path] = {}
        self.files: dict[Path, SourceFile] = {}
        self.patterns: dict[KeyPath, str] = {}
        self.scenario = DEFAULT

    def within(self, document: Document, scenario: str) -> References:
        """The same record, for the document of one scenario or arm."""
        view = copy.copy(self)
        view.document, view.scenario = document, scenario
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

    def pattern(self, written: str, *key: str | int) -> FilePattern:
        """It may match nothing: a stored run must load when its files are gone."""
        where = self.document.at(*key)
        for placeholder in re.findall(r"\{[^{}/]*\}", written):
            if placeholder not in (SIM, SCENARIO):
                fix = suggest_key(placeholder, [SIM, SCENARIO], f"use `{SIM}`, `{SCENARIO}` and `*`")
                raise where.error(f"`{placeholder}` stands for nothing", fix)
        relative = os.path.expanduser(written.replace("\0", ""))
        pattern = os.path.normpath(os.path.join(glob.escape(str(self.folder)), relative))
        self.patterns[self.document.origin(key)] = pattern
        found = find_files(pattern.replace(SCENARIO, glob.escape(self.scenario)))
        return FilePattern(written.replace(SCENARIO, self.scenario), where, found)
