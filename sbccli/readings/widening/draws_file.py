"""A user's draws, in CmdStan's CSV or as a plain table, read so that they can be written back with few changes."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sbccli.errors import Location
from sbccli.experiment.files import SourceFile
from sbccli.experiment.table_layout import Layout, has_decimal_commas, layout

_METHODS = {"sample": "nuts", "pathfinder": "pathfinder", "laplace": "laplace"}


def cell_name(column: str) -> str:
    """`theta.2.1` from CmdStan, `theta.2.1.` from R's read.csv and `theta[2, 1]` are all `theta[2,1]`."""
    name = "".join(column.split())
    match = re.fullmatch(r"([A-Za-z]\w*)((?:\.[0-9]+)+)\.?", name)
    return f"{match[1]}[{match[2][1:].replace('.', ',')}]" if match else name


@dataclass(frozen=True)
class DrawsFile:
    file: SourceFile

    @cached_property
    def lines(self) -> list[str]:
        return re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", self.file.text())

    @cached_property
    def _layout(self) -> Layout:
        try:
            return layout(self.lines)
        except csv.Error as error:
            raise Location(self.file.shown).error(f"this is not CSV: {error}") from None

    @cached_property
    def _filled(self) -> list[int]:
        below = enumerate(self.lines[self._layout.header :], self._layout.header)
        filled = [at for at, line in below if line.strip(' \t\r\n,;"') and not re.match(r"#(\s|$)", line)]
        if len(filled) < 3:
            raise Location(self.file.shown).error("it needs a row of column names and two draws or more")
        return filled

    @cached_property
    def settings(self) -> dict[str, str]:
        """CmdStan's, from the comments at the top; the first of each name."""
        pairs = (re.match(r"#\s*(\w+) ?= ?(.*?)( \(Default\))?\s*$", line) for line in self.lines[: self._filled[0]])
        return {pair[1]: pair[2] for pair in reversed(list(filter(None, pairs)))}

    @property
    def method(self) -> str | None:
        """As an experiment would name it; None for a plain table."""
        method = self.settings.get("method")
        if method == "optimize":
            raise Location(self.file.shown).error("it holds the steps of an optimiser, not draws")
        return self.settings.get("algorithm", "meanfield") if method == "variational" else _METHODS.get(method or "")

    @property
    def delimiter(self) -> str:
        return self._layout.delimiter

    @cached_property
    def decimal_commas(self) -> bool:
        return has_decimal_commas((cell for row in self.rows(self.draw_lines) for cell in row), self.delimiter)

    @cached_property
    def columns(self) -> list[str]:
        # Some programs leave the comma of `L[2,1]` unquoted.
        header = re.sub(r"\[[^\]]*\]", lambda index: index[0].replace(",", "\0"), self.lines[self._filled[0]])
        return [name.strip(' "').replace("\0", ",") for name in self.split(header.rstrip("\r\n"))]

    def split(self, line: str) -> list[str]:
        """Cells as they are written, quotes and all."""
        if '"' not in line:
            return line.split(self.delimiter)
        return re.findall(rf'(?:^|{self.delimiter})((?:"[^"]*"|[^{self.delimiter}])*)', line)

    @cached_property
    def draw_lines(self) -> Sequence[int]:
        """Without ADVI's first row, which is its mean, and saved warm-up."""
        skipped = int(self.settings.get("method") == "variational")
        if self.settings.get("save_warmup") in ("1", "true") and self.settings.get("algorithm") != "fixed_param":
            skipped = -(-int(self.settings.get("num_warmup", 0)) // int(self.settings.get("thin", 1)))
        return self._filled[1 + skipped :]

    def rows(self, lines: Sequence[int]) -> Iterator[list[str]]:
        for at in lines:
            cells = self.split(self.lines[at].rstrip("\r\n"))
            if len(cells) != len(self.columns):
                raise Location(self.file.shown, at + 1).error(
                    f"this row has {len(cells)} cells, but the header has {len(self.columns)}",
                    "start the file with one row of column names, and give every row a cell for each",
                )
            yield cells

    def companions(self) -> list[Path]:
        """The files beside it that cmdstanpy needs to read it."""
        own = [self.file.path]
        if self.settings.get("method") == "laplace":
            own.append(self.file.path.with_name(Path(self.settings.get("mode", "mode.csv")).name))
        sidecars = [path.with_name(f"{path.stem}_{kind}.json") for path in own for kind in ("config", "metric")]
        return [path for path in (*own[1:], *sidecars) if path.is_file()]
