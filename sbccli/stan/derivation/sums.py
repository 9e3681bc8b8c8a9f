"""Which parts of a program end up as terms of its log density."""

from collections import Counter
from collections.abc import Collection, Iterator

from sbccli.stan.syntax.dataflow import TARGET, Dataflow
from sbccli.stan.syntax.tree import Expr, Statement, Statements, statements_in


def summands(expression: Expr, varying: Collection[str]) -> Iterator[tuple[Expr, bool]]:
    """What is added, and whether it is multiplied by a fixed weight first. `varying` depends on the parameters."""
    for sign, term in expression.terms():
        factors = term.parts if term.kind == "product" and set(term.text.split()) <= {"*", ".*"} else ()
        unfixed = [factor for factor in factors if any(name in varying for name in factor.names)]
        if sign < 0:
            continue
        if term.kind == "call" and term.text == "sum":
            yield from summands(term.parts[0], varying)
        elif len(unfixed) == 1:
            yield from ((inner, True) for inner, _ in summands(unfixed[0], varying))
        else:
            yield term, False


def added_value(statement: Statement) -> Expr | None:
    """What it adds to the target or to a variable, or gives a variable."""
    is_assignment = statement.kind == "assignment" and statement.text in ("=", "+=")
    if statement.expressions and (is_assignment or statement.kind in ("target", "declaration")):
        return statement.expressions[-1]
    return None


def reads_of(statement: Statement) -> Counter[str]:
    """How often it reads each variable."""
    counts = Counter(name for expression in statement.own_expressions for name in expression.names)
    return counts - Counter(statement.assigned) if statement.kind == "assignment" else counts


def accumulators(body: Statements, varying: Collection[str]) -> set[str]:
    """Variables such as brms's `lprior`, whose only use is to be added to the target."""
    statements = list(statements_in(body))
    found = {statement.text for statement in statements if statement.type} & Dataflow(body).upstream([TARGET])
    while True:
        otherwise_read: set[str] = set()
        for statement in statements:
            reads, value = reads_of(statement), added_value(statement)
            if value and found.issuperset(statement.assigned):
                reads -= Counter(term.root.text for term, _ in summands(value, varying) if term.root.kind == "name")
            otherwise_read |= reads.keys()
        if not found & otherwise_read:
            return found
        found -= otherwise_read


def unnamed_terms(body: Statements, varying: Collection[str]) -> Iterator[tuple[Statement, Expr]]:
    """Terms of the target that depend on a parameter and name no distribution. Each may be prior or likelihood."""
    gathering = accumulators(body, varying)
    for statement in statements_in(body):
        value = added_value(statement)
        if value and gathering.issuperset(statement.assigned):
            for _, term in value.terms():
                is_named = any(call.distribution for call in term.calls) or gathering.intersection(term.names)
                if not is_named and any(name in varying for name in term.names):
                    yield statement, term
