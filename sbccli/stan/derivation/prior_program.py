"""The model without its observation statements, and when new data can take the place of the observed ones."""

from collections.abc import Iterator
from dataclasses import replace

from sbccli.stan.derivation.observations import Observations
from sbccli.stan.derivation.sums import unnamed_terms
from sbccli.stan.syntax.dataflow import TARGET, Dataflow, adds_to_target, inputs_of, only_for
from sbccli.stan.syntax.printing import first_line, show, show_program
from sbccli.stan.syntax.tree import (
    DATA,
    EMPTY,
    GENERATED,
    MODEL,
    PARAMETERS,
    TRANSFORMED,
    TRANSFORMED_DATA,
    Expr,
    Statement,
    Statements,
    Tree,
    Type,
    edited,
    statements_in,
)

HEADING = "Derived by sbc from {}. It is that model without its observation statements: the prior."
_BOUNDED_TYPES = (
    "simplex",
    "unit_vector",
    "corr_matrix",
    "cholesky_factor_corr",
    "row_stochastic_matrix",
    "column_stochastic_matrix",
)
OTHERWISE = "use `mode: posterior`, which allows this, or write the simulator: `sbc init` starts one"


def check_outcomes_can_be_replaced(observations: Observations) -> None:
    """The fit will see only the new observations, so the observed ones must have no other use."""
    where, inputs = observations.model.where, observations.model.interface.inputs
    if observations.left_out:
        statement, reason = observations.left_out[0]
        raise where(statement).error(f"`{first_line(statement)}` cannot be simulated: {reason}", OTHERWISE)
    for observation in observations.found:
        outcome, place = observation.outcome.expression, where(observation.statement)
        if not outcome.names:
            raise place.error("the data decide which statements run here, as in a hurdle model", OTHERWISE)
        if outcome.root.kind != "name" or outcome.root.text not in inputs:
            raise place.error(
                f"`{show(outcome)}` is computed from the data, so no new data can be made from it", OTHERWISE
            )
        if inputs[outcome.root.text].type == "int" and not observation.densities[0].is_discrete:
            raise place.error(f"`{outcome.root.text}` holds integers, but its distribution is continuous", OTHERWISE)
        if observation.is_weighted:
            raise place.error("a weighted density is not the distribution of any data", OTHERWISE)
    outcomes = {observation.outcome.expression.root.text for observation in observations.found}
    densities = {density.call: density for observation in observations.found for density in observation.densities}

    def without_outcome(node: Expr) -> Expr | None:
        if not (density := densities.get(node)):
            return None
        indices = [index for inner in _indexings(density.outcome.expression) for index in inner.parts[1:]]
        return Expr("list", "{}", (*indices, density.shift.expression if density.shift else EMPTY, *node.parts[1:]))

    tree = observations.tree
    body = [
        statement.with_expressions(without_outcome)
        for block in (DATA, TRANSFORMED_DATA, PARAMETERS, TRANSFORMED, MODEL)
        for statement in edited(tree.block(block), lambda one: [_as_target(one)] if one.kind == "tilde" else None)
    ]
    flow = Dataflow(body)
    relevant = flow.upstream([TARGET, *observations.model.interface.parameters])
    for statement in statements_in(body):
        matters = statement.body or adds_to_target(statement) or relevant.intersection(statement.assigned)
        if matters and (read := relevant & outcomes & statement.reads):
            raise where(statement).error(
                f"this reads the outcome `{min(read)}` without observing it, so new data would change the model",
                OTHERWISE,
            )


def _indexings(value: Expr) -> Iterator[Expr]:
    while value.is_selection:
        yield value
        value = value.parts[0]


def _as_target(statement: Statement) -> Statement:
    return replace(
        statement, kind="target", expressions=(Expr("list", "{}", (statement.calls[0], *statement.expressions[1:])),)
    )


def _prior(observations: Observations) -> Tree:
    def without_observations(statement: Statement) -> Statements | None:
        own = [observation for observation in observations.found if observation.statement is statement]
        if not own:
            return None
        if statement.kind == "tilde":
            return []
        dropped = {term for observation in own for term in (observation.term, observation.normaliser)}
        value = statement.expressions[-1].rewritten(lambda node: Expr("literal", "0.0") if node in dropped else None)
        is_empty = statement.kind == "target" and not value.names
        return [] if is_empty else [replace(statement, expressions=(*statement.expressions[:-1], value))]

    tree = observations.tree
    return tree.with_blocks({name: edited(tree.block(name), without_observations) for name in (TRANSFORMED, MODEL)})


def check_priors_are_proper(observations: Observations) -> None:
    """As far as the code shows it. One that is flat only in some direction shows when it is sampled."""
    tree = _prior(observations)
    body = [*tree.block(TRANSFORMED), *tree.block(MODEL)]
    _check_no_stray_normaliser(observations, body)
    _check_no_unnamed_likelihood(observations)
    with_prior = Dataflow(body).upstream([TARGET])
    for statement in tree.block(PARAMETERS):
        if statement.type and statement.text not in with_prior and not _is_bounded(statement.type):
            raise observations.model.where(statement).error(
                f"the parameter `{statement.text}` has a flat prior, from which no truth can be drawn",
                "give it a proper prior, or use `mode: posterior`, which allows flat ones",
            )


def prior_program(observations: Observations) -> str:
    tree = _prior(observations)
    needed = Dataflow([*tree.block(TRANSFORMED), *tree.block(MODEL)]).upstream([TARGET])
    blocks = {MODEL: only_for(tree.block(MODEL), needed), GENERATED: ()}
    return show_program(tree.with_blocks(blocks), HEADING.format(observations.model.name))


def _is_bounded(declared: Type) -> bool:
    return declared.name in _BOUNDED_TYPES or {"lower", "upper"} <= dict(declared.bounds).keys()


def _check_no_stray_normaliser(observations: Observations, body: Statements) -> None:
    """One that is written apart from its density would pass for a part of the prior."""
    families = {density.call.distribution for one in observations.found for density in one.densities}
    for statement in statements_in(body):
        calls = [call for call in statement.calls if call.distribution]
        if not any(call.is_density for call in calls):
            for call in calls:
                if call.distribution in families and observations.varying & inputs_of(call.parts[1:]):
                    raise observations.model.where(statement).error(
                        f"`{show(call)}` seems to truncate an observation, in a way that sbc cannot follow",
                        f"write `T[lower, upper]` on the observation, or {OTHERWISE}",
                    )


def _check_no_unnamed_likelihood(observations: Observations) -> None:
    """A term that names no distribution is a part of the prior only if it has nothing to do with the data."""
    model, observed = observations.model, {observation.statement for observation in observations.found}
    loops = (set(one.walk()) for one in statements_in(observations.body) if one.kind in ("for", "while"))
    near = observed.union(*(loop for loop in loops if loop & observed))
    fixed = model.interface.inputs | model.of_block(TRANSFORMED_DATA)
    arrays = {name for name, declared in fixed.items() if declared.shape and declared.type != "int"}
    for statement, term in unnamed_terms(observations.body, observations.varying):
        if any(term == observation.term for observation in observations.found):
            continue
        names = term.rewritten(_without_indices).names
        if statement in near or fixed.keys() & names or arrays & observations.flow.upstream(names):
            raise model.where(statement).error(
                f"sbc cannot tell whether `{show(term)}` is a part of the prior or of the likelihood",
                f"write it as a distribution or a truncation `T[lower, upper]`, or {OTHERWISE}",
            )


def _without_indices(node: Expr) -> Expr | None:
    return node.parts[0].rewritten(_without_indices) if node.kind == "index" else None
