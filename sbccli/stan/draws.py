"""Stan's output: a table with a column for each number that a program reports."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import stanio

from sbccli.values import Array, Values


@lru_cache(maxsize=16)
def variables_in(header: str) -> dict[str, Any]:
    return stanio.parse_header(header) if header else {}


@dataclass(frozen=True)
class Draws:
    header: str
    """As in CmdStan's CSV."""
    table: Array

    def __len__(self) -> int:
        return len(self.table)

    @property
    def variables(self) -> dict[str, Any]:
        """A variable without cells is absent."""
        return variables_in(self.header)

    def columns_of(self, names: Collection[str]) -> list[int]:
        return [column for name in names if name in self.variables for column in self.variables[name].columns()]

    def column(self, name: str) -> Array:
        return self.table[:, self.variables[name].start_idx]

    def rows(self, rows: Sequence[int] | slice | Array) -> Self:
        return replace(self, table=self.table[rows])

    def shaped(self, names: Collection[str]) -> Values:
        """With the row as their first axis."""
        return {name: found.extract_reshape(self.table) for name, found in self.variables.items() if name in names}

    def row(self, row: int, names: Collection[str]) -> Values:
        return {name: first_draw(draws) for name, draws in self.rows([row]).shaped(names).items()}


def joined(parts: Sequence[Draws]) -> Draws:
    return Draws(parts[0].header, np.concatenate([part.table for part in parts]))


def first_draw(draws: Array) -> Any:
    return draws[0] if draws.dtype == object else draws[0, ...]
