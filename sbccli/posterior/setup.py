"""Building the source of replicates from a fit to the observed data, with the checks that need no refit."""

from dataclasses import replace
from functools import partial

from sbccli.checks.context import CheckContext
from sbccli.checks.model import ModelEvaluator
from sbccli.checks.trial_datasets import only_repeats, varies_with_rng
from sbccli.errors import listing
from sbccli.experiment.spec import Arm, Experiment, PoolSpec, Scenario
from sbccli.posterior.at_truth import EntriesAtTruth, with_supplied
from sbccli.posterior.base_fits import truth_in
from sbccli.posterior.groups_guard import check_fresh_labels, check_labels, fresh_axes
from sbccli.posterior.name_checks import check_no_entry_is_a_parameter
from sbccli.posterior.pooled_data_checks import check_pool_uses_both, trial_replicates
from sbccli.posterior.pooling import Pool
from sbccli.posterior.posterior_mean import at_posterior_mean
from sbccli.posterior.replicates import AtTruth, Replicate, ReplicateSource
from sbccli.posterior.truth_sources import TruthSource
from sbccli.simulators.base import Simulator
from sbccli.simulators.python_simulator import PythonSimulator
from sbccli.simulators.stan_simulator import ModelReplicates, StanSimulator
from sbccli.simulators.yaml_simulator import YamlSimulator
from sbccli.stan.derivation.second_copy import replicate_names, second_copy
from sbccli.stan.program import Program
from sbccli.values import variable_of


def named_variables(experiment: Experiment) -> set[str]:
    """A generated quantity is scored only if it is one of these."""
    named = {variable_of(pattern) for pattern in experiment.selection.quantities or ()}
    return named | {name for expression in experiment.derived.values() for name in expression.names}


def replicate_source(
    context: CheckContext, scenario: Scenario, spec: PoolSpec, truth_source: TruthSource
) -> tuple[ReplicateSource, list[Replicate], Program | None]:
    """With a few trial replicates, and the Stan program that draws them, if one does."""
    experiment, arm = context.experiment, truth_source.arm
    truth_source = at_posterior_mean(truth_source) if spec.replaces else truth_source
    simulator, at_truth, model = _replicate_simulator(context, scenario, spec, truth_source)
    source = ReplicateSource(
        scenario.name,
        experiment.seed,
        scenario.data,
        simulator,
        base=truth_source.base,
        first_block=truth_source.first_block,
        first_fit=truth_source.outcome,
        times_the_data=1 if spec.replaces else 2,
        at_truth=at_truth,
        pool=Pool(spec, scenario.data),
        parameters=truth_source.parameters,
    )
    if scenario.simulator.python:
        calls = [partial(source.simulate, truth=truth_in(truth_source.first_block, sim)) for sim in (1, 2, 3)]
        if not varies_with_rng("likelihood", calls, scenario.simulator.where):
            raise only_repeats(scenario.simulator.where)
    replicates = trial_replicates(source, scenario)
    if spec.is_derived:
        assert truth_source.program
        names = replicate_names(truth_source.program, replicates[0].data)
        spec = replace(spec, renamed={new: outcome for outcome, new in names.items()})
        source = replace(source, pool=Pool(spec, scenario.data))
    for replicate in replicates:
        check_labels(source.pool, replicate)
    axes, refit = {}, None
    if truth_source.program:
        refit = refit_program(context, arm, truth_source.program, spec)
    if truth_source.program and refit and not spec.replaces:
        before, after = (
            ModelEvaluator(program, arm.data, arm.fit.timeout) for program in (truth_source.program, refit)
        )
        check_pool_uses_both(source.pool, replicates[0], truth_source.program.interface.inputs, refit.interface.inputs)
        axes = fresh_axes(source, before, after, replicates[0], may_grow=replicates[0].fresh)
    return (
        replace(source, refit=refit, recomputed=_recomputed(context, scenario, refit), fresh_axes=axes),
        replicates,
        model,
    )


def refit_program(context: CheckContext, arm: Arm, model: Program, pool: PoolSpec) -> Program:
    if pool.is_derived:
        text = second_copy(model, {outcome: new for new, outcome in pool.renamed.items()})
        return context.load_for(arm, context.derived_source(model, "pooled", text))
    return context.load_for(arm, arm.refit_model) if arm.refit_model else model


def _replicate_simulator(
    context: CheckContext, scenario: Scenario, pool: PoolSpec, truth_source: TruthSource
) -> tuple[Simulator, AtTruth, Program | None]:
    """With the Stan program that draws the replicate, if one does."""
    spec, data, arm = scenario.simulator, scenario.data, truth_source.arm
    # A transformed parameter is stale once anything that it may depend on is drawn anew.
    offered = set(truth_source.parameters if pool.fresh or spec.covariates else truth_source.first_block)
    if spec.python:
        python = PythonSimulator(spec.python, data)
        return python, partial(python.at_truth, offered=frozenset(offered), fresh=pool.fresh), None
    check_no_entry_is_a_parameter(spec, truth_source.parameters)
    program = None
    if spec.replicate:
        if arm.model is None:
            raise spec.where.error("`replicate` reads the generated quantities of a Stan model", "add `model:`")
        program = truth_source.program or context.load(arm.model, arm.fit.engine)
    elif spec.stan:
        program = context.load(spec.stan, scenario.engine)
        if not program.interface.parameters:
            raise spec.stan.where.error(
                f"{program.name} draws its own truths, and here they come from the posterior",
                "declare them in its `parameters` block",
            )
    needed = {name for entry in spec.likelihood for name in entry.names}
    needed |= set(program.interface.parameters | program.interface.inputs) if program else set()
    read = needed | {name for entry in spec.prior for name in entry.names}
    entries = YamlSimulator(with_supplied(spec, offered & read if spec.stan else offered), data)
    at_truth = EntriesAtTruth(entries, truth_source.first_block, needed, pool.fresh, pool.where)
    check_fresh_labels(spec, pool, at_truth.renewed)
    if program is None:
        return entries, at_truth, None
    if lacking := program.interface.parameters.keys() - {entry.name for entry in entries.entries}:
        raise spec.where.error(
            f"{program.name} declares {listing(sorted(lacking))}, but the fit has {listing(truth_source.parameters)}",
            "name them as the fit does, or compute them under `simulator.prior`",
        )
    if spec.replicate:
        return (
            ModelReplicates(program, entries, arm.data, scenario.timeout, frozenset(), spec.replicate),
            at_truth,
            program,
        )
    return StanSimulator(program, entries, data, scenario.timeout, frozenset()), at_truth, program


def _recomputed(context: CheckContext, scenario: Scenario, refit: Program | None) -> tuple[str, ...]:
    if refit is None:
        return ()
    named, replicates = named_variables(context.experiment), scenario.simulator.replicate.values()
    if asked := named & set(replicates):
        raise scenario.simulator.where.error(f"`{min(asked)}` is the replicate itself, which is never scored")
    for arm in scenario.arms:
        if arm.model and not arm.fit.python:
            # One parameterisation may give another's parameters among its generated quantities.
            other = context.describe(arm.refit_model or arm.model).interface
            named |= other.parameters.keys() | other.transformed.keys()
    return (*refit.interface.transformed, *(name for name in refit.interface.generated if name in named))
