"""Which variables can change which others. It goes by names alone, and so errs towards dependence."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from sbccli.stan.syntax.tree import Expr, Statement, Statements, edited

TARGET = "target"
"""Stands for the log density, as if it were a variable."""
RANDOM = "_rng"
"""Stands for the random number generator."""


def adds_to_target(statement: Statement) -> bool:
    is_jacobian = statement.kind == "assignment" and statement.assigned == ["jacobian"]
    calls_one = any(call.text.endswith(("_lp", "_jacobian")) for call in statement.calls)
    return statement.kind in ("target", "tilde") or is_jacobian or calls_one


def _bears_on_target(statement: Statement) -> bool:
    """A call may reject the parameters."""
    return adds_to_target(statement) or (statement.kind == "call" and statement.expressions[0].text != "print")


def inputs_of(expressions: Iterable[Expr]) -> set[str]:
    found = set()
    for node in (node for expression in expressions for node in expression.walk()):
        if node.kind == "name" or (node.kind == "call" and node.text == TARGET):
            found.add(node.text)
        elif node.kind == "call" and node.text.endswith(RANDOM):
            found.add(RANDOM)
    return found


class Dataflow:
    def __init__(self, body: Statements) -> None:
        self.sources: dict[str, set[str]] = defaultdict(set)
        """For each variable, those from which it is computed directly."""
        self.conditions: dict[Statement, set[str]] = {}
        """For each statement, the variables that decide whether and how often it runs."""
        self._add(body, set())

    def _add(self, body: Statements, conditions: set[str]) -> None:
        for statement in body:
            inputs = inputs_of(statement.own_expressions)
            self.conditions[statement] = conditions
            # A counter matters only inside its loop, which its ends are conditions of. Other loops share its name.
            is_counter = statement.kind == "for" and len(statement.expressions) == 2
            for name in () if is_counter else statement.assigned:
                self.sources[name] |= inputs | conditions
            if _bears_on_target(statement):
                self.sources[TARGET] |= inputs | conditions
            if statement.kind in ("for", "while"):
                inputs |= _conditions_of_jumps(statement.body, set())
            self._add(statement.body, conditions | inputs)

    def upstream(self, names: Iterable[str]) -> set[str]:
        """These, and all that they depend on."""
        found, waiting = set(), list(names)
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += self.sources.get(name, ())
        return found

    def downstream(self, names: Iterable[str]) -> set[str]:
        """These, and all that depends on them."""
        found = set(names)
        while more := {name for name, sources in self.sources.items() if name not in found and sources & found}:
            found |= more
        return found


def _conditions_of_jumps(body: Statements, conditions: set[str]) -> set[str]:
    """What decides whether a `break` or `continue` of this loop is reached."""
    found: set[str] = set()
    for statement in body:
        if statement.kind in ("break", "continue"):
            found |= conditions
        elif statement.kind in ("if", "block"):
            found |= _conditions_of_jumps(statement.body, conditions | inputs_of(statement.expressions))
    return found


def only_for(body: Statements, needed: Collection[str], also: Collection[Statement] = ()) -> tuple[Statement, ...]:
    """Without what serves none of these variables, which must include all that they depend on. `also` stay."""

    def serves(statement: Statement) -> bool:
        is_for_target = statement in also or (TARGET in needed and _bears_on_target(statement))
        return is_for_target or (statement.kind != "for" and any(name in needed for name in statement.assigned))

    def kept(statement: Statement) -> Statements | None:
        if statement.kind in ("break", "continue", "block"):
            return None
        jumps = statement.kind == "if" and any(inner.kind in ("break", "continue") for inner in statement.walk())
        return None if jumps or any(map(serves, statement.walk())) else []

    return edited(body, kept)
