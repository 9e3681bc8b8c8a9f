"""What will be scored."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from sbccli.checks.trial_datasets import TrialDatasets
from sbccli.errors import InputError, listing, suggest
from sbccli.experiment.data import Data
from sbccli.experiment.selection import JOINT_LOG_LIK, matches_any, require_matches
from sbccli.experiment.spec import Experiment
from sbccli.expressions.expression import batch_of_one
from sbccli.simulators.base import FitView
from sbccli.values import Value, Values, cells_of, has_nan, leaves, variable_of

TRUTHS_DERIVED = 10


@dataclass(frozen=True)
class Quantities:
    """What one arm can score."""

    cells: list[str]
    """Those with a truth and a posterior."""
    empty: list[str]
    """Variables without cells, which a grid of sizes can produce. They may be named all the same."""
    one_sided: list[str]
    """These can only be left out."""
    derived_faults: dict[str, InputError]
    log_lik_note: str

    def scored(self, experiment: Experiment) -> list[str]:
        return [cell for cell in self.cells if experiment.selection.wants(cell)]


def quantities_of(
    experiment: Experiment,
    trials: TrialDatasets,
    view: FitView,
    truths: Values,
    *,
    taken: Collection[str],
    one_sided: list[str],
    log_lik: tuple[object, str],
) -> Quantities:
    """`taken` are the fit's own names, and `log_lik` is its source, if any, and the note on it."""
    first, *others = trials.first(TRUTHS_DERIVED if experiment.derived else 1)
    derived, faults = _derived_truths(experiment, trials.source.data, view, first.values, taken)
    at_others = [_derived_truths(experiment, trials.source.data, view, other.values, taken)[0] for other in others]
    for name in derived:
        if all(_is_all_nan(found[name]) for found in (derived, *at_others)):
            raise experiment.derived[name].where.error(
                "it is not a number (NaN) at every simulated truth tried", "keep it defined for the values that occur"
            )
    for name in (name for name in truths if _is_all_nan(truths[name]) and experiment.selection.wants(name)):
        if all(_is_all_nan(dataset.values.get(name, truths[name])) for dataset in trials.first(TRUTHS_DERIVED)):
            raise experiment.places["simulator"].error(
                f"the truth of `{name}` is always NaN", "keep it defined for the values that occur"
            )
    truths = truths | derived
    return Quantities(
        all_cells(truths) + ([JOINT_LOG_LIK] if log_lik[0] else []),
        [name for name, value in truths.items() if not any(leaf.size for _, leaf in leaves(name, value))],
        [*one_sided, *first.values],
        faults,
        log_lik[1],
    )


def _is_all_nan(value: Value) -> bool:
    return has_nan(value) and all(np.isnan(leaf).all() for _, leaf in leaves("", value))


def _derived_truths(
    experiment: Experiment, data: Data, view: FitView, simulated: Values, taken: Collection[str]
) -> tuple[Values, dict[str, InputError]]:
    """`derived` at one truth, and why this arm cannot score the other entries."""
    readable = {name: value for name, value in simulated.items() if name in view.received | view.reported}
    scope = batch_of_one({name: value for name, value in data.values.items() if name not in simulated} | readable)
    truths, faults = {}, {}
    for name, expression in experiment.derived.items():
        if name in scope or name in taken:
            raise expression.where.error(
                f"the model or the data already has a `{name}`",
                "choose another name; to score a generated quantity, define it in the simulator",
            )
        read = next((read for read in expression.names if read not in scope), None)
        if read is None:
            scope[name] = expression.evaluate(scope)
            truths[name] = scope[name][0, ...]
        elif read in simulated and read in taken:
            faults[name] = expression.where.error(
                f"it reads `{read}`, but the fit gives no draws of it with the same shape"
            )
        elif read in simulated or read in taken:
            lacking = "the fit neither receives nor reports" if read in simulated else "the simulator does not define"
            faults[name] = expression.where.error(
                f"it reads `{read}`, which {lacking}", "write it in terms of parameters and data"
            )
        else:
            data.require_numbers([read])
            faults[name] = faults.get(read) or expression.where.error(f"`{read}` is not defined", suggest(read, scope))
    return truths, faults


def all_cells(values: Values) -> list[str]:
    return [
        cell for name, value in values.items() for leaf, array in leaves(name, value) for cell in cells_of(leaf, array)
    ]


def check_selection(experiment: Experiment, arms: Sequence[Quantities]) -> None:
    """Arms and scenarios may differ in what they have, so a name need only mean something in one of them."""
    for name in experiment.derived:
        if all(name in found.derived_faults for found in arms):
            raise arms[0].derived_faults[name]
    candidates = list(dict.fromkeys(cell for found in arms for cell in (*found.cells, *found.empty)))
    others = list(dict.fromkeys(cell for found in arms for cell in found.one_sided))
    selection = experiment.selection
    where = experiment.places["quantities"]
    for pattern in selection.quantities or ():
        if pattern == JOINT_LOG_LIK and pattern not in candidates:
            raise where.error(f"there is no `{JOINT_LOG_LIK}`: {arms[0].log_lik_note}")
        if not matches_any(pattern, candidates) and matches_any(pattern, others):
            raise where.error(
                f"`{pattern}` is data, or only one of the simulator and the model defines it",
                f"choose from {listing(dict.fromkeys(map(variable_of, candidates)), 20)}; "
                "to score a generated quantity, define it in the simulator too",
            )
        require_matches([pattern], candidates, where)
    require_matches(selection.exclude, [*candidates, *others, JOINT_LOG_LIK], experiment.places["exclude"])
