"""Posterior SBC by the rule "observe each statement once more"."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sbccli.checks.context import CheckContext
from sbccli.checks.mode import Mode, Premise, StanFindings, TrialFindings
from sbccli.checks.model import ModelEvaluator, example_output
from sbccli.checks.trial_datasets import TrialDatasets
from sbccli.checks.unread_data import Outcomes, check_unused_data
from sbccli.errors import InputError
from sbccli.experiment.file_reads import FileRead, UserCode
from sbccli.experiment.files import SourceFile
from sbccli.experiment.spec import Arm, Scenario, StanSource
from sbccli.fitters.files.fitter import FileFitter
from sbccli.fitters.python_fitter import PythonFitter
from sbccli.from_model.datasets import DerivedSource, derived_source, keys_of
from sbccli.from_model.derivation import Derivation
from sbccli.from_model.refusals import observations_of
from sbccli.posterior.base_fits import truth_in
from sbccli.posterior.loop import source_of
from sbccli.posterior.name_checks import check_posterior_names
from sbccli.posterior.truth_sources import TruthSource, truth_sources
from sbccli.runner.joint_log_lik import FromDifference
from sbccli.runner.simulation import Job
from sbccli.simulators.model_simulator import AddingSimulator
from sbccli.stan.confirmation import Comparable
from sbccli.stan.derivation.observations import Observations
from sbccli.stan.derivation.pooled_program import PooledProgram
from sbccli.stan.description import Description
from sbccli.stan.program import Program
from sbccli.store.record import ArmRecord
from sbccli.values import Values

VERIFIED = Premise(True, "the derived program adds to the model just the density that a replicate is drawn from")


class _Derived(NamedTuple):
    derivation: Derivation
    simulator: AddingSimulator
    pooled: StanSource


@dataclass(frozen=True)
class DerivedPosteriorMode(Mode):
    source: DerivedSource
    truth_source: TruthSource
    by_arm: dict[str, _Derived]

    @classmethod
    def check_names(cls, context: CheckContext, scenarios: Sequence[Scenario]) -> None:
        for scenario in scenarios:
            for arm in scenario.arms:
                if arm.fit.python or not arm.model:
                    raise _without_stan(arm)
                _observations(context, arm)
        check_posterior_names(context, scenarios)

    @classmethod
    def of_arms(cls, context: CheckContext, scenario: Scenario) -> Mapping[str, Mode]:
        by_arm = truth_sources(context, scenario)
        modes = {}
        for name, truths in {truths.name: truths for truths in by_arm.values()}.items():
            derived = {
                arm.name: _derive(context, scenario, arm, truths)
                for arm in scenario.arms
                if by_arm[arm.name].name == name
            }
            assert truths.program
            source = derived_source(context, scenario, truths, derived[name].simulator, truths.program)
            keys = keys_of(context, scenario, truths, source)
            modes[name] = cls(context, scenario, TrialDatasets(source), keys, source, truths, derived)
        return {arm: modes[truths.name] for arm, truths in by_arm.items()}

    def programs_for(self, arm: Arm) -> tuple[Program, Program]:
        """Unless it supplies the truths, an arm's own model is only evaluated, which need not wait for a compiler."""
        assert arm.model
        model = (
            self.source.model
            if arm.name == self.truth_source.name
            else self.context.load(arm.model, self.scenario.engine)
        )
        return model, self.context.load_for(arm, self.by_arm[arm.name].pooled)

    def check_stan_arm(self, arm: Arm, model: ModelEvaluator, fitted: ModelEvaluator) -> StanFindings:
        derivation, simulator, pooled = self.by_arm[arm.name]
        supplier = self.by_arm[self.truth_source.name]
        if (simulator.names, simulator.layout.lengths) != (supplier.simulator.names, supplier.simulator.layout.lengths):
            raise arm.where.error(
                f"{model.program.name} does not observe the same data as `{self.truth_source.name}`, "
                "whose replicates it would get",
                "remove `truth_from` and `baseline`, so that each arm simulates its own",
            )
        derivation.check_adds_up(supplier.simulator, fitted, model)
        check_unused_data(arm, ())
        warnings: list[str] = []
        dataset, output = example_output(fitted, self.trials.first(1), warnings, "the simulator")
        view = self.view_of(fitted.program, dataset, output)
        log_lik = FromDifference(
            self.context.load(pooled, self.scenario.engine), model.program, arm.data.values, arm.fit.timeout
        )
        return StanFindings(
            dataset,
            (),
            view.reported,
            output,
            view,
            Outcomes(model, [dataset], set(), arm),
            derivation.comparison,
            (log_lik, "the log density of the replicate"),
            warnings=warnings,
            premises={"pooling": VERIFIED},
        )

    def check_arm_without_model(self, arm: Arm, fitter: PythonFitter | FileFitter) -> TrialFindings:
        raise _without_stan(arm)

    def review(self, arms: Sequence[tuple[Job, ArmRecord]]) -> list[ArmRecord]:
        """Arms that draw their own truths have modes of their own, and the last one reviews them all."""
        return [
            replace(record, truth_from=source_of(job).base.arm, block_size=source_of(job).base.size)
            for job, record in arms
        ]

    def lines_for(self, arm: Arm) -> tuple[list[str], list[str]]:
        derivation, simulator, _ = self.by_arm[arm.name]
        return derivation.lines(simulator.layout)

    def user_code(self, modules: Sequence[SourceFile]) -> tuple[UserCode, list[FileRead]]:
        return UserCode(), []

    def comparisons(self) -> list[Comparable]:
        return self.source.comparisons()

    def no_truth(self, program: Program, simulated: Values, parameter: str) -> InputError:
        return _no_truth(program, self.truth_source, parameter)


def _without_stan(arm: Arm) -> InputError:
    if not arm.fit.python:
        return arm.where.error("`from_model` adds a replicate to a Stan program, and this arm has none", "add `model:`")
    return arm.fit.python.where.error(
        "a Python fitter cannot take the replicate that `from_model` adds to a Stan program",
        "use `mode: prior`, or write a `likelihood` and a `pool`",
    )


def _no_truth(model: Description, truths: TruthSource, parameter: str) -> InputError:
    return model.source.where.error(
        f"{model.name} has the parameter `{parameter}`, which the posterior of `{truths.name}` does not",
        "compute it in that model's transformed parameters, or let each arm draw its own truths",
    )


def _observations(context: CheckContext, arm: Arm) -> Observations:
    assert arm.model
    return observations_of(context, arm.model, arm.data, is_posterior=True)


def _derive(context: CheckContext, scenario: Scenario, arm: Arm, truths: TruthSource) -> _Derived:
    observations = _observations(context, arm)
    if lacking := observations.model.interface.parameters.keys() - truths.first_block.keys():
        raise _no_truth(observations.model, truths, min(lacking))
    derivation = Derivation(observations, arm.data, is_posterior=True)
    recorder, layout = derivation.recording(context, scenario, truth_in(truths.first_block, 1))
    pooled = PooledProgram(observations, sorted(layout.lengths))
    simulator = AddingSimulator(recorder, layout, truths.first_block, pooled.replicates)
    return _Derived(derivation, simulator, context.derived_source(observations.model, "pooled", pooled.text))
