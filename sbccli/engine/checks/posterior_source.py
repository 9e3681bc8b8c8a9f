"""Posterior mode's source of datasets, checked as far as that needs no refit."""

from dataclasses import replace
from functools import partial

from sbccli.engine.base_fits import truth_in
from sbccli.engine.checks.fitted_point import at_posterior_mean
from sbccli.engine.checks.groups import check_fresh_labels, check_labels, fresh_axes
from sbccli.engine.checks.model import Bench
from sbccli.engine.checks.pool import check_pool_uses_both, trial_replicates
from sbccli.engine.checks.posterior_names import check_no_entry_is_a_parameter
from sbccli.engine.checks.prior_source import CheckedSource, simulator_fingerprints
from sbccli.engine.checks.probes import Probes, only_repeats, varies_with_rng
from sbccli.engine.checks.suppliers import Supplier, suppliers
from sbccli.engine.checks.workshop import Workshop
from sbccli.engine.codec import encode
from sbccli.engine.fingerprints import FIT_REVISION, posterior_datasets
from sbccli.engine.pooling import Pool
from sbccli.engine.replicates import AtTruth, ReplicateSource
from sbccli.engine.simulation import Outcome
from sbccli.errors import listing
from sbccli.experiment.spec import Experiment, PoolSpec, Scenario
from sbccli.simulators.at_truth import EntriesAtTruth, with_supplied
from sbccli.simulators.base import Simulator
from sbccli.simulators.python_simulator import PythonSimulator
from sbccli.simulators.stan_simulator import ModelReplicates, StanSimulator
from sbccli.simulators.yaml_simulator import YamlSimulator
from sbccli.stan.program import Program
from sbccli.values import variable_of


def posterior_sources(shop: Workshop, scenario: Scenario, pool: PoolSpec) -> dict[str, CheckedSource]:
    """By arm."""
    supplied = suppliers(shop, scenario)
    distinct = {supplier.name: supplier for supplier in supplied.values()}
    sources = {name: _source(shop, scenario, pool, supplier) for name, supplier in distinct.items()}
    return {arm: sources[supplier.name] for arm, supplier in supplied.items()}


def named_variables(experiment: Experiment) -> set[str]:
    """A generated quantity is scored only if it is one of these."""
    named = {variable_of(pattern) for pattern in experiment.selection.quantities or ()}
    return named | {name for expression in experiment.derived.values() for name in expression.names}


def _source(shop: Workshop, scenario: Scenario, spec: PoolSpec, supplier: Supplier) -> CheckedSource:
    experiment, arm = shop.experiment, supplier.arm
    supplier = at_posterior_mean(supplier) if spec.replaces else supplier
    simulator, at_truth, model = _likelihood_half(shop, scenario, spec, supplier)
    source = ReplicateSource(
        scenario.name,
        experiment.seed,
        scenario.data,
        simulator,
        at_truth,
        Pool(spec, scenario.data),
        supplier.base,
        supplier.first_block,
        supplier.parameters,
    )
    if scenario.simulator.python:
        calls = [partial(source.simulate, truth=truth_in(supplier.first_block, sim)) for sim in (1, 2, 3)]
        if not varies_with_rng("likelihood", calls, scenario.simulator.where):
            raise only_repeats(scenario.simulator.where)
    replicates = trial_replicates(source, scenario)
    for replicate in replicates:
        check_labels(source.pool, replicate)
    axes, refit = {}, None
    if supplier.program:
        refit = shop.compile(arm.refit_model) if arm.refit_model else supplier.program
    if supplier.program and refit and not spec.replaces:
        before, after = (Bench(program, arm.data, arm.fit.timeout) for program in (supplier.program, refit))
        check_pool_uses_both(source.pool, replicates[0], supplier.program.interface.inputs, refit.interface.inputs)
        axes = fresh_axes(source, before, after, replicates[0], may_grow=replicates[0].fresh)
    source = replace(source, refit=refit, recomputed=_recomputed(shop, scenario, refit), fresh_axes=axes)
    probes = Probes(source)
    probes.first(1)
    first = Outcome(supplier.diagnostics, supplier.seconds, posterior=encode(supplier.first_block))
    return CheckedSource(probes, *_fingerprints(shop, scenario, supplier, source, model), first, replicates, supplier)


