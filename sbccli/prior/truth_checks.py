"""Prior SBC is valid only if the truths are drawn from the prior, and datasets are selected by their data alone."""

from collections.abc import Collection

import numpy as np

from sbccli.checks.densities import Comparison
from sbccli.checks.expressions import require_defined
from sbccli.checks.mode import Premise
from sbccli.checks.model import ModelEvaluator, fixed_truths
from sbccli.checks.trial_datasets import TrialDatasets
from sbccli.errors import listing, suggest
from sbccli.experiment.data import Data
from sbccli.experiment.spec import Experiment
from sbccli.runner.datasets import Dataset
from sbccli.simulators.base import FitView
from sbccli.stan.failures import StanError
from sbccli.stats.pit import is_constant
from sbccli.stats.predictives import Predictive
from sbccli.stats.rounding import Rounding, tied_within
from sbccli.values import Values, is_plain, same_value

FAR = 1e100


def check_accept(
    experiment: Experiment, data: Data, params: Values, observations: Values, inputs: Collection[str]
) -> None:
    if experiment.accept is None:
        return
    simulated = params | observations
    for name in experiment.accept.names:
        if name in observations and experiment.flat_prior and experiment.needs.correct_model:
            raise experiment.accept.where.error(
                f"it reads `{name}`; with the fixed truth of `flat_prior`, that would make a correct model fail",
                "remove one of the two, or condition on covariates alone",
            )
        if name in simulated and name not in inputs and experiment.needs.correct_model:
            raise experiment.accept.where.error(
                f"it reads `{name}`, which the fit does not receive, so a correct model would look wrong",
                "condition on the data alone; to restrict a parameter, truncate its prior on both sides",
            )
    require_defined(experiment.accept, data, simulated)


def check_truths_move(experiment: Experiment, evaluator: ModelEvaluator, view: FitView, trials: TrialDatasets) -> None:
    where, model, first = experiment.places["flat_prior"], evaluator.program.name, trials.first(1)[0]
    parameters = view.parameters & view.reported
    fixed = fixed_truths(set(parameters), trials)
    for name in experiment.flat_prior:
        if name not in parameters:
            raise where.error(
                f"`{name}` is not a parameter that both {model} and the simulator define", suggest(name, parameters)
            )
        require_fixed(experiment, name, fixed)
        if _is_bounded(name, evaluator, trials):
            raise where.error(
                f"`{name}` is constrained in {model}, and a fixed truth is calibrated only for an unbounded parameter",
                "give it a proper prior in the model, and draw it from that prior in the simulator",
            )
    refuse_fixed_truths(
        experiment, [name for name in fixed - set(experiment.flat_prior) if not _cannot_move(name, evaluator, first)]
    )


def require_fixed(experiment: Experiment, name: str, fixed: Collection[str]) -> None:
    if name not in fixed:
        raise experiment.places["flat_prior"].error(
            f"the truth of `{name}` changes between simulations", "give it a fixed value in the simulator"
        )


def refuse_fixed_truths(experiment: Experiment, stuck: Collection[str]) -> None:
    if stuck:
        raise experiment.places["simulator"].error(
            f"the truth of {listing(sorted(stuck))} never moves: it is the same in every simulation, and even an exact "
            "posterior is not calibrated for a fixed truth",
            "draw it from the model's prior (in Python: from `rng`, with no seed of your own); "
            "if it is unbounded and has a flat prior, list it under `flat_prior`. For any other improper prior, or "
            "to check the fit on data that you have, use `mode: posterior`. "
            "To measure the error at a fixed truth, use `sbc bias` (and `--for bias` with `sbc simulate`)",
        )


def _cannot_move(name: str, evaluator: ModelEvaluator, dataset: Dataset) -> bool:
    """A simplex or correlation matrix of size one has nowhere to go, so the model's random start is its truth too."""
    try:
        with evaluator.session(dataset) as session:
            return same_value(session.generate()[0].get(name, ()), dataset.values[name])
    except StanError:
        return False


def _is_bounded(name: str, evaluator: ModelEvaluator, trials: TrialDatasets) -> bool:
    dataset = trials.first(1)[0]
    if not is_plain(dataset.values[name]):
        return True
    for far in (-FAR, FAR):
        try:
            with evaluator.session(dataset) as session:
                session.generate(dataset.values | {name: np.full(dataset.values[name].shape, far)})
        except StanError as error:
            # Stan's functions that undo a constraint are called `lb_free`, `simplex_free` and so on.
            if "_free" in str(error):
                return True
    return False


def flat_prior_premise(experiment: Experiment, model: str, comparison: Comparison) -> dict[str, Premise]:
    if not experiment.flat_prior:
        return {}
    if proper := [name for name in experiment.flat_prior if name in comparison.prior_differs_in]:
        raise experiment.places["flat_prior"].error(
            f"the prior of {listing(proper)} in {model} is not flat",
            "draw it from that prior in the simulator, and take it out of `flat_prior`",
        )
    if comparison.result == "agrees":
        return {"flat_prior": Premise(True, f"the prior of {listing(experiment.flat_prior)} is flat in {model}")}
    note = "the densities could not be compared in full. Check by eye that the model gives it no prior"
    return {"flat_prior": Premise(False, note)}


def check_python_truths_move(
    experiment: Experiment, posterior: Values, truths: Values, trials: TrialDatasets, rounding_of_draws: Rounding | None
) -> None:
    fixed = fixed_truths(set(truths) | (set(experiment.flat_prior) & trials.first(1)[0].values.keys()), trials)
    for name in experiment.flat_prior:
        require_fixed(experiment, name, fixed)
    roundings = [one for one in (trials.source.rounding, rounding_of_draws) if one]
    # What the fit holds constant too is no parameter.
    refuse_fixed_truths(
        experiment,
        [
            name
            for name in fixed - set(experiment.flat_prior)
            if isinstance(posterior[name], Predictive)
            or not is_constant(tied_within(roundings, posterior[name], truths[name]), truths[name])
        ],
    )
