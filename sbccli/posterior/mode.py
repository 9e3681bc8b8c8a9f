"""The checks of posterior mode, in their order."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from sbccli.checks.context import CheckContext
from sbccli.checks.densities import MAY_DIFFER, Comparison
from sbccli.checks.mode import Mode, Premise, StanFindings, TrialFindings
from sbccli.checks.model import DATASETS_TO_START, ModelEvaluator, example_output, posterior_shape, python_truths
from sbccli.checks.trial_datasets import TrialDatasets
from sbccli.checks.unread_data import Outcomes, check_unused_data, drawn_outcomes
from sbccli.errors import InputError, SimulationError, listing
from sbccli.experiment.file_reads import FileRead, UserCode
from sbccli.experiment.files import SourceFile
from sbccli.experiment.spec import Arm, FitOrigin, Scenario
from sbccli.fitters.files.fitter import FileFitter
from sbccli.fitters.python_fitter import PythonFitter
from sbccli.posterior.base_fits import truth_in
from sbccli.posterior.first_fit import first_fit
from sbccli.posterior.groups_guard import fresh_axes, groups_premise
from sbccli.posterior.loop import source_of
from sbccli.posterior.name_checks import check_posterior_names
from sbccli.posterior.pooled_data_checks import (
    check_likelihood_adds_up,
    check_outcomes_are_redrawn,
    check_pool_grows,
    check_pool_uses_both,
    unstacked,
)
from sbccli.posterior.pooling_guard import NO_DENSITY_IN_PYTHON, PoolingGuard
from sbccli.posterior.replicates import Replicate, ReplicateSource
from sbccli.posterior.setup import named_variables, refit_program, replicate_source
from sbccli.posterior.truth_sources import TruthSource, observed_fit, truth_sources
from sbccli.runner.datasets import Dataset
from sbccli.runner.seeds import stream
from sbccli.runner.simulation import Job
from sbccli.simulators.stan_simulator import StanSimulator
from sbccli.stan.confirmation import Comparable
from sbccli.stan.derivation.second_copy import check_copy_is_certain
from sbccli.stan.program import Program
from sbccli.store.fingerprints import replicate_keys
from sbccli.store.record import ArmRecord
from sbccli.values import Values, describe_shape


@dataclass(frozen=True)
class PosteriorMode(Mode):
    source: ReplicateSource
    truth_source: TruthSource
    replicates: Sequence[Replicate]

    @classmethod
    def check_names(cls, context: CheckContext, scenarios: Sequence[Scenario]) -> None:
        check_posterior_names(context, scenarios)

    @classmethod
    def of_arms(cls, context: CheckContext, scenario: Scenario) -> Mapping[str, Mode]:
        by_arm = truth_sources(context, scenario)
        distinct = {truth_source.name: truth_source for truth_source in by_arm.values()}
        modes = {name: cls._from(context, scenario, truth_source) for name, truth_source in distinct.items()}
        return {arm: modes[truth_source.name] for arm, truth_source in by_arm.items()}

    @classmethod
    def _from(cls, context: CheckContext, scenario: Scenario, truth_source: TruthSource) -> Self:
        assert scenario.pool
        source, replicates, replicating = replicate_source(context, scenario, scenario.pool, truth_source)
        trials = TrialDatasets(source)
        trials.first(1)
        keys = replicate_keys(
            context.simulator_keys(scenario),
            scenario,
            truth_source.arm,
            truth_source.identity,
            replicating=replicating,
            refitting=source.refit,
            modules=context.modules(scenario),
            recomputed=source.recomputed,
        )
        return cls(context, scenario, trials, keys, source, truth_source, replicates)

    def programs_for(self, arm: Arm) -> tuple[Program, Program]:
        model = self.context.load_for(arm, arm.model)
        return model, refit_program(self.context, arm, model, self.source.pool.spec)

    def check_stan_arm(self, arm: Arm, model: ModelEvaluator, fitted: ModelEvaluator) -> StanFindings:
        first, truth, warnings = self.replicates[0], truth_in(self.source.first_block, 1), list[str]()
        check_outcomes_are_redrawn(model.program, self.scenario, first)
        check_unused_data(arm, first.simulated)
        datasets = [Dataset(truth | replicate.data) for replicate in self.replicates]
        outcomes = Outcomes(model, datasets, drawn_outcomes(self.scenario, first.simulated), arm)
        premises, comparison = ({}, MAY_DIFFER) if self.source.pool.spec.replaces else self._guards(outcomes, fitted)
        dataset, output = example_output(fitted, self.trials.first(DATASETS_TO_START), warnings, "the simulator")
        unscored = fitted.program.interface.generated.keys() - named_variables(self.context.experiment)
        view = self.view_of(fitted.program, dataset, output, unscored)
        return StanFindings(
            dataset, first.data, view.reported, output, view, outcomes, comparison, warnings=warnings, premises=premises
        )

    def _guards(self, outcomes: Outcomes, after: ModelEvaluator) -> tuple[dict[str, Premise], Comparison]:
        arm, before, model, source = outcomes.arm, outcomes.evaluator, outcomes.evaluator.program, self.source
        parameters, first = model.interface.parameters, self.replicates[0]
        base = observed_fit(self.context, self.scenario, arm, model)
        arm.data.require_numbers(after.program.interface.inputs)
        if not first.data.keys() & set(first.simulated) & model.interface.inputs.keys():
            raise self.scenario.simulator.where.error(
                f"nothing that the likelihood simulates ({listing(first.simulated)}) is data of {model.name}",
                "give the simulated data the names of the model's `data` block",
            )
        check_pool_uses_both(source.pool, first, model.interface.inputs, after.program.interface.inputs)
        # Another parameterisation's effects grow with the fresh ones.
        may_grow = first.fresh.keys() | (parameters.keys() - set(source.parameters) if first.fresh else set())
        axes = fresh_axes(source, before, after, first, may_grow)
        draws: Values | None = source.first_block
        if parameters.keys() - source.first_block.keys():
            _, draws, _ = first_fit(base, self.context.say, f"Fitting {model.name} to the observed data")
        if draws is None:
            check_pool_grows(source.pool, first)
            comparison = Comparison("skipped", f"{model.name} gave no fit to the observed data")
            pooling = Premise(False, f"{comparison.note}, so it has no draws to check. See why with this arm alone")
        else:
            draws = {name: value for name, value in draws.items() if name in model.interface.outputs}
            guard = PoolingGuard(source, before, after, self.replicates, draws, axes, outcomes)
            pooling, comparison = guard.check(self.context.experiment.log_lik)
        if source.pool.spec.is_derived and not pooling.is_verified:
            check_copy_is_certain(model)
        return {"pooling": pooling, "fresh_groups": groups_premise(source.pool, axes)}, comparison

    def check_arm_without_model(self, arm: Arm, fitter: PythonFitter | FileFitter) -> TrialFindings:
        source, first, function = self.source, self.replicates[0], fitter.origin
        given = list(source.pool(first.data))
        check_unused_data(arm, first.simulated)
        # Fixed data must not stand in for a truth.
        inputs = (
            *(name for name in arm.data.values if name not in (*given, *source.parameters, *source.recomputed)),
            *given,
        )
        left = unstacked(source.pool)
        hint = f"if {listing(left)} has a value for each row, list it under `pool.stack`" if left else ""
        dataset, trial = self.try_fitter(arm, fitter, inputs, hint)
        warnings = [] if trial.reads & set(given) else [f"{function} reads none of the simulated data"]
        premises = {}
        if not source.pool.spec.replaces:
            check_pool_uses_both(source.pool, first, trial.reads, trial.reads)
            check_pool_grows(source.pool, first)
            warnings += check_likelihood_adds_up(source, first)
            if left := [name for name in left if name in trial.reads]:
                warnings.append(
                    f"{function} reads {listing(left)}, which is as long as the stacked data but is left unstacked"
                )
            premises = {
                "pooling": Premise(False, NO_DENSITY_IN_PYTHON),
                "fresh_groups": groups_premise(source.pool, first.fresh),
            }
        posteriors = trial.posteriors_without(inputs)
        truths = {part: self._truths(function, posterior, dataset.values) for part, posterior in posteriors.items()}
        required = frozenset(name for found in truths.values() for name in found if name in dataset.values)
        return TrialFindings(
            dataset, first.data, required, trial, inputs, frozenset(given), truths, warnings=warnings, premises=premises
        )

    def _truths(self, function: FitOrigin, posterior: Values, simulated: Values) -> Values:
        truths, misshapen = python_truths(self.context.experiment, function, posterior, simulated, self._origin)
        if misshapen:
            raise self.source.pool.spec.where.error(
                f"the parameter `{misshapen[0]}` changes shape: {function} gives it "
                f"{describe_shape(posterior_shape(posterior[misshapen[0]]))} on the pooled data, unlike its truth",
                "if it holds the effects of new groups, give both `pool.fresh` and `pool.groups`",
            )
        return truths

    def review(self, arms: Sequence[tuple[Job, ArmRecord]]) -> list[ArmRecord]:
        """Each record names the arm that supplies its truths, whose name is only now settled."""
        experiment, names = self.context.experiment, {(job.arm, record.part): record.name for job, record in arms}
        records = []
        for job, record in arms:
            base = source_of(job).base
            name = names.get((base.arm, base.part), "")
            if base.part == experiment.truth_from != name:
                raise experiment.places["truth_from"].error(
                    f"several fitters return `{base.part}`", f"write it as in `{name}`"
                )
            records.append(replace(record, truth_from=name, block_size=base.size))
        return records

    def user_code(self, modules: Sequence[SourceFile]) -> tuple[UserCode, list[FileRead]]:
        functions, trial = (self.source.pool.spec.python, self.truth_source.arm.fit.python), self.truth_source.trial
        scripts = [self.scenario.simulator.python, *(function.file for function in functions if function)]
        code = self.context.user_code(
            [script for script in scripts if script], [*modules, *(trial.modules if trial else ())]
        )
        return code, code.reads() + (trial.files_read if trial else [])

    def comparisons(self) -> list[Comparable]:
        source, program, found = self.source, self.truth_source.program, []
        truths = [truth_in(source.first_block, sim + 1) for sim in range(DATASETS_TO_START)]
        if program:
            found.append(Comparable(program, source.base.data, truths))
        if isinstance(source.simulator, StanSimulator):
            rng = stream(source.seed, "confirmation")
            for truth in truths:
                with suppress(SimulationError):
                    found.append(source.simulator.comparable_at(source.at_truth(rng, truth)[0]))
        return found

    def no_truth(self, program: Program, simulated: Values, parameter: str) -> InputError:
        return program.source.where.error(
            f"{program.name} has the parameter `{parameter}`, which {self._origin} does not",
            f"compute it in that model's transformed parameters, or list `{parameter}` under `exclude`",
        )

    @property
    def _origin(self) -> str:
        return f"the posterior of `{self.source.base.arm}`"