def _fingerprints(
    shop: Workshop, scenario: Scenario, supplier: Supplier, source: ReplicateSource, replicator: Program | None
) -> tuple[str, str | None]:
    simulator, former_simulator = simulator_fingerprints(shop, scenario)
    datasets = partial(
        posterior_datasets,
        scenario=scenario,
        pool=source.pool.spec,
        arm=supplier.arm,
        modules=shop.modules(scenario),
        recomputed=source.recomputed,
    )
    current = datasets(
        simulator,
        base_fits=[FIT_REVISION["stan" if supplier.program else "python"], *supplier.identity],
        programs=[program.digest if program else None for program in (replicator, source.refit)],
    )
    # In format 2 a model was built with stanc's optimiser, and base fits had no revision.
    if supplier.program or scenario.simulator.replicate or FIT_REVISION["python"] != 1:
        return current, None
    former_programs = [replicator.text_digest if replicator else None, None]
    return current, datasets(former_simulator, base_fits=supplier.identity, programs=former_programs)


def _likelihood_half(
    shop: Workshop, scenario: Scenario, pool: PoolSpec, supplier: Supplier
) -> tuple[Simulator, AtTruth, Program | None]:
    """With the Stan program that draws the replicate, if one does."""
    spec, data, arm = scenario.simulator, scenario.data, supplier.arm
    # A transformed parameter is stale once anything that it may depend on is drawn anew.
    offered = set(supplier.parameters if pool.fresh or spec.covariates else supplier.first_block)
    if spec.python:
        python = PythonSimulator(spec.python, data)
        return python, partial(python.at_truth, offered=frozenset(offered), fresh=pool.fresh), None
    check_no_entry_is_a_parameter(spec, supplier.parameters)
    program = None
    if spec.replicate:
        if arm.model is None:
            raise spec.where.error("`replicate` reads the generated quantities of a Stan model", "add `model:`")
        program = supplier.program or shop.compile(arm.model)
    elif spec.stan:
        program = shop.compile(spec.stan)
        if not program.interface.parameters:
            raise spec.stan.where.error(
                f"{program.name} draws its own truths, and here they come from the posterior",
                "declare them in its `parameters` block",
            )
    needed = {name for entry in spec.likelihood for name in entry.names}
    needed |= set(program.interface.parameters | program.interface.inputs) if program else set()
    read = needed | {name for entry in spec.prior for name in entry.names}
    entries = YamlSimulator(with_supplied(spec, offered & read if spec.stan else offered), data)
    at_truth = EntriesAtTruth(entries, supplier.first_block, needed, pool.fresh, pool.where)
    check_fresh_labels(spec, pool, at_truth.renewed)
    if program is None:
        return entries, at_truth, None
    if lacking := program.interface.parameters.keys() - {entry.name for entry in entries.entries}:
        raise spec.where.error(
            f"{program.name} declares {listing(sorted(lacking))}, but the fit has {listing(supplier.parameters)}",
            "name them as the fit does, or compute them under `simulator.prior`",
        )
    if spec.replicate:
        return (
            ModelReplicates(program, entries, arm.data, scenario.timeout, frozenset(), spec.replicate),
            at_truth,
            program,
        )
    return StanSimulator(program, entries, data, scenario.timeout, frozenset()), at_truth, program


def _recomputed(shop: Workshop, scenario: Scenario, refit: Program | None) -> tuple[str, ...]:
    if refit is None:
        return ()
    named, replicates = named_variables(shop.experiment), scenario.simulator.replicate.values()
    for name in named & set(replicates):
        raise scenario.simulator.where.error(f"`{name}` is the replicate itself, which is never scored")
    for arm in scenario.arms:
        if arm.model and not arm.fit.python:
            # One parameterisation may give another's parameters among its generated quantities.
            other = shop.describe(arm.refit_model or arm.model).interface
            named |= other.parameters.keys() | other.transformed.keys()
    return (*refit.interface.transformed, *(name for name in refit.interface.generated if name in named))
