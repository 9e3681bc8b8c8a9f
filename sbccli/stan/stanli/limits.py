"""What stanli cannot do, or does wrong, as far as the code and the settings show it. The rest shows when it runs."""

import re

from sbccli.experiment.spec import FROM_PATHFINDER, FitSpec
from sbccli.stan.code import words_of
from sbccli.stan.description import OWN_JACOBIAN, Description

RULES = {
    # stanli shares this fault with `stanc --O1`.
    r"\breturn ;": "stanli drops a `return;` from a void function",
    r"\b(size|rows|num_elements) \( [^()\[\];]* \* ": "stanli can miscount the rows of a product",
    r"\btuple \(": "stanli has no tuples",
    r"\bcomplex(_\w*(vector|matrix))?\b": "stanli has no complex numbers",
    OWN_JACOBIAN: "stanli has no `jacobian +=`",
}
_LACKING_OPTIONS = ("adapt_init_phase", "adapt_metric_window", "adapt_step_size", "chain_ids")


def why_not_stanli(program: Description, fit: FitSpec | None) -> str:
    """Empty if nothing is known against it. `fit` is None for a program that is not fitted."""
    without_strings = re.sub('"[^"]*"', "", program.code.words)
    for pattern, reason in RULES.items():
        if re.search(pattern, without_strings):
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


def draws_in_transformed_data(program: Description) -> bool:
    return "_rng (" in words_of(program.code.block("transformed data"))
