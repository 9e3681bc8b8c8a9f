"""Prior SBC, and `truth: posterior_mean`, with a simulator from the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from sbccli.checks.context import CheckContext
from sbccli.checks.mode import Mode, StanFindings, TrialFindings
from sbccli.checks.model import DATASETS_TO_START, ModelEvaluator, example_output
from sbccli.checks.trial_datasets import TrialDatasets
from sbccli.checks.unread_data import Outcomes, check_unused_data
from sbccli.experiment.spec import Arm, Scenario
from sbccli.fitters.files.fitter import FileFitter
from sbccli.fitters.python_fitter import PythonFitter
from sbccli.from_model.datasets import DerivedSource, keys_of
from sbccli.from_model.derivation import Derivation
from sbccli.from_model.replacing import (
    check_against_prior,
    checked_prior_source,
    prior_of,
    replaceable_observations,
    replacing_source,
)
from sbccli.posterior.loop import source_of
from sbccli.posterior.posterior_mean import at_posterior_mean
from sbccli.posterior.truth_sources import TruthSource, truth_sources
from sbccli.prior.mode import PriorMode
from sbccli.runner.joint_log_lik import FromDifference
from sbccli.runner.simulation import Job
from sbccli.stan.confirmation import Comparable
from sbccli.stan.derivation.prior_program import check_priors_are_proper
from sbccli.store.record import ArmRecord

BLOCK_SIZE = 200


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
        check_against_prior(*replacing_source(context, scenario, truths), context, scenario)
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
        view = self.view_of(model.program, dataset, output)
        prior = prior_of(self.context, self.scenario, self.derivation.observations)
        difference = FromDifference(self.source.model, prior, arm.data.values, arm.fit.timeout)
        log_lik = difference, "the model's observation statements"
        outcomes, comparison = Outcomes(model, [dataset], set(), arm), self.derivation.comparison
        required = view.received | view.reported
        return StanFindings(
            dataset, dataset.values, required, output, view, outcomes, comparison, log_lik, warnings=warnings
        )

    def check_arm_without_model(self, arm: Arm, fitter: PythonFitter | FileFitter) -> TrialFindings:
        return replace(super().check_arm_without_model(arm, fitter), continuous=frozenset())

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
