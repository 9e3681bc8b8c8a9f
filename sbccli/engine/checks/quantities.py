"""What will be scored."""

from collections.abc import Collection

import numpy as np

from sbccli.errors import listing, suggest
from sbccli.experiment.data import Data
from sbccli.experiment.selection import JOINT_LOG_LIK, unmatched
from sbccli.experiment.spec import Experiment
from sbccli.expressions.expression import batch_of_one
from sbccli.simulators.base import FitView
from sbccli.values import Values, cells_of, leaves, variable_of


def derived_truths(
    experiment: Experiment, data: Data, view: FitView, simulated: Values, taken: Collection[str]
) -> Values:
    """Evaluate `derived` at one truth, which also shows that each entry can be evaluated."""
    readable = {name: value for name, value in simulated.items() if name in view.received | view.reported}
    scope = batch_of_one({name: value for name, value in data.values.items() if name not in simulated} | readable)
    truths = {}
    for name, expression in experiment.derived.items():
        if name in scope or name in taken:
            raise expression.where.error(f"the model or the data already has a `{name}`", "choose another name")
        for read in expression.names:
            if read in scope:
                continue
            if read in simulated or read in taken:
                lacking = (
                    "the fit neither receives nor reports" if read in simulated else "the simulator does not define"
                )
                raise expression.where.error(
                    f"it reads `{read}`, which {lacking}", "write it in terms of parameters and data"
                )
            data.require_numbers([read])
            raise expression.where.error(f"`{read}` is not defined", suggest(read, scope))
        scope[name] = expression.evaluate(scope)
        truths[name] = scope[name][0, ...]
        if np.isnan(truths[name]).any():
            raise expression.where.error(
                "it is not a number (NaN) at a simulated truth", "keep it defined for all values"
            )
    return truths


def all_cells(values: Values) -> list[str]:
    return [
        cell for name, value in values.items() for leaf, array in leaves(name, value) for cell in cells_of(leaf, array)
    ]


def scored_cells(experiment: Experiment, candidates: list[str], others: list[str], no_log_lik: str) -> list[str]:
    """`candidates` have a truth and draws. `others` have only one of them, so they can only be left out."""
    selection = experiment.selection
    names = list(dict.fromkeys(map(variable_of, candidates)))
    for pattern in unmatched(selection.quantities or (), candidates):
        if pattern == JOINT_LOG_LIK:
            raise experiment.places["quantities"].error(f"there is no `{JOINT_LOG_LIK}`: {no_log_lik}")
        one_sided = not unmatched([pattern], others)
        raise experiment.places["quantities"].error(
            f"`{pattern}` "
            + ("is data, or only one of the simulator and the model defines it" if one_sided else "matches nothing"),
            suggest(pattern, [] if one_sided else [*names, *candidates[:2000]], f"choose from {listing(names, 20)}"),
        )
    for pattern in unmatched(selection.exclude, [*candidates, *others, JOINT_LOG_LIK]):
        known = [*names, *map(variable_of, others), JOINT_LOG_LIK]
        raise experiment.places["exclude"].error(f"`{pattern}` matches nothing", suggest(pattern, known, "remove it"))
    return [cell for cell in candidates if selection.wants(cell)]
