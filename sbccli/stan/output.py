"""Reading CmdStan's CSV. Only the rows and columns asked for become numbers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import stanio

from sbccli.values import Array, Values


@lru_cache(maxsize=16)
def _variables(header: bytes) -> dict[str, Any]:
    return stanio.parse_header(header.decode())


@dataclass(frozen=True)
class Output:
    header: bytes
    rows: list[bytes]

    @property
    def variables(self) -> dict[str, Any]:
        """A variable without cells is absent."""
        return _variables(self.header)

    def columns_of(self, names: Collection[str]) -> list[int]:
        return [column for name in names if name in self.variables for column in self.variables[name].columns()]

    def numbers(self, width: int, rows: Sequence[int] | None = None) -> Array:
        """The first `width` columns."""
        lines = self.rows if rows is None else [self.rows[row] for row in rows]
        return np.loadtxt(lines, delimiter=",", usecols=range(width), comments=None, ndmin=2)

    def width_for(self, names: Collection[str]) -> int:
        return max((self.variables[name].end_idx for name in names if name in self.variables), default=1)

    def shaped(self, table: Array, names: Collection[str]) -> Values:
        """Variables with the row as their first axis, from a table that `numbers` gave."""
        return {name: variable.extract_reshape(table) for name, variable in self.variables.items() if name in names}

    def first_row(self, names: Collection[str]) -> Values:
        shaped = self.shaped(self.numbers(self.width_for(names), [0]), names)
        return {name: first_draw(draws) for name, draws in shaped.items()}


def first_draw(draws: Array) -> Any:
    return draws[0] if draws.dtype == object else draws[0, ...]


def read_output(path: Path) -> Output:
    """A last line that lacks its line end was cut short, and is left out."""
    lines = [line for line in path.read_bytes().split(b"\n")[:-1] if line and line[:1] != b"#"]
    return Output(lines[0] if lines else b"", lines[1:])
