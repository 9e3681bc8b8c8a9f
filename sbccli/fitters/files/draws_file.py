"""A user's draws, in CmdStan's CSV or as a plain table, read so that they can be written back with few changes."""

import csv
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from sbccli.errors import Location
from sbccli.experiment.files import SourceFile
from sbccli.experiment.table_layout import NUMBER, Layout, has_decimal_commas, layout, standard
from sbccli.fitters.files.columns import stan_names
from sbccli.values import Array

LONGEST_HEADER = 10**7
_METHODS = {"sample": "nuts", "pathfinder": "pathfinder", "laplace": "laplace"}
_SETTING = re.compile(r"^#\s*(\w+) ?= ?(.*?)(?: \(Default\))?[ \t]*\r?$", re.MULTILINE)
_WORDS = {"": math.nan, "na": math.nan, "true": 1.0, "false": 0.0}
_COMMENT_STARTS = frozenset(("#", "# ", "#\t", "#\r", "#\n"))


@dataclass(frozen=True)
class DrawsFile:
    file: SourceFile

    @cached_property
    def lines(self) -> list[str]:
        return self.file.text().splitlines(keepends=True)

    @cached_property
    def _layout(self) -> Layout:
        if self.lines and self.lines[0].startswith("# stan_version_major"):
            return Layout(0, ",")
        try:
            return layout(self.lines)
        except csv.Error as error:
            raise Location(self.file.shown).error(f"this is not CSV: {error}") from None

    @cached_property
    def _filled(self) -> list[int]:
        below = enumerate(self.lines[self._layout.header :], self._layout.header)
        filled = [at for at, line in below if line[:2] not in _COMMENT_STARTS and line.lstrip(' \t\r\n,;"')]
        if len(filled) < 3:
            raise Location(self.file.shown).error("it needs a row of column names and two draws or more")
        return filled

    @cached_property
    def settings(self) -> dict[str, str]:
        """CmdStan's, from the comments at the top; the first of each name."""
        return _settings(itertools.takewhile(_is_comment_or_blank, self.lines))

    @property
    def is_of_optimiser(self) -> bool:
        return self.settings.get("method") == "optimize"

    @property
    def method(self) -> str | None:
        """As an experiment would name it; None for a plain table."""
        method = self.settings.get("method")
        if self.is_of_optimiser:
            raise Location(self.file.shown).error("it holds the steps of an optimiser, not draws")
        return self.settings.get("algorithm", "meanfield") if method == "variational" else _METHODS.get(method or "")

    @cached_property
    def delimiter(self) -> str:
        return self._layout.delimiter

    @cached_property
    def decimal_commas(self) -> bool:
        return has_decimal_commas((cell for row in self.rows(self.draw_lines) for cell in row), self.delimiter)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return _columns(self.lines[self._filled[0]].rstrip("\r\n"), self.delimiter)

    @property
    def cells(self) -> tuple[str, ...]:
        """Stan's name for each column."""
        return stan_names(self.columns)

    @cached_property
    def draw_lines(self) -> Sequence[int]:
        """Without ADVI's first row, which is its mean, and saved warm-up."""
        skipped = int(self.settings.get("method") == "variational")
        if self.settings.get("save_warmup") in ("1", "true") and self.settings.get("algorithm") != "fixed_param":
            # RStan calls it `warmup`.
            skipped = self._thinned(self.count("num_warmup") or self.count("warmup"))
        return self._filled[1 + skipped :]

    def count(self, setting: str) -> int:
        """0 if it has no such setting."""
        return int(text) if (text := self.settings.get(setting, "")).isdecimal() else 0

    def _thinned(self, iterations: int) -> int:
        return math.ceil(iterations / (self.count("thin") or 1))

    def require_whole(self) -> None:
        """CmdStan says how many draws it will write, and ends each line."""
        method, count = self.settings.get("method"), len(self.draw_lines)
        promised = self._thinned(self.count("num_samples")) or self.count("output_samples") or self.count("draws")
        if count < promised:
            raise Location(self.file.shown).error(f"it is cut off, with {count:,} of its {promised:,} draws")
        lacks_ending = method == "pathfinder" and self._filled[-1] == len(self.lines) - 1
        if method and (lacks_ending or self.lines[self._filled[-1]][-1] not in "\r\n"):
            raise Location(self.file.shown, len(self.lines)).error("it is cut off")

    def rows(self, lines: Sequence[int]) -> Iterator[list[str]]:
        for at in lines:
            cells = _split(self.lines[at].rstrip("\r\n"), self.delimiter)
            if len(cells) != len(self.columns):
                raise Location(self.file.shown, at + 1).error(
                    f"this row has {len(cells)} cells, but the header has {len(self.columns)}"
                    + (", so the file may be cut off" if at == len(self.lines) - 1 else ""),
                    "start the file with one row of column names, and give every row a cell for each",
                )
            yield cells

    def numbers(self, columns: Sequence[int]) -> Array:
        """A row for each draw."""
        lines = [self.lines[at] for at in self.draw_lines]
        (first,) = self.rows(self.draw_lines[:1])
        # NumPy reads a regular table many times faster than the loop below, which can say where a fault lies.
        if "".join(lines).count(self.delimiter) == len(lines) * lines[0].count(self.delimiter):
            converters = {at: _number for at in columns if not NUMBER.fullmatch(first[at].strip())}
            with suppress(ValueError):
                return np.loadtxt(
                    lines, float, None, self.delimiter, converters, usecols=columns, ndmin=2, quotechar='"'
                )
        table = np.empty((len(lines), len(columns)))
        for numbers, line, cells in zip(table, self.draw_lines, self.rows(self.draw_lines), strict=True):
            for at, column in enumerate(columns):
                try:
                    numbers[at] = _number(standard(cells[column], self.decimal_commas))
                except ValueError:
                    where = Location(self.file.shown, line + 1, self.columns[column])
                    raise where.error(f"`{cells[column].strip()[:40]}` is not a number") from None
        return table

    def companions(self) -> list[Path]:
        """The files beside it that cmdstanpy needs to read it."""
        own = [self.file.path]
        if self.settings.get("method") == "laplace":
            own.append(self.file.path.with_name(Path(self.settings.get("mode", "mode.csv")).name))
        sidecars = [path.with_name(f"{path.stem}_{kind}.json") for path in own for kind in ("config", "metric")]
        return [path for path in (*own[1:], *sidecars) if path.is_file()]


