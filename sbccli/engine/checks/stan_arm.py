"""All the checks of an arm that Stan fits, ending in the job that workers run."""

from dataclasses import replace

from sbccli.engine.checks.arm import CheckedArm, simulators_log_lik
from sbccli.engine.checks.densities import Comparison, compare_densities
from sbccli.engine.checks.model import Bench, check_truths, example_output
from sbccli.engine.checks.premises import check_accept, check_truths_move, flat_prior_premise
from sbccli.engine.checks.probes import Probes, halves
from sbccli.engine.checks.quantities import all_cells, catalogue
from sbccli.engine.checks.settings import check_fit_settings
from sbccli.engine.checks.wiring import check_wiring
from sbccli.engine.codec import fingerprint
from sbccli.engine.datasets import Dataset
from sbccli.engine.joint_log_lik import FromModel, LogLikSource
from sbccli.engine.record import ArmRecord
from sbccli.engine.simulation import Job, Reading
from sbccli.errors import listing, suggest
from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.experiment.spec import Arm, Experiment, Scenario
from sbccli.fitters.base import WHOLE
from sbccli.fitters.nuts import Nuts
from sbccli.fitters.stan_fitter import Approximation
from sbccli.simulators.base import FitView, NoDensityError, Simulator
from sbccli.stan.program import Program

TRUTHS_COMPARED = 4


def check_stan_arm(
    experiment: Experiment, scenario: Scenario, arm: Arm, program: Program, probes: Probes, context: str
) -> CheckedArm:
    """`context` is the fingerprint of all else that the fits depend on. Raises StanError if the executable crashes."""
    source, interface = probes.source, program.interface
    params, observations = next(halves(source))
    warnings = check_wiring(scenario, arm, program, params, observations)
    check_accept(experiment, source.data, params, observations, interface.inputs)

    bench = Bench(program, arm.data, arm.fit.timeout)
    dataset, output = example_output(bench, probes, warnings)
    simulated = dataset.values
    reported = check_truths(experiment, program, simulated, output)
    empty = {name for name in interface.parameters if output is not None and name not in output}
    view = FitView(
        frozenset(simulated.keys() & interface.inputs), reported, frozenset(interface.parameters.keys() - empty)
    )
    check_truths_move(experiment, bench, view, probes)
    check_fit_settings(arm.fit, bench, dataset, arm.where)
    comparison = _compare(experiment, bench, view, probes)
    log_lik, log_lik_note = _log_lik_source(experiment, bench, source.simulator, view, dataset)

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
        (Nuts if arm.fit.method == "nuts" else Approximation)(program, arm.fit),
        arm.fit.timeout,
        arm.fit.draws,
        arm.data.values,
        inputs=tuple(interface.inputs),
        simulated=view.received | view.reported,
        readings={WHOLE: Reading(frozenset(stored), log_lik)},
        fingerprint=fingerprint(
            context, arm.name, program.digest, program.optimisation, arm.fit.settings, log_lik_source, summed
        ),
    )
    record = ArmRecord(
        name=arm.name,
        fingerprint=job.fingerprint,
        model=program.name,
        method=arm.fit.method,
        effort=arm.fit.effort,
        draws=arm.fit.draws,
        optimisation=program.optimisation,
        simulated_data=[name for name in interface.inputs if name in simulated],
        fixed_data=[name for name in interface.inputs if name not in simulated],
        warnings=warnings,
        quantities=found.scored(experiment),
        log_lik_source=log_lik_source,
        log_lik_note=log_lik_note,
        density_check=comparison.result,
        density_note=comparison.note,
        premises=flat_prior_premise(experiment, program.name, comparison),
        derived_left_out=list(found.derived_faults),
    )
    return CheckedArm(job, [record], [found], frozenset(interface.inputs))


def _compare(experiment: Experiment, bench: Bench, view: FitView, probes: Probes) -> Comparison:
    # Only the parameters are moved, so all else must follow from them.
    moved = view.parameters & view.reported
    empty = view.reported & bench.program.interface.parameters.keys() - moved
    drawn = replace(view, reported=moved | empty, parameters=(view.parameters | empty) - set(experiment.flat_prior))
    try:
        density = probes.source.simulator.log_joint(drawn)
    except NoDensityError as error:
        return Comparison("skipped", str(error))
    if not moved:
        return Comparison("skipped", "the model has no parameters")
    datasets = probes.first(TRUTHS_COMPARED)
    return compare_densities(bench, density, replace(drawn, parameters=moved), datasets, experiment.flat_prior)


def _log_lik_source(
    experiment: Experiment, bench: Bench, simulator: Simulator, view: FitView, dataset: Dataset
) -> tuple[LogLikSource | None, str]:
    """The source, and a phrase that names it or says why there is none."""
    program, variable, simulated = bench.program, experiment.log_lik, dataset.values
    if variable != "log_lik" and variable not in program.interface.outputs:
        raise experiment.places["log_lik"].error(
            f"{program.name} reports no `{variable}`", suggest(variable, program.interface.outputs)
        )
    if JOINT_LOG_LIK in view.reported:
        return None, f"{program.name} and the simulator define it themselves"
    density, reason = simulators_log_lik(experiment, simulator, view, simulated, bench.data)
    if density:
        return density, reason
    if variable not in program.interface.outputs:
        return None, f"{reason}, and {program.name} has no `{variable}` in its generated quantities"
    if untrue := sorted(view.parameters - view.reported):
        return None, f"{reason}, and the model's `{variable}` would need a truth for {listing(untrue)}"
    note = f"the sum of `{variable}` in {program.name}, which shares the model's slips ({reason})"
    return FromModel(program, variable, bench.timeout), note
