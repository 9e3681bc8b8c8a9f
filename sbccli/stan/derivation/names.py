"""Names for the variables that a derived program adds."""

import copy
import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Self

from sbccli.stan.code import Code
from sbccli.stan.syntax.tree import (
    Expr,
    Statement,
    Statements,
    Type,
    named,
    sum_of,
)


class Names:
    def __init__(self, code: Code) -> None:
        self.taken = {token.text for token in code.tokens}

    def copy(self) -> Self:
        """For one derived program, whose names must not depend on which others were made before it."""
        return copy.deepcopy(self)

    def numbered(self, wanted: str) -> Callable[[int], str]:
        """For nested loops: a name for each depth."""
        return cache(lambda depth: self.new(wanted))

    def new(self, wanted: str) -> str:
        candidates = (f"{wanted}_{number}" if number > 1 else wanted for number in itertools.count(1))
        self.taken.add(name := next(name for name in candidates if name not in self.taken))
        return name


def declared_in(body: Statements) -> list[str]:
    """At its top level."""
    return [statement.text for statement in body if statement.type]


def declaration(declared: Type, name: str, *value: Expr) -> Statement:
    return Statement("declaration", name, value, type=declared)


def as_locals(body: Statements) -> list[Statement]:
    """A block's statements, fit to stand inside another."""
    return [replace(one, type=one.type.unconstrained) if one.type else one for one in body]


def slice_after(vector: str, position: str, count: Expr) -> Expr:
    ends = (sum_of([(1, named(position)), (1, offset)]).grouped for offset in (Expr("literal", "1"), count))
    return Expr("index", "", (named(vector), Expr("range", "", tuple(ends))))
