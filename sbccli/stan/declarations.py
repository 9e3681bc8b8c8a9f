"""The variables that a Stan program declares, and what its sampling statements are about."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from sbccli.stan.code import Code, Token
from sbccli.stan.syntax.printing import show
from sbccli.stan.syntax.tree import MODEL, TRANSFORMED, Expr, Tree, Type, statements_in

_REPLICATE = r"_?(rep|pred|sim|tilde|new|ppc|replicated?)"


@dataclass(frozen=True)
class Declared:
    block: str
    syntax: Type
    token: Token
    """Its first one."""

    @property
    def type(self) -> str:
        """Of its elements, if it is an array."""
        return self.syntax.name

    @property
    def lower(self) -> Expr | None:
        return dict(self.syntax.bounds).get("lower")

    @property
    def upper(self) -> Expr | None:
        return dict(self.syntax.bounds).get("upper")

    @property
    def parts(self) -> tuple[Declared, ...]:
        """Of a tuple."""
        return tuple(replace(self, syntax=part) for part in self.syntax.parts)

    @property
    def sizes(self) -> tuple[str, ...]:
        return tuple(map(show, (*self.syntax.array_sizes, *self.syntax.sizes)))

    @property
    def shape(self) -> tuple[Expr, ...]:
        return (*self.syntax.array_sizes, *self.syntax.own_shape)

    @property
    def dimensions(self) -> int:
        return self.syntax.axes

    @property
    def is_plain(self) -> bool:
        """Whether it is made of integers or real numbers."""
        return self.type != "tuple" and not self.type.startswith("complex")


def declarations(code: Code) -> dict[str, Declared]:
    """Those at the top level of a block, in their order."""
    return {
        statement.text: Declared(block, statement.type, code.tokens[statement.start])
        for block, body in code.tree.blocks.items()
        for statement in body
        if statement.type and block != MODEL
    }


def in_block(declared: Mapping[str, Declared], block: str) -> dict[str, Declared]:
    return {name: found for name, found in declared.items() if found.block == block}


def explained(tree: Tree) -> list[Expr]:
    """What stands on the left of each `~`, or before the bar of a density, without its indices."""
    lefts = []
    for statement in statements_in([*tree.block(TRANSFORMED), *tree.block(MODEL)]):
        sums = (node for expression in statement.expressions for node in expression.walk())
        # What is subtracted is the bound of a truncation.
        bounds = [term for node in sums for sign, term in node.terms() if sign < 0 and not term.is_density]
        lefts += [call.parts[0].root for call in statement.calls if call.distribution and call not in bounds]
    return lefts


def replicates(declared: Mapping[str, Declared]) -> dict[str, str]:
    """For each data variable that seems to have one, the generated quantity that replicates it."""
    generated = in_block(declared, "generated quantities")
    return {
        outcome: name
        for outcome, data in declared.items()
        for name in reversed(generated)
        if data.block == "data" and re.fullmatch(outcome + _REPLICATE, name) and generated[name].sizes == data.sizes
    }


def is_replicate_name(name: str) -> bool:
    return bool(re.fullmatch(".+" + _REPLICATE, name))
