"""Reading CmdStan's CSV. Only the rows and columns asked for become numbers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import stanio
from pydantic_core import from_json

from sbccli.values import Array, Values

LONGEST_NUMBER = len("-1.2345678901234567e-308, ")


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
        """At least the first `width` columns."""
        lines = self.rows if rows is None else [self.rows[row] for row in rows]
        columns = self.header.count(b",") + 1
        if self.is_mostly_beyond(width):
            lines, columns = (
                [b",".join(line[: width * LONGEST_NUMBER].split(b",", width)[:width]) for line in lines],
                width,
            )
        # A row is a JSON list without its brackets, and this parser is three times as fast as NumPy's.
        text = b"[" + b",".join(lines) + b"]"
        if b"n" in text:
            text = text.replace(b"-nan", b"nan").replace(b"nan", b"NaN").replace(b"inf", b"Infinity")
        numbers = from_json(text)
        return np.fromiter(numbers, float, len(numbers)).reshape(len(lines), columns)

    def is_mostly_beyond(self, width: int) -> bool:
        """Whether cutting rows after so many columns is worth its cost."""
        return 2 * width <= self.header.count(b",")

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


def read_output(path: Path, wanted: Collection[str] | None = None) -> Output:
    """Rows are cut somewhere after the `wanted` variables, since generated quantities can run to gigabytes."""
    with path.open("rb", buffering=2**20) as file:
        # A last line without its line end was cut short.
        lines = (line[:-1] for line in file if line[:1] not in b"#\n" and line[-1:] == b"\n")
        output = Output(next(lines, b""), [])
        width = None if wanted is None or not output.header else output.width_for(wanted)
        longest = width * LONGEST_NUMBER if width and output.is_mostly_beyond(width) else None
        output.rows.extend(line[:longest] for line in lines)
    return output
