"""Choosing where an arm's `joint_log_lik` comes from."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from sbccli.checks.model import ModelEvaluator, check_log_lik_exists
from sbccli.errors import InputError, SimulationError, listing, suggest
from sbccli.experiment.data import Data
from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.experiment.spec import Experiment
from sbccli.runner.datasets import Dataset, Source
from sbccli.runner.joint_log_lik import FromModel, FromSimulator, FromTarget, LogLikSource
from sbccli.simulators.base import ALL_CELLS, FitView, NoDensityError
from sbccli.values import Values, after_truth


def simulators_log_lik(
    experiment: Experiment, source: Source, view: FitView, simulated: Values, data: Data
) -> tuple[FromSimulator | None, str]:
    """The simulator's density and a phrase that names it, or why there is none."""
    try:
        if not view.reported:
            raise NoDensityError("the fit reports nothing that the simulator defines")
        log_lik = source.log_likelihood(view, simulated)
        try:
            at_truth = {name: after_truth(simulated[name]) for name in log_lik.reads}
            if np.isnan(log_lik.density({name: simulated[name] for name in log_lik.view.received}, at_truth)).any():
                raise SimulationError(
                    f"{experiment.places['simulator']}: the log-likelihood is NaN at a simulated truth"
                )
        except SimulationError as error:
            if experiment.selection.wants(JOINT_LOG_LIK):
                raise InputError(str(error)) from None
        return log_lik, "the simulator's density"
    except NoDensityError as error:
        if (
            error.unknown is not None
            and error.unknown not in [*simulated, *view.unread]
            and experiment.selection.wants(JOINT_LOG_LIK)
        ):
            raise experiment.places["simulator"].error(
                f"`log_lik` reads `{error.unknown}`, which is defined nowhere",
                suggest(error.unknown, [*simulated, *data.values]),
            ) from None
        return None, str(error)


def stan_log_lik(
    experiment: Experiment,
    evaluator: ModelEvaluator,
    source: Source,
    view: FitView,
    dataset: Dataset,
    unused_data: Collection[str],
    skipped: Collection[str],
) -> tuple[LogLikSource | None, str]:
    """The source, and a phrase that names it or says why there is none. The model reads nothing of `skipped`."""
    program, variable, simulated = evaluator.program, experiment.log_lik, dataset.values
    check_log_lik_exists(experiment, program.name, program.interface.outputs)
    if JOINT_LOG_LIK in view.reported:
        return None, f"{program.name} and the simulator define it themselves"
    if in_part := [name for name in unused_data if name not in skipped]:
        density, reason = None, f"the simulator's density would count all of {listing(in_part)}"
    else:
        view = replace(view, unread=dict.fromkeys(unused_data, ALL_CELLS))
        density, reason = simulators_log_lik(experiment, source, view, simulated, evaluator.data)
    if density:
        return density, reason
    untrue = sorted(view.parameters - view.reported)
    if unused_data and untrue:
        return None, f"{reason}, and the model's density would need a truth for {listing(untrue)}"
    if unused_data:
        return FromTarget(program, evaluator.timeout), f"the log density of {program.name}, prior included ({reason})"
    if variable not in program.interface.outputs:
        return None, f"{reason}, and {program.name} has no `{variable}` in its generated quantities"
    if untrue:
        return None, f"{reason}, and the model's `{variable}` would need a truth for {listing(untrue)}"
    note = f"the sum of `{variable}` in {program.name}, which shares the model's mistakes ({reason})"
    return FromModel(program, variable, evaluator.timeout), note
