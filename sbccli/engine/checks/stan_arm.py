"""All the checks of an arm that Stan fits, ending in the job that workers run."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

from sbccli.engine.base_fits import truth_in
from sbccli.engine.checks.arm import CheckedArm, check_unused_data, simulators_log_lik
from sbccli.engine.checks.densities import TRUTHS_COMPARED, Comparison, compare_densities, compare_likelihoods
from sbccli.engine.checks.groups import fresh_axes, groups_premise
from sbccli.engine.checks.model import DATASETS_TO_START, Bench, check_truths, example_output
from sbccli.engine.checks.pool import check_outcomes_are_redrawn, check_pool_grows, check_pool_uses_both
from sbccli.engine.checks.pooling_guard import PoolingGuard
from sbccli.engine.checks.posterior_source import named_variables
from sbccli.engine.checks.premises import check_accept, check_truths_move, flat_prior_premise
from sbccli.engine.checks.prior_source import CheckedSource
from sbccli.engine.checks.probes import Probes, halves
from sbccli.engine.checks.quantities import all_cells, catalogue
from sbccli.engine.checks.settings import check_fit_settings
from sbccli.engine.checks.splits import check_splits
from sbccli.engine.checks.suppliers import observed_fit
from sbccli.engine.checks.supports import supports
from sbccli.engine.checks.unread import describe_unread, unread_masks, wholly_unread
from sbccli.engine.checks.wiring import check_wiring
from sbccli.engine.checks.workshop import Workshop
from sbccli.engine.datasets import Dataset, DatasetSource
from sbccli.engine.fingerprints import stan_code
from sbccli.engine.joint_log_lik import FromModel, FromTarget, LogLikSource
from sbccli.engine.record import ArmRecord
from sbccli.engine.replicates import Replicate, ReplicateSource
from sbccli.engine.simulation import Job, Reading, Source
from sbccli.errors import listing, suggest
from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.experiment.spec import Arm, Experiment, Scenario
from sbccli.fitters.base import WHOLE
from sbccli.fitters.nuts import stan_fitter
from sbccli.simulators.base import ALL_CELLS, Density, FitView, NoDensityError
from sbccli.stan.program import Program


def check_stan_arm(shop: Workshop, scenario: Scenario, arm: Arm, checked: CheckedSource) -> CheckedArm:
    """Raises StanError if the executable crashes."""
    assert arm.model
    experiment, probes, source = shop.experiment, checked.probes, checked.probes.source
    model = shop.compile(arm.model)
    program = shop.compile(arm.refit_model) if arm.refit_model else model
    interface, bench, warnings = program.interface, Bench(program, arm.data, arm.fit.timeout), []
    premises: dict[str, str] = {}
    comparison = Comparison("skipped", "the simulator may differ from the model")
    if isinstance(source, DatasetSource):
        params, observations = next(halves(source))
        warnings = check_wiring(scenario, arm, program, params, observations)
        check_accept(experiment, source.data, params, observations, interface.inputs.keys() - arm.unused_data.keys())
        outcomes, trials = _outcomes(scenario, observations), probes.first(TRUTHS_COMPARED)
        check_unused_data(arm, observations)
    else:
        outcomes = _outcomes(scenario, checked.replicates[0].simulated)
        trials = [Dataset(truth_in(source.first_block, 1) | replicate.data) for replicate in checked.replicates]
        check_unused_data(arm, checked.replicates[0].simulated)
    on_its_own = replace(bench, program=model)
    unread_cells = partial(describe_unread, on_its_own, trials, outcomes - arm.unused_data.keys(), experiment.log_lik)
    if isinstance(source, ReplicateSource):
        check_outcomes_are_redrawn(model, scenario, checked.replicates[0])
        if not source.pool.spec.replaces:
            premises, comparison = _guards(
                shop,
                scenario,
                arm,
                model,
                bench,
                source,
                checked.replicates,
                partial(unread_cells, explains_mismatch=True),
            )
    dataset, output = example_output(bench, probes.first(DATASETS_TO_START), warnings, "the simulator")
    simulated = dataset.values
    unnamed = interface.generated.keys() - named_variables(experiment) if scenario.pool else set()
    truths = {name: value for name, value in simulated.items() if name not in unnamed}
    reported = check_truths(experiment, program, truths, output, source)
    empty = {name for name in interface.parameters if output is not None and name not in output}
    view = FitView(
        frozenset(simulated.keys() & interface.inputs), reported, frozenset(interface.parameters.keys() - empty)
    )
    if isinstance(source, DatasetSource) and not experiment.may_be_wrong:
        check_truths_move(experiment, bench, view, probes)
        comparison = _compare(experiment, bench, view, probes, arm.unused_data)
        premises = flat_prior_premise(experiment, program.name, comparison)
    if not (experiment.may_be_wrong or comparison.likelihoods_agree or comparison.prior_differs_in):
        unread = unread_cells(explains_mismatch=comparison.result == "differs")
        if unread and comparison.result == "differs":
            comparison = replace(comparison, note=f"the simulator's likelihood counts more than the model's: {unread}")
        elif unread:
            warnings.append(unread)
    skipped = wholly_unread(on_its_own, trials[0], arm.unused_data)
    if arm.unused_data and outcomes & model.interface.inputs.keys() <= skipped:
        raise next(iter(arm.unused_data.values())).error(
            f"{model.name} reads none of the simulated data, so its posterior is its prior",
            "check that its likelihood is switched on",
        )
    check_splits(experiment, probes, view.received - arm.unused_data.keys())
    check_fit_settings(arm.fit, bench, dataset, arm.where)
    log_lik, log_lik_note = _log_lik_source(experiment, bench, source, view, dataset, arm.unused_data, skipped)
    found = catalogue(
        experiment,
        probes,
        view,
        {name: simulated[name] for name in interface.outputs if name in reported},
        taken=interface.outputs | interface.inputs,
        one_sided=[*interface.outputs, *all_cells({name: output[name] for name in view.parameters} if output else {})],
        log_lik=(log_lik, log_lik_note),
    )
    log_lik_source = log_lik.source if log_lik else "none"
    summed = experiment.log_lik if log_lik_source == "model" else None
    stored = reported | interface.parameters.keys() | interface.transformed.keys()
    job = Job(
        source,
        arm.name,
        stan_fitter(program, arm.fit),
        arm.fit.timeout,
        arm.fit.draws,
        arm.data.values,
        inputs=tuple(interface.inputs),
        simulated=view.reported if scenario.pool else view.received | view.reported,
        readings={WHOLE: Reading(frozenset(stored), log_lik)},
        continuous=frozenset()
        if scenario.pool or experiment.may_be_wrong
        else view.parameters - set(experiment.flat_prior),
    )
    identity = [
        *stan_code(program.digest, arm.fit, shop.versions["cmdstan"]),
        log_lik_source,
        summed,
        sorted(reported & interface.generated.keys()),
        sorted(arm.unused_data),
    ]
    redrawn = checked.replicates[0].data if checked.replicates else simulated
    record = ArmRecord(
        name=arm.name,
        fingerprint="",
        model=program.name,
        method=arm.fit.method,
        effort=arm.fit.effort,
        draws=arm.fit.draws,
        simulated_data=[name for name in model.interface.inputs if name in redrawn],
        fixed_data=[name for name in model.interface.inputs if name not in redrawn],
        warnings=warnings,
        quantities=found.scored(experiment),
        log_lik_source=log_lik_source,
        log_lik_note=log_lik_note,
        density_check=comparison.result,
        density_note=comparison.note,
        mismatch_fails=comparison.result == "differs" and experiment.command == "run" and not arm.allow_mismatch,
        premises=premises,
        derived_left_out=list(found.derived_faults),
        outputs=list(model.interface.outputs),
        own_model=model.name,
        without_truth=sorted(view.parameters - reported),
        supports=supports(
            program, {name: value for name, value in arm.data.values.items() if name not in simulated}, reported
        ),
    )
    return CheckedArm(job, [record], [found], frozenset(interface.inputs | model.interface.inputs), identity)


def _outcomes(scenario: Scenario, simulated: Collection[str]) -> set[str]:
    """What the likelihood draws, as far as one can tell that from what it only computes."""
    entries = {entry.name: entry for entry in scenario.simulator.likelihood}
    of_chance = {name for name in simulated if name not in entries}
    for name, entry in entries.items():
        if entry.is_random or of_chance & set(entry.names):
            of_chance.add(name)
    return of_chance


def _guards(
    shop: Workshop,
    scenario: Scenario,
    arm: Arm,
    model: Program,
    after: Bench,
    source: ReplicateSource,
    replicates: Sequence[Replicate],
    unread_cells: Callable[[], str],
) -> tuple[dict[str, str], Comparison]:
    before, parameters, first = replace(after, program=model), model.interface.parameters, replicates[0]
    base = observed_fit(shop, scenario, arm, model)
    arm.data.require_numbers(after.program.interface.inputs)
    if not first.data.keys() & set(first.simulated) & model.interface.inputs.keys():
        raise scenario.simulator.where.error(
            f"nothing that the likelihood simulates ({listing(first.simulated)}) is data of {model.name}",
            "give the simulated data the names of the model's `data` block",
        )
    check_pool_uses_both(source.pool, first, model.interface.inputs, after.program.interface.inputs)
    # Another parameterisation's effects grow with the fresh ones.
    may_grow = first.fresh.keys() | (parameters.keys() - set(source.parameters) if first.fresh else set())
    axes = fresh_axes(source, before, after, first, may_grow)
    draws = source.first_block if parameters.keys() <= source.first_block.keys() else base(1)[1]
    if draws is None:
        check_pool_grows(source.pool, first)
        pooling, comparison = "unverified", Comparison("skipped", f"{model.name} gave no fit to the observed data")
    else:
        draws = {name: value for name, value in draws.items() if name in model.interface.outputs}
        guard = PoolingGuard(source, before, after, replicates, draws, axes, arm.unused_data)
        pooling, comparison = guard.check(shop.experiment.log_lik, unread_cells)
    return {"pooling": pooling, "fresh_groups": groups_premise(source.pool, axes)}, comparison


def _compare(
    experiment: Experiment, bench: Bench, view: FitView, probes: Probes, unused_data: Collection[str]
) -> Comparison:
    # Only the parameters are moved, so all else must follow from them.
    moved = view.parameters & view.reported
    empty = view.reported & bench.program.interface.parameters.keys() - moved
    drawn = replace(view, reported=moved | empty, parameters=(view.parameters | empty) - set(experiment.flat_prior))
    simulator, interface = probes.source.simulator, bench.program.interface

    def density_for(kind: Callable[[FitView], Density], dataset: Dataset) -> Density:
        kind(drawn)
        return kind(replace(drawn, unread=unread_masks(bench, dataset, unused_data)))

    try:
        simulator.log_joint(drawn)
        if interface.has_own_jacobian:
            raise NoDensityError(f"{bench.program.name} adds to its own Jacobian")
    except NoDensityError as error:
        if moved and view.parameters <= view.reported and not interface.has_solver:
            likelihood = partial(density_for, simulator.log_likelihood)
            return compare_likelihoods(bench, probes, likelihood, drawn, experiment.flat_prior, str(error))
        return Comparison("skipped", str(error))
    if not moved:
        return Comparison("skipped", "the model has no parameters")
    joint = partial(density_for, simulator.log_joint)
    return compare_densities(bench, probes, joint, replace(drawn, parameters=moved), experiment.flat_prior)


def _log_lik_source(
    experiment: Experiment,
    bench: Bench,
    source: Source,
    view: FitView,
    dataset: Dataset,
    unused_data: Collection[str],
    skipped: Collection[str],
) -> tuple[LogLikSource | None, str]:
    """The source, and a phrase that names it or says why there is none. The model reads nothing of `skipped`."""
    program, variable, simulated = bench.program, experiment.log_lik, dataset.values
    if variable != "log_lik" and variable not in program.interface.outputs:
        raise experiment.places["log_lik"].error(
            f"{program.name} reports no `{variable}`", suggest(variable, program.interface.outputs)
        )
    if JOINT_LOG_LIK in view.reported:
        return None, f"{program.name} and the simulator define it themselves"
    if in_part := [name for name in unused_data if name not in skipped]:
        density, reason = None, f"the simulator's density would count all of {listing(in_part)}"
    else:
        view = replace(view, unread=dict.fromkeys(unused_data, ALL_CELLS))
        density, reason = simulators_log_lik(experiment, source, view, simulated, bench.data)
    if density:
        return density, reason
    untrue = sorted(view.parameters - view.reported)
    if unused_data and untrue:
        return None, f"{reason}, and the model's density would need a truth for {listing(untrue)}"
    if unused_data:
        return FromTarget(program, bench.timeout), f"the log density of {program.name}, prior included ({reason})"
    if variable not in program.interface.outputs:
        return None, f"{reason}, and {program.name} has no `{variable}` in its generated quantities"
    if untrue:
        return None, f"{reason}, and the model's `{variable}` would need a truth for {listing(untrue)}"
    note = f"the sum of `{variable}` in {program.name}, which shares the model's mistakes ({reason})"
    return FromModel(program, variable, bench.timeout), note
