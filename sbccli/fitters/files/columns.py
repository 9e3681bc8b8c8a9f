"""What the columns of a file of draws stand for, however the program that wrote it spells them."""

import ast
import math
import re
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sbccli.stan.draws import Draws
from sbccli.values import Array

LP, DIVERGENT, TREEDEPTH = "lp__", "divergent__", "treedepth__"
UNKNOWN_PLACE = "?"
_ARVIZ_STATISTICS = {"lp": LP, "diverging": DIVERGENT, "tree_depth": TREEDEPTH}
_ARVIZ_GROUP = re.compile(r"(warmup_|unconstrained_)?(posterior|prior|sample_stats|log_(likelihood|prior))(_\w+)?")
_BOOKKEEPING = re.compile(r".*__|\..*|chain|draw|.*_dim_[0-9]+")
_TUPLE_OR_COMPLEX = re.compile(r"([A-Za-z]\w*)(\.[0-9]+)*(:[0-9].*|\.real|\.imag)")

type _Cell = tuple[str, tuple[str, ...]]
"""A variable and its index as they are written."""


class Variable(NamedTuple):
    columns: Array
    """In the shape of the variable."""
    stan_header: str = ""
    """Of a tuple or of complex numbers, whose columns are in CmdStan's order."""

    def values_in(self, table: Array) -> Array:
        """With the row as their first axis."""
        if not self.stan_header:
            return table[:, self.columns]
        draws = Draws(self.stan_header, table[:, self.columns])
        (values,) = draws.shaped(draws.variables).values()
        return values


@lru_cache(maxsize=16)
def stan_names(columns: tuple[str, ...]) -> tuple[str, ...]:
    """As in `theta[2,1]`, counted from 1. The name is empty for a column of ArviZ that is not of the posterior."""
    return tuple(f"{name}[{','.join(map(str, index))}]" if index else name for name, index in _numbered(columns))


@lru_cache(maxsize=16)
def variables_in(columns: tuple[str, ...]) -> dict[str, Variable | None]:
    """None for a variable of which some cells are missing, are there twice, or have no known place."""
    cells: dict[str, list[tuple[int, tuple[int, ...]]]] = defaultdict(list)
    compound: dict[str, list[int]] = defaultdict(list)
    for at, (name, index) in enumerate(_numbered(columns)):
        if match := _TUPLE_OR_COMPLEX.fullmatch(name):
            compound[match[1]].append(at)
        elif name:
            cells[name].append((at, index))
    found = {name: _variable(own) for name, own in cells.items()}
    return found | {
        name: Variable(np.array(own), ",".join(columns[at] for at in own)) for name, own in compound.items()
    }


def model_variables(columns: tuple[str, ...]) -> list[str]:
    """Without the sampler's own, and the numbers of chains and draws."""
    return [name for name in variables_in(columns) if not _BOOKKEEPING.fullmatch(name)]


def _variable(cells: list[tuple[int, tuple[int, ...]]]) -> Variable | None:
    indices = [index for _, index in cells]
    if len(set(map(len, indices))) > 1 or len(set(indices)) < len(indices):
        return None
    # Numbers other than 1, 2, ... are labels, such as years.
    axes = [list(dict.fromkeys(axis)) for axis in zip(*indices, strict=True)]
    axes = [sorted(axis) if max(axis) == len(axis) else axis for axis in axes]
    if math.prod(map(len, axes)) != len(cells):
        return None
    places = [{label: at for at, label in enumerate(axis)} for axis in axes]
    columns = np.zeros(tuple(map(len, axes)), dtype=int)
    for column, index in cells:
        columns[tuple(place[label] for place, label in zip(places, index, strict=True))] = column
    return Variable(columns)


def _numbered(columns: tuple[str, ...]) -> list[tuple[str, tuple[int, ...]]]:
    """Indices that count from 0 are moved up, and labels are numbered in the order in which they come."""
    cells = list(map(_cell, columns))
    labels: dict[tuple[str, int], dict[str, int]] = defaultdict(dict)
    for name, index in cells:
        for axis, label in enumerate(index):
            labels[name, axis].setdefault(label, len(labels[name, axis]) + 1)
    for own in labels.values():
        if all(map(str.isdecimal, own)):
            own.update({label: int(label) + ("0" in own) for label in own})
    return [(name, tuple(labels[name, axis][label] for axis, label in enumerate(index))) for name, index in cells]


def _cell(column: str) -> _Cell:
    """`theta.2.1` is from CmdStan, `theta.2.1.` from R's read.csv, and `('theta[1]', 'Choate')` from ArviZ."""
    if column.startswith("('"):
        return _arviz_cell(column)
    name = "".join(column.split())
    if match := re.fullmatch(r"([A-Za-z]\w*)((?:\.[0-9]+)+)\.?", name):
        return match[1], tuple(match[2][1:].split("."))
    if match := re.fullmatch(r"([^\[\]]+)\[([^\[\]]+)\]", name):
        return match[1], tuple(match[2].split(","))
    return name, ()


def _arviz_cell(column: str) -> _Cell:
    try:
        first, *rest = map(str, ast.literal_eval(re.sub(r"np\.\w+\((.*?)\)", r"\1", column)))
    except ValueError, SyntaxError, TypeError:
        return column, ()
    if rest and _ARVIZ_GROUP.fullmatch(first):
        if first != "posterior":
            return _ARVIZ_STATISTICS.get(rest[0], "") if first == "sample_stats" else "", ()
        first, *rest = rest
    name, index = _cell(first)
    if rest and not index:
        # ArviZ sorts these columns by their labels, so their places are lost.
        return name, (UNKNOWN_PLACE,)
    return name, index
