"""All the checks of an arm that Stan fits, ending in the job that workers run."""

from collections.abc import Sequence
from dataclasses import replace

from sbccli.engine.base_fits import truth_in
from sbccli.engine.checks.arm import CheckedArm, check_unused_data
from sbccli.engine.checks.densities import TRUTHS_COMPARED, Comparison, compare_with_simulator
from sbccli.engine.checks.groups import fresh_axes, groups_premise
from sbccli.engine.checks.log_lik import stan_log_lik
from sbccli.engine.checks.model import DATASETS_TO_START, Bench, check_truths, example_output
from sbccli.engine.checks.pool import check_outcomes_are_redrawn, check_pool_grows, check_pool_uses_both
from sbccli.engine.checks.pooling_guard import PoolingGuard
from sbccli.engine.checks.posterior_source import named_variables
from sbccli.engine.checks.premises import check_accept, check_truths_move, flat_prior_premise
from sbccli.engine.checks.prior_source import CheckedSource
from sbccli.engine.checks.probes import halves
from sbccli.engine.checks.quantities import all_cells, catalogue
from sbccli.engine.checks.settings import check_fit_settings
from sbccli.engine.checks.splits import check_splits
from sbccli.engine.checks.suppliers import observed_fit
from sbccli.engine.checks.supports import supports
from sbccli.engine.checks.unread import Outcomes, drawn_outcomes
from sbccli.engine.checks.wiring import check_wiring
from sbccli.engine.checks.workshop import Workshop
from sbccli.engine.datasets import Dataset, DatasetSource
from sbccli.engine.fingerprints import stan_code
from sbccli.engine.record import ArmRecord
from sbccli.engine.replicates import Replicate, ReplicateSource
from sbccli.engine.simulation import Job, Reading
from sbccli.errors import listing
from sbccli.experiment.spec import Arm, Scenario
from sbccli.fitters.base import WHOLE
from sbccli.fitters.nuts import stan_fitter
from sbccli.simulators.base import FitView


def check_stan_arm(shop: Workshop, scenario: Scenario, arm: Arm, checked: CheckedSource) -> CheckedArm:
    """Raises StanError if the executable crashes."""
    assert arm.model
    experiment, probes, source = shop.experiment, checked.probes, checked.probes.source
    model = shop.compile(arm.model)
    program = shop.compile(arm.refit_model) if arm.refit_model else model
    interface, bench, warnings = program.interface, Bench(program, arm.data, arm.fit.timeout), []
    premises: dict[str, str] = {}
    comparison = Comparison("skipped", "the simulator may differ from the model")
    on_its_own = replace(bench, program=model)
    if isinstance(source, DatasetSource):
        params, observations = next(halves(source))
        warnings = check_wiring(scenario, arm, program, params, observations)
        check_unused_data(arm, observations)
        check_accept(experiment, source.data, params, observations, interface.inputs.keys() - arm.unused_data.keys())
        outcomes = Outcomes(on_its_own, probes.first(TRUTHS_COMPARED), drawn_outcomes(scenario, observations), arm)
    else:
        first, truth = checked.replicates[0], truth_in(source.first_block, 1)
        check_outcomes_are_redrawn(model, scenario, first)
        check_unused_data(arm, first.simulated)
        trials = [Dataset(truth | replicate.data) for replicate in checked.replicates]
        outcomes = Outcomes(on_its_own, trials, drawn_outcomes(scenario, first.simulated), arm)
        if not source.pool.spec.replaces:
            premises, comparison = _guards(shop, scenario, outcomes, bench, source, checked.replicates)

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
        comparison = compare_with_simulator(experiment, bench, view, probes, arm.unused_data)
        premises = flat_prior_premise(experiment, program.name, comparison)
    if not (experiment.may_be_wrong or comparison.likelihoods_agree or comparison.prior_differs_in):
        unread = outcomes.describe_unread(experiment.log_lik, explains_mismatch=comparison.result == "differs")
        if unread and comparison.result == "differs":
            comparison = replace(comparison, note=f"the simulator's likelihood counts more than the model's: {unread}")
        elif unread:
            warnings.append(unread)
    skipped = outcomes.wholly_unread()
    check_splits(experiment, probes, view.received - arm.unused_data.keys())
    check_fit_settings(arm.fit, bench, dataset, arm.where)
    log_lik, log_lik_note = stan_log_lik(experiment, bench, source, view, dataset, arm.unused_data, skipped)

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


def _guards(
    shop: Workshop,
    scenario: Scenario,
    outcomes: Outcomes,
    after: Bench,
    source: ReplicateSource,
    replicates: Sequence[Replicate],
) -> tuple[dict[str, str], Comparison]:
    arm, before, model = outcomes.arm, outcomes.bench, outcomes.bench.program
    parameters, first = model.interface.parameters, replicates[0]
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
        guard = PoolingGuard(source, before, after, replicates, draws, axes, outcomes)
        pooling, comparison = guard.check(shop.experiment.log_lik)
    return {"pooling": pooling, "fresh_groups": groups_premise(source.pool, axes)}, comparison