def top_of(path: str) -> tuple[dict[str, str], str]:
    """CmdStan's settings and the first other line, without reading the rest. Raises OSError."""
    comments = []
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        while _is_comment_or_blank(line := file.readline(LONGEST_HEADER)):
            comments.append(line)
    return _settings(comments), line


def _is_comment_or_blank(line: str) -> bool:
    return line.startswith("#") or line.isspace()


def _settings(comments: Iterable[str]) -> dict[str, str]:
    return dict(reversed(_SETTING.findall("\n".join(comments))))


def _number(cell: str) -> float:
    text = cell.strip(' "').lower()
    # Python would read `1_0` as 10.
    return _WORDS[text] if text in _WORDS else float(text.replace("_", "?"))


@lru_cache(maxsize=16)
def _columns(header: str, delimiter: str) -> tuple[str, ...]:
    # Some programs leave the comma of `L[2,1]` unquoted.
    header = re.sub(r"\[[^\]]*\]", lambda index: index[0].replace(",", "\0"), header)
    return tuple(name.strip(' "').replace("\0", ",") for name in _split(header, delimiter))


def _split(line: str, delimiter: str) -> list[str]:
    """Cells as they are written, quotes and all."""
    if '"' not in line:
        return line.split(delimiter)
    return re.findall(rf'(?:^|{delimiter})((?:"[^"]*"|[^{delimiter}])*)', line)
