"""The pooled program for a replicate of whole variables: a second copy of all that depends on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from sbccli.errors import listing
from sbccli.stan.derivation.names import Names, as_locals, declared_in
from sbccli.stan.derivation.normal_form import with_declared_sizes, with_distinct_locals
from sbccli.stan.derivation.sums import added_value, unnamed_terms
from sbccli.stan.description import Description
from sbccli.stan.syntax.dataflow import RANDOM, TARGET, Dataflow, adds_to_target, inputs_of, only_for
from sbccli.stan.syntax.printing import show, show_program
from sbccli.stan.syntax.tree import (
    DATA,
    GENERATED,
    MODEL,
    TRANSFORMED,
    TRANSFORMED_DATA,
    Expr,
    Statement,
    Statements,
    block_of_statements,
    edited,
    named,
    renamed,
    statements_in,
    sum_of,
)

HEADING = "Derived by sbc from {}. It has a second copy of all that depends on {}, for a replicate."
_SUMMARIES = ("mean", "sd", "variance", "min", "max")
INSTEAD = "write `simulator: from_model`, which allows for that; or give a `pool` with a `model` of your own"


def replicate_names(model: Description, outcomes: Iterable[str]) -> dict[str, str]:
    """For each outcome, what the pooled program calls its replicate. Arms with other models must agree on them."""
    names = {outcome: f"{outcome}_of_replicate" for outcome in outcomes}
    if taken := set(names.values()) & Names(model.code).taken:
        raise model.source.where.error(f"{model.name} uses the name `{min(taken)}`, which sbc needs", "rename it")
    return names


def second_copy(model: Description, replicates: Mapping[str, str]) -> str:
    names = Names(model.code)
    tree = with_declared_sizes(with_distinct_locals(model.code.tree, names))
    replicates = {outcome: name for outcome, name in replicates.items() if outcome in model.interface.inputs}
    flow = Dataflow([one for block in (TRANSFORMED_DATA, TRANSFORMED, MODEL) for one in tree.block(block)])
    changed = flow.downstream(replicates)
    twins = {outcome: named(name) for outcome, name in replicates.items()}
    copied: dict[str, Statements] = {}
    for block in (TRANSFORMED_DATA, TRANSFORMED):
        # What they are computed from is computed again too, since a counter has moved on by the end of the block.
        needed = Dataflow(tree.block(block)).upstream(changed.intersection(declared_in(tree.block(block))))
        copied[block] = only_for(tree.block(block), needed - {TARGET})
        twins |= {name: named(names.new(f"{name}_of_replicate")) for name in declared_in(copied[block])}

    likelihood = _Likelihood(model, flow, changed, flow.downstream(model.interface.parameters))
    again = as_locals(edited([*copied[TRANSFORMED], *tree.block(MODEL)], likelihood.of))
    if not any(map(adds_to_target, statements_in(again))):
        raise model.source.where.error(f"no statement of {model.name} is about {listing(replicates)}")
    again = list(only_for(again, Dataflow(again).upstream([TARGET])))
    _check_no_summary(model, [*copied[TRANSFORMED_DATA], *again], changed)
    blocks = {
        DATA: [*tree.block(DATA), *renamed([one for one in tree.block(DATA) if one.text in replicates], twins)],
        TRANSFORMED_DATA: [*tree.block(TRANSFORMED_DATA), *renamed(copied[TRANSFORMED_DATA], twins)],
        MODEL: [block_of_statements(tree.block(MODEL)), block_of_statements(renamed(again, twins))],
    }
    return show_program(tree.with_blocks(blocks), HEADING.format(model.name, ", ".join(replicates)))


def _check_no_summary(model: Description, body: Statements, changed: set[str]) -> None:
    """Whether the copy should take `mean(y)` from the observed data or from the replicate depends on the simulator."""
    needed = Dataflow(body).upstream([TARGET])
    for statement in statements_in(body):
        is_used = adds_to_target(statement) or needed.intersection(statement.assigned)
        for call in statement.calls:
            if is_used and call.text in _SUMMARIES and len(call.parts) == 1 and changed.intersection(call.names):
                raise model.where(statement).error(
                    f"the likelihood depends on `{show(call)}`, so sbc cannot tell how a replicate enters it", INSTEAD
                )


def check_replicate_stands_alone(model: Description, replicates: Mapping[str, str]) -> None:
    """A replicate that is drawn given the observed outcomes, one step ahead say, has not the model's own likelihood."""
    tree, drawn = with_declared_sizes(model.code.tree), set(replicates.values())
    flow = Dataflow([one for block in (TRANSFORMED_DATA, TRANSFORMED, GENERATED) for one in tree.block(block)])
    needed = flow.upstream(drawn)
    for name in drawn:
        # A series may start from its first observed value, and then go its own way.
        flow.sources[name] = set()
    for statement in statements_in(tree.block(GENERATED)):
        inputs = inputs_of(statement.expressions[-1:])
        read = replicates.keys() & flow.upstream(inputs | flow.conditions[statement])
        if read and RANDOM in inputs and needed.intersection(statement.assigned):
            raise model.where(statement).error(
                f"`{statement.assigned[0]}` is drawn given the observed `{min(read)}`, so it is not a second dataset "
                "from the model",
                INSTEAD,
            )


