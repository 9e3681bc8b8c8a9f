"""A program that reports, at given parameters, the arguments of each observation statement each time that it runs.

It writes records into one vector. A record is the number of its kind, and then for each of its values the sizes and
the elements, by rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sbccli.stan.derivation.densities import StanDensity, Typed
from sbccli.stan.derivation.names import as_locals, declaration, slice_after
from sbccli.stan.derivation.observations import Observation, Observations
from sbccli.stan.derivation.own_draws import DrawNames, by_bisection, by_summation
from sbccli.stan.syntax.dataflow import adds_to_target
from sbccli.stan.syntax.printing import show, show_program
from sbccli.stan.syntax.tree import (
    DATA,
    GENERATED,
    MODEL,
    TRANSFORMED,
    Expr,
    Statement,
    Statements,
    Type,
    block_of_statements,
    edited,
    named,
    statements_in,
    verbatim,
)

HEADING = (
    "Derived by sbc from {}. Its generated quantities run the model block, and record\n"
    "the arguments of each observation statement. sbc draws a replicate from those."
)


@dataclass(frozen=True)
class RecordKind:
    observation: int
    density: StanDensity | None
    """None for the record that ends a mixture."""
    axes: dict[str, int]
    """Of each value, by its role."""


class RecordingNames(NamedTuple):
    """Of the variables through which an arguments program is used."""

    numbers: str
    length: str
    """Data: the length of `numbers`. With 0, the program only finds what it must be."""
    needed: str
    lowest: str
    """Data: for each statement, the lowest value of a user's own density, or a negative number if it has none."""
    least_share: str
    """Data: how far a sum of a user's own probabilities goes at least. If it is negative, nothing is drawn."""


