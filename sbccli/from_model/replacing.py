"""Datasets whose simulated outcomes take the place of the observed ones, and their checks."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from sbccli.checks.bounds import declared_bounds
from sbccli.checks.context import CheckContext
from sbccli.checks.model import ModelEvaluator
from sbccli.checks.trial_datasets import TrialDatasets
from sbccli.experiment.spec import Scenario
from sbccli.from_model.datasets import DerivedSource, derived_source
from sbccli.from_model.derivation import Derivation
from sbccli.from_model.prior_truths import prior_truths
from sbccli.from_model.refusals import observations_of
from sbccli.posterior.base_fits import truth_in
from sbccli.posterior.truth_sources import TruthSource
from sbccli.simulators.model_simulator import ReplacingSimulator
from sbccli.stan.derivation.observations import Observations
from sbccli.stan.derivation.prior_program import check_outcomes_can_be_replaced, check_priors_are_proper, prior_program
from sbccli.stan.program import Program

DATASETS_TRIED = 20


def replaceable_observations(context: CheckContext, scenario: Scenario) -> Observations:
    assert scenario.simulator.model
    observations = observations_of(context, scenario.simulator.model, scenario.data, is_posterior=False)
    check_outcomes_can_be_replaced(observations)
    return observations


def replacing_source(
    context: CheckContext, scenario: Scenario, truths: TruthSource
) -> tuple[DerivedSource, Derivation]:
    observations = replaceable_observations(context, scenario)
    derivation, truth = Derivation(observations, scenario.data, is_posterior=False), truth_in(truths.first_block, 1)
    recorder, layout = derivation.recording(context, scenario, truth)
    (numbers,) = recorder.without_draws.read([truth], 0)
    cells, seen = {}, defaultdict[str, Counter[int]](Counter)
    for number, own in layout.gathered(lambda runs: runs.read(numbers, "cells")).items():
        name = observations.found[number].outcome.expression.root.text
        cells[number] = name, own.astype(int)
        seen[name].update(cells[number][1].tolist())
        if max(seen[name].values()) > 1:
            raise derivation.refusal(
                number, f"it observes a cell of `{name}` that is observed already, which has only one value"
            )
    model = context.load(observations.model.source, scenario.engine)
    simulator = ReplacingSimulator(recorder, layout, truths.first_block, cells)
    # Without the observations these are not what they are in a fit.
    unscored = observations.flow.downstream(seen) & model.interface.transformed.keys()
    source = derived_source(context, scenario, truths, simulator, model, unscored)
    _check_within_bounds(source, seen)
    return source, derivation


def _check_within_bounds(source: DerivedSource, outcomes: Iterable[str]) -> None:
    """Stan checks the declared bounds of data, but they do not truncate their distribution."""
    model, trials = source.model, TrialDatasets(source)
    for name in outcomes:
        lower, upper = declared_bounds(model.declarations[name], model, source.data.values)
        for dataset in trials.first(DATASETS_TRIED) if np.isfinite([lower, upper]).any() else ():
            if (outside := (dataset.values[name] < lower) | (dataset.values[name] > upper)).any():
                raise model.place_of(model.declarations[name].token).error(
                    f"the model's distribution of `{name}` gives {dataset.values[name][outside][0]:.3g}, which its "
                    "declared bounds forbid",
                    "truncate it with `T[lower, upper]`, remove the bounds, or use `mode: posterior`",
                )


def checked_prior_source(
    context: CheckContext, scenario: Scenario, size: int
) -> tuple[DerivedSource, Derivation, TruthSource]:
    observations = replaceable_observations(context, scenario)
    check_priors_are_proper(observations)
    truths = prior_truths(context, scenario, observations, size)
    source, derivation = replacing_source(context, scenario, truths)
    check_against_prior(source, derivation, context, scenario)
    return source, derivation, truths


def prior_of(context: CheckContext, scenario: Scenario, observations: Observations) -> Program:
    return context.load(
        context.derived_source(observations.model, "prior", prior_program(observations)), scenario.engine
    )


def check_against_prior(
    source: DerivedSource, derivation: Derivation, context: CheckContext, scenario: Scenario
) -> None:
    programs = source.model, prior_of(context, scenario, derivation.observations)
    derivation.check_adds_up(
        source.simulator, *(ModelEvaluator(one, scenario.data, scenario.timeout) for one in programs)
    )
