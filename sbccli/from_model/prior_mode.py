"""A derived simulator whose data replace the observed ones: prior SBC, and `truth: posterior_mean`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sbccli.checks.bounds import declared_bounds
from sbccli.checks.context import CheckContext
from sbccli.checks.mode import Mode, PythonFindings, StanFindings
from sbccli.checks.model import DATASETS_TO_START, ModelEvaluator, example_output
from sbccli.checks.trial_datasets import TrialDatasets
from sbccli.checks.unread_data import Outcomes, check_unused_data
from sbccli.experiment.spec import Arm, Scenario
from sbccli.fitters.python_fitter import PythonFitter
from sbccli.from_model.datasets import DerivedSource, derived_source, keys_of
from sbccli.from_model.derivation import Derivation
from sbccli.from_model.prior_truths import prior_truths
from sbccli.from_model.refusals import observations_of
from sbccli.posterior.base_fits import truth_in
from sbccli.posterior.loop import source_of
from sbccli.posterior.posterior_mean import at_posterior_mean
from sbccli.posterior.truth_sources import TruthSource, truth_sources
from sbccli.prior.mode import PriorMode
from sbccli.runner.joint_log_lik import FromDifference
from sbccli.runner.simulation import Job
from sbccli.simulators.model_simulator import ReplacingSimulator
from sbccli.stan.confirmation import Comparable
from sbccli.stan.derivation.observations import Observations
from sbccli.stan.derivation.prior_program import check_outcomes_can_be_replaced, check_priors_are_proper, prior_program
from sbccli.stan.program import Program
from sbccli.store.record import ArmRecord

BLOCK_SIZE = 200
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
    model = source.model
    for name in outcomes:
        lower, upper = declared_bounds(model.declarations[name], model, source.data.values)
        for dataset in TrialDatasets(source).first(DATASETS_TRIED) if np.isfinite([lower, upper]).any() else ():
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
    _check(source, derivation, context, scenario)
    return source, derivation, truths


def _prior_program(context: CheckContext, scenario: Scenario, observations: Observations) -> Program:
    return context.load(
        context.derived_source(observations.model, "prior", prior_program(observations)), scenario.engine
    )


def _check(source: DerivedSource, derivation: Derivation, context: CheckContext, scenario: Scenario) -> None:
    programs = source.model, _prior_program(context, scenario, derivation.observations)
    derivation.check_adds_up(
        source.simulator, *(ModelEvaluator(one, scenario.data, scenario.timeout) for one in programs)
    )


@dataclass(frozen=True)
class DerivedPriorMode(PriorMode):
    source: DerivedSource
    derivation: Derivation

    @classmethod
    def check_names(cls, context: CheckContext, scenarios: Sequence[Scenario]) -> None:
        for scenario in scenarios:
            observations = replaceable_observations(context, scenario)
            if not scenario.pool:
                check_priors_are_proper(observations)

    @classmethod
    def of_arms(cls, context: CheckContext, scenario: Scenario) -> Mapping[str, Mode]:
        if scenario.pool:
            by_arm = truth_sources(context, scenario)
            modes = {
                name: cls._at_mean(context, scenario, one)
                for name, one in {one.name: one for one in by_arm.values()}.items()
            }
            return {arm: modes[truths.name] for arm, truths in by_arm.items()}
        mode = cls._of(context, scenario, *checked_prior_source(context, scenario, BLOCK_SIZE))
        return {arm.name: mode for arm in scenario.arms}

    @classmethod
    def _at_mean(cls, context: CheckContext, scenario: Scenario, truths: TruthSource) -> Self:
        parameters = replaceable_observations(context, scenario).model.interface.parameters
        if lacking := parameters.keys() - truths.first_block.keys():
            raise truths.arm.where.error(
                f"this arm's fit gives no `{min(lacking)}` to simulate from", "take `truth_from` another arm"
            )
        # One point would show nothing of how the densities vary.
        _check(*replacing_source(context, scenario, truths), context, scenario)
        truths = at_posterior_mean(truths)
        return cls._of(context, scenario, *replacing_source(context, scenario, truths), truths)

    @classmethod
    def _of(
        cls,
        context: CheckContext,
        scenario: Scenario,
        source: DerivedSource,
        derivation: Derivation,
        truths: TruthSource,
    ) -> Self:
        return cls(
            context,
            scenario,
            TrialDatasets(source),
            keys_of(context, scenario, truths, source),
            source,
            None,
            derivation,
        )

    def check_stan_arm(self, arm: Arm, model: ModelEvaluator, fitted: ModelEvaluator) -> StanFindings:
        if model.program.digest != self.source.model.digest or arm.own_data:
            # A chain may stay where it is, so truths from it may repeat.
            return replace(super().check_stan_arm(arm, model, fitted), continuous=frozenset())
        check_unused_data(arm, ())
        warnings: list[str] = []
        dataset, output = example_output(model, self.trials.first(DATASETS_TO_START), warnings, "the simulator")
        view, prior = (
            self.view_of(model.program, dataset, output),
            _prior_program(self.context, self.scenario, self.derivation.observations),
        )
        log_lik = (
            FromDifference(self.source.model, prior, arm.data.values, arm.fit.timeout),
            "the model's observation statements",
        )
        outcomes, comparison = Outcomes(model, [dataset], set(), arm), self.derivation.comparison
        required = view.received | view.reported
        return StanFindings(
            dataset, dataset.values, required, output, view, outcomes, comparison, log_lik, warnings=warnings
        )

    def check_python_arm(self, arm: Arm, fitter: PythonFitter) -> PythonFindings:
        return replace(super().check_python_arm(arm, fitter), continuous=frozenset())

    def review(self, arms: Sequence[tuple[Job, ArmRecord]]) -> list[ArmRecord]:
        records = []
        for job, record in arms:
            base = source_of(job).base
            records.append(replace(record, truth_from=base.arm if self.scenario.pool else "", block_size=base.size))
        return records

    def lines_for(self, arm: Arm) -> tuple[list[str], list[str]]:
        return self.derivation.lines(self.source.simulator.layout)

    def comparisons(self) -> list[Comparable]:
        return self.source.comparisons()
