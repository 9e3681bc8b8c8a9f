"""Putting the bodies of a user's functions in the model block, so that the densities in them can be observed again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sbccli.stan.derivation.names import Names, declaration, declared_in
from sbccli.stan.syntax.dataflow import Dataflow
from sbccli.stan.syntax.tree import (
    DATA,
    MODEL,
    PARAMETERS,
    TRANSFORMED,
    Expr,
    Function,
    Statement,
    Statements,
    Tree,
    Type,
    block_of_statements,
    edited,
    named,
    renamed,
    statements_in,
    sum_of,
)

MAX_DEPTH = 5


def definition_of(tree: Tree, name: str, count: int) -> Function | None:
    """The only function of this name with so many arguments. A density may be named in any of its spellings."""
    stem = Expr("call", name).distribution if Expr("call", name).is_density else None
    spellings = {f"{stem}_lpdf", f"{stem}_lpmf"} if stem else {name}
    found = [
        function
        for function in tree.functions
        if function.name in spellings and len(function.arguments) == count and function.body.kind != "skip"
    ]
    return found[0] if len(found) == 1 else None


def can_be_summed(density: Function) -> bool:
    return density.name.endswith("_lpmf") and density.arguments[0][1] == Type("int")


def companion(tree: Tree, density: Function, suffix: str) -> Function | None:
    """Its `rng` or `lcdf`, if the user has written one with the same arguments."""
    types = [declared for _, declared in density.arguments[1 if suffix == "rng" else 0 :]]
    found = definition_of(tree, f"{Expr('call', density.name).distribution}_{suffix}", len(types))
    return found if found and [declared for _, declared in found.arguments] == types else None


def inlined(tree: Tree, names: Names) -> Tree:
    """It has the same density, up to a constant."""
    for _ in range(MAX_DEPTH):
        flow = Dataflow([*tree.block(TRANSFORMED), *tree.block(MODEL)])
        inliner = _Inliner(tree, names, flow.downstream(declared_in(tree.block(PARAMETERS))))
        tree = tree.with_blocks({MODEL: edited(tree.block(MODEL), inliner.statement)})
    return tree


@dataclass(frozen=True)
class _Inliner:
    tree: Tree
    names: Names
    varying: set[str]

    def statement(self, statement: Statement) -> Statements | None:
        if statement.kind == "call" or (statement.kind == "tilde" and len(statement.expressions) == 1):
            body = self.call(statement.calls[0])
            return [body] if body else None
        if statement.kind != "target":
            return None
        terms = statement.expressions[0].terms()
        bodies = [self.call(term) if sign > 0 else None for sign, term in terms]
        if not any(bodies):
            return None
        others = [term for term, body in zip(terms, bodies, strict=True) if not body]
        rest = [replace(statement, expressions=(sum_of(others),))] if others else []
        return [*filter(None, bodies), *rest]

    def call(self, node: Expr) -> Statement | None:
        if node.kind != "call":
            return None
        if node.text in ("reduce_sum", "reduce_sum_static"):
            partial_sum, sliced, _, *shared = node.parts
            ends = Expr("literal", "1"), Expr("call", "size", (sliced,))
            node = Expr("call", partial_sum.text, (sliced, *ends, *shared))
        function = definition_of(self.tree, node.text, len(node.parts))
        if function is None or not self._has_density(function, set()):
            return None
        if node.is_density:
            is_prior = self.varying.intersection(node.parts[0].names)
            if is_prior or can_be_summed(function) or companion(self.tree, function, "rng"):
                return None
        body = _without_returns([function.body])
        return None if body is None else self._applied(function, body, node.parts)

    def _has_density(self, function: Function, seen: set[str]) -> bool:
        calls = [call for statement in function.body.walk() for call in statement.calls if call.text not in seen]
        inner = filter(None, (definition_of(self.tree, call.text, len(call.parts)) for call in calls))
        is_direct = any(call.is_density for call in calls)
        return is_direct or any(self._has_density(other, seen | {function.name}) for other in inner)

    @property
    def _real_data(self) -> set[str]:
        return {one.text for one in self.tree.block(DATA) if one.type and one.type.name != "int"}

    def _applied(self, function: Function, body: Statements, arguments: Sequence[Expr]) -> Statement:
        values, bindings = {}, []
        for (name, declared), argument in zip(function.arguments, arguments, strict=True):
            if declared == Type("real") and argument.root.text not in self._real_data:
                # An integer must become a real number, as it does in a call.
                bindings.append(declaration(declared, self.names.new(name), argument))
                values[name] = named(bindings[-1].text)
            else:
                values[name] = argument.grouped
        own = dict.fromkeys(one.text for one in statements_in(body) if one.kind in ("declaration", "for"))
        return block_of_statements(
            [*bindings, *renamed(body, values | {name: named(self.names.new(name)) for name in own})]
        )


def _returns(statement: Statement) -> bool:
    return any(inner.kind == "return" for inner in statement.walk())


def _without_returns(body: Statements) -> list[Statement] | None:
    """With each value that it returns added to the target. None if it returns from within a loop."""
    at = next((at for at, statement in enumerate(body) if _returns(statement)), None)
    if at is None:
        return list(body)
    before, statement, after = list(body[:at]), body[at], body[at + 1 :]
    if statement.kind == "return":
        return [*before, replace(statement, kind="target")] if statement.expressions else before
    if statement.kind == "block":
        rest = _without_returns([*statement.body, *after])
        return None if rest is None else [*before, *rest]
    if statement.kind != "if":
        return None
    # What follows the `if` belongs to each branch that has not returned by then.
    branches = []
    for branch in (*statement.body, block_of_statements([]))[:2]:
        if (rest := _without_returns([branch, *after])) is None:
            return None
        branches.append(block_of_statements(rest))
    return [*before, replace(statement, body=tuple(branches))]
