"""Names for the variables that a derived program adds."""

import copy
import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Self

from sbccli.stan.code import Code
from sbccli.stan.syntax.tree import (
    GENERATED,
    MODEL,
    TRANSFORMED,
    Expr,
    Statement,
    Statements,
    Tree,
    Type,
    edited,
    named,
    renamed,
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


def with_distinct_locals(tree: Tree, names: Names) -> Tree:
    """So that a name stands for one variable, and not for several in different braces."""
    seen = {name for block, body in tree.blocks.items() if block != GENERATED for name in declared_in(body)}

    def distinct(statement: Statement) -> Statements | None:
        is_element = statement.kind == "for" and len(statement.expressions) == 1
        own = [statement.text] if is_element else declared_in(statement.body)
        twins = {name: named(names.new(name)) for name in own if name in seen}
        seen.update(own)
        if not twins:
            return None
        (changed,) = renamed([statement], twins)
        return [replace(changed, body=edited(changed.body, distinct))]

    return tree.with_blocks({block: edited(tree.block(block), distinct) for block in (TRANSFORMED, MODEL)})
