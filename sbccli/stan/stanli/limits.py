"""What stanli cannot do, or does wrong, as far as the code and the settings show it. The rest shows when it runs."""

from sbccli.experiment.spec import FROM_PATHFINDER, FitSpec
from sbccli.stan.description import Description
from sbccli.stan.syntax.dataflow import RANDOM, inputs_of
from sbccli.stan.syntax.tree import TRANSFORMED_DATA, statements_in

_LACKING_OPTIONS = ("adapt_init_phase", "adapt_metric_window", "adapt_step_size", "chain_ids")


def why_not_stanli(program: Description, fit: FitSpec | None) -> str:
    """Empty if nothing is known against it. `fit` is None for a program that is not fitted."""
    if reason := _in_the_code(program):
        return reason
    if fit is None:
        return ""
    if fit.method != "nuts":
        return f"stanli has no `method: {fit.method}`"
    for option in _LACKING_OPTIONS:
        if option in fit.options:
            return f"stanli has no `{option}`"
    if fit.inits == FROM_PATHFINDER:
        return "stanli has no `inits: pathfinder`"
    if isinstance(fit.inits, dict) and program.interface.parameters.keys() - fit.inits.keys():
        return "stanli needs `inits` for all the parameters or none"
    if fit.effort == "auto" and draws_in_transformed_data(program):
        return "stanli would draw `transformed data` again when it continues a chain"
    return ""


def _in_the_code(program: Description) -> str:
    tree = program.code.tree
    statements, calls = tree.statements, tree.calls
    types = [one.type for one in statements if one.type] + [kind for one in tree.functions for _, kind in one.arguments]
    if any(statement.kind == "return" and not statement.expressions for statement in statements):
        # stanli shares this fault with `stanc --O1`.
        return "stanli drops a `return;` from a void function"
    counted = (call.parts[0] for call in calls if call.text in ("size", "rows", "num_elements"))
    if any(term.kind == "product" and "*" in term.text.split() for one in counted for _, term in one.terms()):
        return "stanli can miscount the rows of a product"
    if any(declared.parts for declared in types):
        return "stanli has no tuples"
    if any(declared.name.startswith("complex") for declared in types):
        return "stanli has no complex numbers"
    return "stanli has no `jacobian +=`" if program.interface.has_own_jacobian else ""


def draws_in_transformed_data(program: Description) -> bool:
    body = statements_in(program.code.tree.block(TRANSFORMED_DATA))
    return any(RANDOM in inputs_of(statement.own_expressions) for statement in body)