def check_copy_is_certain(model: Description) -> None:
    """Where no density can confirm the copy, each term must be plainly a part of the prior or of the likelihood."""
    tree = model.code.tree
    body = [*tree.block(TRANSFORMED), *tree.block(MODEL)]
    calls = ((one, call) for one in statements_in(body) for call in one.calls if call.text.endswith("_lp"))
    if unclear := [*unnamed_terms(body, Dataflow(body).downstream(model.interface.parameters)), *calls]:
        statement, term = unclear[0]
        raise model.where(statement).error(
            f"sbc cannot tell how much of `{show(term)}` is likelihood, and no density confirms the pooled program",
            "add a `log_lik` with the whole likelihood to the generated quantities, or give a `pool` of your own",
        )


@dataclass(frozen=True)
class _Likelihood:
    model: Description
    flow: Dataflow
    changed: set[str]
    """What depends on an outcome."""
    varying: set[str]
    """What depends on a parameter."""

    def of(self, statement: Statement) -> Statements | None:
        """Without the terms of the prior."""
        if self.changed & self.flow.conditions.get(statement, set()):
            if any(call.is_density and self._is_about_parameter(call) for call in statement.calls):
                raise self.model.where(statement).error("an outcome decides whether this prior applies", INSTEAD)
            return None
        if statement.kind == "tilde":
            return [] if self._is_prior(statement.calls[0]) else None
        if statement.kind == "call" and adds_to_target(statement):
            return None if self.changed & statement.reads else []
        value = added_value(statement)
        if value is None or not (statement.kind == "target" or any(call.is_density for call in value.calls)):
            return None
        terms = value.terms()
        if statement.kind != "target":
            # The other terms of a variable may be the weights of a mixture.
            kept = [(sign, term) for sign, term in terms if not (term.is_density and self._is_about_parameter(term))]
        else:
            # The normaliser of a truncation belongs to the likelihood, though it need not read the outcome.
            kept = [(sign, term) for sign, term in terms if not self._is_prior(term) or self._is_normaliser(term)]
        if not kept and statement.kind == "target":
            return []
        return [replace(statement, expressions=(*statement.expressions[:-1], sum_of(kept)))]

    def _is_prior(self, term: Expr) -> bool:
        return not self.changed.intersection(term.names) or (term.is_density and self._is_about_parameter(term))

    def _is_about_parameter(self, density: Expr) -> bool:
        """Its prior may be taken from the observed data, and is not repeated for that."""
        names = density.parts[0].names
        return bool(self.varying.intersection(names)) and not self.changed.intersection(names)

    def _is_normaliser(self, term: Expr) -> bool:
        of_data = {
            (call.distribution, call.parts[1:])
            for statement in statements_in(self.model.code.tree.block(MODEL))
            for call in statement.calls
            if call.is_density and self.changed.intersection(call.parts[0].names)
        }
        return any((call.distribution, call.parts[1:]) in of_data for call in term.calls if not call.is_density)
