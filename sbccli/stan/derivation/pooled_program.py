"""The model with each observation statement followed by the same statement about the replicate."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from sbccli.stan.derivation.names import declaration
from sbccli.stan.derivation.observations import Observation, Observations
from sbccli.stan.syntax.printing import show_program
from sbccli.stan.syntax.tree import (
    DATA,
    MODEL,
    TRANSFORMED,
    Expr,
    Statement,
    Statements,
    block_of_statements,
    edited,
    named,
    renamed,
    statements_in,
    sum_of,
    verbatim,
)

HEADING = "Derived by sbc from {}. Each observation statement is followed by the same one for a replicate."


class ReplicateNames(NamedTuple):
    """The replicate of one statement is a list of its values in the order in which they are observed."""

    values: str
    length: str
    used: str


class PooledProgram:
    def __init__(self, observations: Observations, numbers: Sequence[int]) -> None:
        """`numbers` are those of the observations that run on the data."""
        tree, names = observations.tree, observations.names.copy()
        self.chosen = {number: observations.found[number] for number in numbers}
        self.replicates: dict[int, ReplicateNames] = {}
        for number, observation in self.chosen.items():
            values = names.new(f"{next(iter(observation.outcome.expression.names), 'constant')}_again")
            self.replicates[number] = ReplicateNames(values, names.new(f"n_{values}"), names.new(f"{values}_used"))
        self.twins = {one.holder: named(names.new(f"{one.holder}_again")) for one in self.chosen.values() if one.holder}
        self.value, self.position, self.index = names.new("replicate"), names.new("position"), names.numbered("element")
        self.early_total = names.new("replicate_log_lik")
        loops = (one for one in statements_in(observations.body) if one.kind in ("for", "while"))
        self.repeated = {statement for loop in loops for statement in loop.walk()}
        self.early = set(statements_in(tree.block(TRANSFORMED)))

        inputs = []
        for number, (values, length, _) in self.replicates.items():
            kind = f"array[{length}] int" if self.chosen[number].densities[0].is_discrete else f"vector[{length}]"
            inputs.append(verbatim(f"int {length};\n{kind} {values};"))
        blocks = {
            DATA: [*tree.block(DATA), *inputs],
            MODEL: [*self._counters(is_early=False), *self._with_replicate(tree.block(MODEL))],
        }
        if any(one.statement in self.early for one in self.chosen.values()):
            # That block can have no integers of its own, so its statements go into an inner one.
            outer, inner = _declarations_apart(self._with_replicate(tree.block(TRANSFORMED)))
            total = verbatim(f"real {self.early_total} = 0;")
            blocks[TRANSFORMED] = [*outer, total, block_of_statements([*self._counters(is_early=True), *inner])]
            blocks[MODEL].append(verbatim(f"target += {self.early_total};"))
        self.text = show_program(tree.with_blocks(blocks), HEADING.format(observations.model.name))

    def _counters(self, *, is_early: bool) -> list[Statement]:
        counted = {number: one.statement for number, one in self.chosen.items() if one.statement in self.repeated}
        numbers = [number for number, statement in counted.items() if (statement in self.early) == is_early]
        return [verbatim(f"int {self.replicates[number].used} = 0;") for number in numbers]

    def _with_replicate(self, body: Statements) -> Statements:
        def followed(statement: Statement) -> Statements | None:
            added = self._twin(statement) if statement.kind != "for" and self.twins.keys() & statement.assigned else []
            for number, observation in self.chosen.items():
                if observation.statement is statement:
                    added += self._again(number, observation)
            if not added:
                return None
            # An assignment may change what its own density reads.
            is_first = statement.kind == "assignment" and not self.twins.keys() & statement.assigned
            return [*added, statement] if is_first else [statement, *added]

        return edited(body, followed)

    def _twin(self, statement: Statement) -> list[Statement]:
        """A mixture of the replicate gathers its components in a variable of its own."""
        for number, observation in self.chosen.items():
            if any(density.statement is statement for density in observation.densities):
                setup, value = self._next_value(number)
                return _scoped(setup, renamed([statement.with_expressions(_about(observation, value))], self.twins))
        return list(renamed([statement], self.twins))

    def _again(self, number: int, observation: Observation) -> list[Statement]:
        statement, (setup, value) = observation.statement, self._next_value(number)
        if statement.kind == "tilde":
            call, *bounds = statement.expressions
            again = replace(
                statement, expressions=(replace(call, parts=observation.densities[0].of(value).parts), *bounds)
            )
        else:
            term = observation.term.rewritten(_about(observation, value))
            total = sum_of([(1, term), *([(-1, observation.normaliser)] if observation.normaliser else [])])
            again = Statement("target", "", (total,))
            if statement in self.early:
                again = Statement("assignment", "+=", (named(self.early_total), total))
        added = _scoped([] if observation.holder else setup, renamed([again], self.twins))
        if statement in self.repeated:
            added.append(verbatim(f"{self.replicates[number].used} += {observation.outcome.count};"))
        return added

    def _next_value(self, number: int) -> tuple[list[Statement], Expr]:
        """In the shape of the observed one; and the statements that must come first."""
        (values, _, used), observation = self.replicates[number], self.chosen[number]
        outcome, is_repeated = observation.outcome, observation.statement in self.repeated
        if not outcome.type.axes:
            return [], named(f"{values}[{used} + 1]" if is_repeated else f"{values}[1]")
        if outcome.type.axes == 1 and not observation.densities[0].own:
            return [], named(f"{values}[({used} + 1):({used} + {outcome.count})]" if is_repeated else values)
        indices = list(map(self.index, range(outcome.type.axes)))
        fill = verbatim(f"{self.position} += 1;\n{self.value}[{', '.join(indices)}] = {values}[{self.position}];")
        for size, index in zip(outcome.shape[::-1], indices[::-1], strict=True):
            ends = Expr("literal", "1"), size
            fill = Statement("for", index, ends, (block_of_statements([fill]),))
        start = [
            declaration(outcome.sized_type, self.value),
            verbatim(f"int {self.position} = {used if is_repeated else 0};"),
        ]
        return [*start, fill], named(self.value)


def _scoped(setup: Statements, statements: Statements) -> list[Statement]:
    return [block_of_statements([*setup, *statements])] if setup else list(statements)


def _about(observation: Observation, value: Expr) -> Callable[[Expr], Expr | None]:
    """Makes its densities those of this value. Their other arguments keep reading the observed data."""
    changed = {density.call: density.of(value) for density in observation.densities}
    return changed.get


def _declarations_apart(body: Statements) -> tuple[list[Statement], list[Statement]]:
    outer, inner = [], []
    for statement in body:
        if statement.type:
            outer.append(replace(statement, expressions=()))
            inner += [Statement("assignment", "=", (named(statement.text), value)) for value in statement.expressions]
        else:
            inner.append(statement)
    return outer, inner
