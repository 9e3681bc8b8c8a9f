"""The model with each observation statement made once more, about a replicate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from sbccli.stan.derivation.names import as_locals, declaration, declared_in, slice_after
from sbccli.stan.derivation.observations import Observation, Observations
from sbccli.stan.syntax.dataflow import TARGET, Dataflow, only_for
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

HEADING = "Derived by sbc from {}. Each observation statement is made once more, about a replicate."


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
        self.value, self.position, self.index = names.new("replicate"), names.new("position"), names.numbered("element")
        loops = (one for one in statements_in(observations.body) if one.kind in ("for", "while"))
        self.repeated = {statement for loop in loops for statement in loop.walk()}
        early = set(statements_in(tree.block(TRANSFORMED)))
        # A second statement in a loop would keep stanli from vectorising it, at a cost of up to ten times.
        apart = {
            number: one for number, one in self.chosen.items() if one.holder or one.statement in self.repeated | early
        }
        beside = {number: one for number, one in self.chosen.items() if number not in apart}

        model: Statements = edited(tree.block(MODEL), partial(self._with_replicate, beside))
        if apart:
            is_early = any(one.statement in early for one in apart.values())
            twins = {
                name: named(names.new(f"{name}_again")) for name in declared_in(tree.block(TRANSFORMED)) if is_early
            }
            second = self._second_pass(observations.body if is_early else tree.block(MODEL), apart)
            model = [block_of_statements(model), block_of_statements(renamed(as_locals(second), twins))]
        inputs = []
        for number, (values, length, _) in self.replicates.items():
            kind = f"array[{length}] int" if self.chosen[number].densities[0].is_discrete else f"vector[{length}]"
            inputs.append(verbatim(f"int {length};\n{kind} {values};"))
        blocks = {DATA: [*tree.block(DATA), *inputs], MODEL: model}
        self.text = show_program(tree.with_blocks(blocks), HEADING.format(observations.model.name))

    def _with_replicate(self, chosen: Mapping[int, Observation], statement: Statement) -> Statements | None:
        if not (added := self._again(chosen, statement)):
            return None
        # An assignment may change what its own density reads.
        return [*added, statement] if statement.kind == "assignment" else [statement, *added]

    def _second_pass(self, body: Statements, chosen: Mapping[int, Observation]) -> Statements:
        """As much of the program as these observations need, with the replicate in the place of what they observe."""
        flow, statements = Dataflow(body), {observation.statement for observation in chosen.values()}
        read = {name for one in chosen.values() for name in (*one.term.names, *flow.conditions[one.statement])}
        read |= {
            name
            for one in chosen.values()
            for argument in one.densities[0].arguments
            for name in argument.expression.names
        }
        needed = flow.upstream(read) - {TARGET}

        def changed(statement: Statement) -> Statements | None:
            for number, observation in chosen.items():
                if observation.holder and any(density.statement is statement for density in observation.densities):
                    setup, value = self._next_value(number)
                    return _scoped(setup, [statement.with_expressions(_about(observation, value))])
            if statement not in statements:
                return None
            return [*self._again(chosen, statement), *([statement] if needed.intersection(statement.assigned) else [])]

        counted = (number for number, observation in chosen.items() if observation.statement in self.repeated)
        counters = [verbatim(f"int {self.replicates[number].used} = 0;") for number in counted]
        return [*counters, *edited(only_for(body, needed, also=statements), changed)]

    def _again(self, chosen: Mapping[int, Observation], statement: Statement) -> list[Statement]:
        """What this statement becomes for the replicate."""
        added: list[Statement] = []
        for number, observation in chosen.items():
            if observation.statement is not statement:
                continue
            setup, value = self._next_value(number)
            if statement.kind == "tilde":
                call, *bounds = statement.expressions
                again = replace(
                    statement, expressions=(replace(call, parts=observation.densities[0].of(value).parts), *bounds)
                )
            else:
                terms = [(1, observation.term.rewritten(_about(observation, value)))]
                terms += [(-1, observation.normaliser)] if observation.normaliser else []
                again = Statement("target", "", (sum_of(terms),))
            added += _scoped([] if observation.holder else setup, [again])
            if statement in self.repeated:
                used = named(self.replicates[number].used)
                added.append(Statement("assignment", "+=", (used, observation.outcome.count)))
        return added

    def _next_value(self, number: int) -> tuple[list[Statement], Expr]:
        """In the shape of the observed one; and the statements that must come first."""
        (values, _, used), observation = self.replicates[number], self.chosen[number]
        outcome, is_repeated = observation.outcome, observation.statement in self.repeated
        if not outcome.type.axes:
            return [], named(f"{values}[{used} + 1]" if is_repeated else f"{values}[1]")
        if outcome.type.axes == 1 and not observation.densities[0].own:
            return [], slice_after(values, used, outcome.count) if is_repeated else named(values)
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
