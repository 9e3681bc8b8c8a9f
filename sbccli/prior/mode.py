"""The checks of prior mode, in their order."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sbccli.checks.context import CheckContext
from sbccli.checks.densities import TRUTHS_COMPARED, compare_with_simulator
from sbccli.checks.mode import Mode, Premise, StanFindings, TrialFindings
from sbccli.checks.model import (
    DATASETS_TO_START,
    ModelEvaluator,
    example_output,
    fixed_truths,
    posterior_shape,
    python_truths,
)
from sbccli.checks.trial_datasets import TrialDatasets
from sbccli.checks.trial_files import not_in_files
from sbccli.checks.unread_data import Outcomes, check_unused_data, drawn_outcomes
from sbccli.errors import InputError, intended, listing
from sbccli.experiment.file_reads import FileRead, UserCode
from sbccli.experiment.files import SourceFile
from sbccli.experiment.spec import Arm, FitOrigin, Scenario
from sbccli.fitters.files.fitter import FileFitter
from sbccli.fitters.python_fitter import PythonFitter
from sbccli.prior.datasets import PriorSource
from sbccli.prior.file_datasets import file_source
from sbccli.prior.name_checks import (
    check_data_reach_model,
    check_unused_truths,
    given_to_fitter,
    intermediate_entries,
    unread_warnings,
)
from sbccli.prior.rng_checks import check_data_have_noise, check_use_of_rng, truths_and_data
from sbccli.prior.truth_checks import check_accept, check_python_truths_move, check_truths_move, flat_prior_premise
from sbccli.runner.datasets import Source
from sbccli.runner.simulation import Job
from sbccli.simulators.base import Simulator
from sbccli.simulators.python_simulator import PythonSimulator
from sbccli.simulators.stan_simulator import StanSimulator
from sbccli.simulators.yaml_simulator import YamlSimulator
from sbccli.stan.confirmation import Comparable
from sbccli.stan.program import Program
from sbccli.stats.predictives import Predictive
from sbccli.stats.rounding import Rounding
from sbccli.store.record import ArmRecord
from sbccli.values import Value, Values, describe_shape, is_plain


@dataclass(frozen=True)
class PriorMode(Mode):
    source: Source
    varying_in_prior: set[str] | None
    """Of a Python simulator whose `likelihood` draws nothing."""

    @classmethod
    def of_arms(cls, context: CheckContext, scenario: Scenario) -> Mapping[str, Mode]:
        experiment, spec = context.experiment, scenario.simulator
        source = prior_source(context, scenario, "prior", "likelihood")
        varying = check_use_of_rng(source, spec.python, spec.where) if spec.python else None
        mode = cls(context, scenario, TrialDatasets(source), context.simulator_keys(scenario), source, varying)
        if experiment.accept is None:
            # Faults of the simulator show in a moment, and compiling takes a while.
            mode.trials.first(1)
        return {arm.name: mode for arm in scenario.arms}

    def check_stan_arm(self, arm: Arm, model: ModelEvaluator, fitted: ModelEvaluator) -> StanFindings:
        experiment, scenario, program, trials = self.context.experiment, self.scenario, model.program, self.trials
        params, observations = next(truths_and_data(self.source))
        warnings = check_data_reach_model(scenario, arm, program, params, observations)
        check_unused_data(arm, observations)
        conditioned = program.interface.inputs.keys() - arm.unused_data.keys()
        check_accept(experiment, scenario.data, params, observations, conditioned)
        drawn = drawn_outcomes(scenario, observations)
        if scenario.simulator.files:
            # A file has the fixed data too.
            drawn -= fixed_truths(drawn, trials)
        outcomes = Outcomes(model, trials.first(TRUTHS_COMPARED), drawn, arm)
        dataset, output = example_output(model, trials.first(DATASETS_TO_START), warnings, "the simulator")
        view = self.view_of(program, dataset, output)
        required = view.received | view.reported
        found = StanFindings(dataset, dataset.values, required, output, view, outcomes, warnings=warnings)
        if experiment.needs.correct_model:
            check_truths_move(experiment, model, view, trials)
            found.comparison = compare_with_simulator(experiment, model, view, trials, arm.unused_data)
            found.premises = flat_prior_premise(experiment, program.name, found.comparison)
            found.continuous = view.parameters - set(experiment.flat_prior)
        check_data_have_noise(self.varying_in_prior, required, scenario.simulator.where)
        return found

    def check_arm_without_model(self, arm: Arm, fitter: PythonFitter | FileFitter) -> TrialFindings:
        experiment, spec, function = self.context.experiment, self.scenario.simulator, fitter.origin
        params, observations = next(truths_and_data(self.source))
        given = given_to_fitter(spec, arm, function, params, observations)
        check_unused_data(arm, observations)
        # Fixed data must not stand in for a truth, or for what is hidden.
        fixed = [name for name in arm.data.values if name not in params | observations]
        dataset, trial = self.try_fitter(arm, fitter, [*fixed, *given])
        # What it gives a posterior for is a truth, wherever the simulator draws it, unless it has read it as data.
        returned = {name for posterior in trial.fit.posteriors.values() for name in posterior}
        has_truths_among_data = spec.stan or (spec.files and not params)
        given = [name for name in given if name not in returned or (name in trial.reads and not has_truths_among_data)]
        received = frozenset(given) - intermediate_entries(spec, trial.reads)
        if spec.files and has_truths_among_data:
            received &= trial.reads
        check_accept(experiment, self.scenario.data, params, observations, received - arm.unused_data.keys())
        posteriors = trial.posteriors_without([*fixed, *given])
        truths = {
            part: self._truths(function, posterior, dataset.values, trial.rounding)
            for part, posterior in posteriors.items()
        }
        required = frozenset([*given, *(name for own in truths.values() for name in own if name in dataset.values)])
        check_data_have_noise(self.varying_in_prior, required, spec.where)
        found = TrialFindings(dataset, given, required, trial, (*fixed, *given), received, truths)
        found.warnings = unread_warnings(spec, arm, trial.reads, observations, received)
        for name in sorted(returned.intersection(given)):
            found.warnings.append(f"{function} both reads and returns `{name}`, so it is not scored")
        if isinstance(fitter, FileFitter) and experiment.needs.correct_model and not experiment.needs.only_datasets:
            untested = params.keys() - returned - {*given} - {name for entry in spec.prior for name in entry.names}
            found.warnings += not_in_files(
                fitter, [name for name in sorted(untested) if name[0] != "_" and experiment.selection.wants(name)]
            )
        if experiment.needs.correct_model:
            real = (name for part, own in truths.items() for name in own if _is_continuous(posteriors[part][name]))
            found.continuous = frozenset(real) - set(experiment.flat_prior)
        if experiment.flat_prior:
            found.premises["flat_prior"] = Premise(
                False, f"sbc cannot see the prior of {function}. Check that it is flat"
            )
        return found

    def _truths(self, function: FitOrigin, posterior: Values, simulated: Values, rounding: Rounding | None) -> Values:
        experiment = self.context.experiment
        truths, misshapen = python_truths(experiment, function, posterior, simulated, "the simulator")
        if misshapen:
            name = misshapen[0]
            fitted = describe_shape(posterior_shape(posterior[name]))
            true = describe_shape(simulated[name].shape) if is_plain(simulated[name]) else "a tuple"
            raise function.where.error(
                f"`{name}` is {fitted} in {function}, but {true} in the simulator",
                "make them agree; an array's first axis is the draw",
            )
        if experiment.needs.correct_model:
            drawn = {name: truth for name, truth in truths.items() if name in simulated}
            check_python_truths_move(experiment, posterior, drawn, self.trials, rounding)
        return truths

    def review(self, arms: Sequence[tuple[Job, ArmRecord]]) -> list[ArmRecord]:
        experiment, simulated = self.context.experiment, self.trials.first(1)[0].values
        outputs = dict.fromkeys(name for _, record in arms for name in record.outputs)
        used = {name for job, _ in arms for name in job.simulated} | outputs.keys()
        without_truth = [name for name in outputs if name not in simulated and experiment.selection.wants(name)]
        unused = [name for name in simulated if name not in used]
        self.context.warnings += check_unused_truths(experiment, self.scenario, unused, without_truth)
        return [record for _, record in arms]

    def user_code(self, modules: Sequence[SourceFile]) -> tuple[UserCode, list[FileRead]]:
        script = self.scenario.simulator.python
        code = self.context.user_code([script] if script else [], modules)
        return code, code.reads()

    def comparisons(self) -> list[Comparable]:
        simulator = self.trials.source.simulator
        if not isinstance(simulator, StanSimulator):
            return []
        return [simulator.comparable_at(dataset.values) for dataset in self.trials.first(DATASETS_TO_START)]

    def no_truth(self, program: Program, simulated: Values, parameter: str) -> InputError:
        spare = simulated.keys() - program.interface.outputs.keys() - program.interface.inputs.keys()
        fix = f"define `{parameter}`, or list it under `exclude`"
        return self.context.experiment.places["simulator"].error(
            f"{program.name} has the parameter `{parameter}`, but the simulator defines only {listing(simulated, 20)}",
            f"rename the simulator's `{close}` to `{parameter}`" if (close := intended(parameter, spare)) else fix,
        )


def prior_source(context: CheckContext, scenario: Scenario, *functions: str) -> PriorSource:
    """`functions` are those that a Python simulator must have."""
    if scenario.simulator.files:
        return file_source(context, scenario)
    experiment, simulator = context.experiment, _simulator(context, scenario, functions)
    return PriorSource(scenario.name, experiment.seed, scenario.data, simulator, experiment.accept)


def _simulator(context: CheckContext, scenario: Scenario, functions: Sequence[str]) -> Simulator:
    spec = scenario.simulator
    if spec.python:
        return PythonSimulator(spec.python, scenario.data).requiring(*functions)
    entries = YamlSimulator(spec, scenario.data)
    if spec.stan is None:
        return entries
    models = [context.describe(arm.model).interface for arm in scenario.arms if arm.model and not arm.fit.python]
    computed = frozenset(name for model in models for name in model.transformed | model.generated)
    program = context.load(spec.stan, scenario.engine)
    return StanSimulator(program, entries, scenario.data, scenario.timeout, computed)


def _is_continuous(value: Value) -> bool:
    if isinstance(value, Predictive):
        return value.kind in ("normal", "mixture")
    # A chain may stay where it is, but only a discrete one comes back to where it was.
    visited = [draw for draw, _ in itertools.groupby(draw.tobytes() for draw in value)]
    return len(set(visited)) == len(visited) > len(value) / 2