class ArgumentsProgram:
    def __init__(self, observations: Observations, *, with_cells: bool) -> None:
        """`with_cells` also records which cells of the data each statement observes."""
        self.observations, tree, names = observations, observations.tree, observations.names.copy()
        wanted = "records", "n_records", "n_records_needed", "lowest_value", "least_share"
        self.names = RecordingNames(*map(names.new, wanted))
        self.at, self.row = names.new("n_written"), names.numbered("row_number")
        self.draw_names = DrawNames(*map(names.new, DrawNames._fields))
        roots = dict.fromkeys(one.outcome.expression.root.text for one in observations.found) if with_cells else {}
        self.cells = {name: names.new(f"{name}_cells") for name in roots}
        self.kinds: list[RecordKind] = []

        inputs = [
            f"int {self.names.length};",
            f"array[{len(observations.found)}] int {self.names.lowest};",
            f"real {self.names.least_share};",
        ]
        declared = observations.model.declarations
        cells = [declaration(declared[name].syntax.unconstrained, new) for name, new in self.cells.items()]
        # Transformed parameters stay where they are if they can, since only there may they change the Jacobian.
        inside = set(statements_in(tree.block(TRANSFORMED)))
        moves = any(observation.statement in inside for observation in observations.found)
        body = observations.body if moves else tree.block(MODEL)
        recording = [
            verbatim(f"int {self.at} = 0;"),
            *edited(body, self._recording),
            verbatim(f"{self.names.needed} = {self.at};"),
        ]
        generated = [
            verbatim(f"real {self.names.needed};\nvector[{self.names.length}] {self.names.numbers};"),
            block_of_statements(recording).with_expressions(_with_constants),
        ]
        blocks: dict[str, Statements] = {DATA: [*tree.block(DATA), *map(verbatim, inputs), *cells], MODEL: ()}
        blocks |= {GENERATED: generated, TRANSFORMED: () if moves else tree.block(TRANSFORMED)}
        self.text = show_program(tree.with_blocks(blocks), HEADING.format(observations.model.name))

    def _recording(self, statement: Statement) -> Statements | None:
        if statement.body:
            return None
        records: list[Statement] = []
        kept = statement
        for number, observation in enumerate(self.observations.found):
            # Without its densities, what a mixture gathers are its log weights.
            zeros = {density.call: Expr("literal", "0") for density in observation.densities}
            for position, density in enumerate(observation.densities, 1):
                if density.statement is statement:
                    records += self._of_density(number, observation, density, position)
                    kept = kept.with_expressions(zeros.get) if observation.holder else kept
            if observation.totals and observation.statement is statement:
                weights = Expr("call", "to_vector", (observation.totals.rewritten(zeros.get),))
                records += self._record(number, None, {"log weights": Typed(weights, Type("vector"))})
        is_dropped = statement.kind in ("target", "tilde") or statement.assigned == ["jacobian"]
        if statement.kind == "call":
            is_dropped = adds_to_target(statement) or statement.expressions[0].text == "print"
        if is_dropped:
            return records
        return [*records, *as_locals([kept])]

    def _of_density(self, number: int, observation: Observation, density: StanDensity, position: int) -> Statements:
        outcome = density.outcome
        values = {"outcome": outcome} | {f"argument {at}": typed for at, typed in enumerate(density.arguments)}
        if density.shift:
            values["shift"] = density.shift
        if self.cells:
            values["cells"] = Typed(
                _with_root(outcome.expression, self.cells[outcome.expression.root.text]), outcome.type
            )
        if observation.totals:
            element = (
                density.statement.expressions[0].parts[-1] if observation.holder else Expr("literal", str(position))
            )
            values["component"] = Typed(element, Type("int"))
        if not density.own:
            return self._record(number, density, values)
        values["log density"] = Typed(density.of(outcome.expression), Type("real"))
        (drawn, total, *_), lowest = self.draw_names, f"{self.names.lowest}[{number + 1}]"
        assert density.drawn_by
        if density.drawn_by.name.endswith("_rng"):
            start = [declaration(outcome.sized_type, drawn, outcome.expression)]
            code = f"{drawn} = {show(Expr('call', density.drawn_by.name, density.call.parts[1:]))};"
        else:
            start = [verbatim(f"real {drawn} = 0;\nreal {total} = 0;")]
            if density.is_discrete:
                code = by_summation(density, self.draw_names, lowest, self.names.least_share)
            else:
                code = by_bisection(density, self.draw_names, lowest)
            values["total"] = Typed(named(total), Type("real"))
        values["drawn"], fill = Typed(named(drawn), outcome.type), verbatim(code)
        draw = Statement("if", "", (named(f"{self.names.least_share} >= 0"),), (block_of_statements([fill]),))
        return [block_of_statements([*start, draw, *self._record(number, density, values)])]

    def _record(self, number: int, density: StanDensity | None, values: Mapping[str, Typed]) -> Statements:
        self.kinds.append(RecordKind(number, density, {role: typed.type.axes for role, typed in values.items()}))
        statements, scalars = list[Statement](), [Expr("literal", str(len(self.kinds) - 1))]
        for value in values.values():
            scalars += value.shape or [value.expression]
            if value.shape:
                statements += [*self._scalars(scalars), *self._elements(value, 1)]
                scalars = []
        where = self.observations.model.where(
            density.statement if density else self.observations.found[number].statement
        )
        return [verbatim(f"// Line {where.line}: {', '.join(values)}"), *statements, *self._scalars(scalars)]

    def _scalars(self, values: Sequence[Expr]) -> Statements:
        places = (named(f"{self.names.numbers}[{self.at} + {at + 1}]") for at in range(len(values)))
        return self._write(list(zip(places, values, strict=True)), str(len(values))) if values else []

    def _elements(self, value: Typed, depth: int) -> Statements:
        whole, declared = value.expression, value.type
        if declared.axes > 1 and declared.array_sizes:
            row, inner = self.row(depth), replace(declared, array_sizes=declared.array_sizes[1:])
            body = self._elements(Typed(Expr("index", "", (whole.grouped, named(row))), inner), depth + 1)
            return [Statement("for", row, (Expr("literal", "1"), value.shape[0]), (block_of_statements(body),))]
        by_rows = Expr("postfix", "'", (whole.grouped,)) if declared.axes == 2 else whole
        place = slice_after(self.names.numbers, self.at, value.count)
        return self._write([(place, Expr("call", "to_vector", (by_rows,)))], show(value.count))

    def _write(self, values: Sequence[tuple[Expr, Expr]], count: str) -> Statements:
        """With a length of 0 it only counts."""
        body = block_of_statements([Statement("assignment", "=", pair) for pair in values])
        return [Statement("if", "", (named(f"{self.names.length} > 0"),), (body,)), verbatim(f"{self.at} += {count};")]


def _with_root(value: Expr, name: str) -> Expr:
    return (
        named(name)
        if value.kind == "name"
        else replace(value, parts=(_with_root(value.parts[0], name), *value.parts[1:]))
    )


def _with_constants(node: Expr) -> Expr | None:
    """Stan allows `_lupdf` only in the model block."""
    if node.kind in ("call", "name") and node.text.endswith(("_lupdf", "_lupmf")):
        parts = tuple(part.rewritten(_with_constants) for part in node.parts)
        return Expr(node.kind, f"{node.text[:-4]}{node.text[-3:]}", parts)
    return None
