"""All the checks of one arm, ending in the job that workers run."""

from dataclasses import replace

import numpy as np

from sbccli.engine.checks.densities import Comparison, compare_densities
from sbccli.engine.checks.model import Bench, check_truths, example_output
from sbccli.engine.checks.premises import check_accept, check_truths_move, flat_prior_premise
from sbccli.engine.checks.probes import Probes, halves
from sbccli.engine.checks.quantities import all_cells, derived_truths, scored_cells
from sbccli.engine.checks.settings import check_fit_settings
from sbccli.engine.checks.wiring import check_wiring
from sbccli.engine.codec import fingerprint
from sbccli.engine.datasets import Dataset
from sbccli.engine.joint_log_lik import FromModel, FromSimulator, LogLikSource
from sbccli.engine.record import ArmRecord
from sbccli.engine.simulation import Job
from sbccli.errors import InputError, SimulationError, listing, suggest
from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.experiment.spec import Arm, Experiment, Scenario
from sbccli.fitters.nuts import Nuts
from sbccli.simulators.base import FitView, NoDensityError, Simulator
from sbccli.stan.program import Program
from sbccli.values import after_truth, leaves

TRUTHS_COMPARED = 4
TRUTHS_DERIVED = 10


def check_arm(
    experiment: Experiment, scenario: Scenario, arm: Arm, program: Program, probes: Probes, context: str
) -> tuple[Job, ArmRecord]:
    """`context` is the fingerprint of all else that the fits depend on. Raises StanError if the executable crashes."""
    source, interface = probes.source, program.interface
    params, observations = next(halves(source))
    warnings = check_wiring(experiment, scenario, program, params, observations)
    check_accept(experiment, source.data, params, observations, interface.inputs)

    bench = Bench(program, source.data, arm.fit.timeout)
    dataset, output = example_output(bench, probes, warnings)
    simulated = dataset.values
    reported = check_truths(experiment, program, simulated, output)
    empty = {name for name in interface.parameters if output is not None and name not in output}
    view = FitView(
        frozenset(simulated.keys() & interface.inputs), reported, frozenset(interface.parameters.keys() - empty)
    )
    check_truths_move(experiment, bench, view, probes)
    check_fit_settings(arm.fit, bench, dataset, experiment.places["fit"])
    comparison = _compare(experiment, bench, view, probes)
    log_lik, log_lik_note = _log_lik_source(experiment, bench, source.simulator, view, dataset)

    truths = {name: simulated[name] for name in interface.outputs if name in reported}
    taken = interface.outputs | interface.inputs
    truths |= derived_truths(experiment, source.data, view, simulated, taken)
    for other in probes.first(TRUTHS_DERIVED if experiment.derived else 0):
        derived_truths(experiment, source.data, view, other.values, taken)
    candidates = all_cells(truths) + ([JOINT_LOG_LIK] if log_lik else [])
    others = [
        *interface.outputs,
        *simulated,
        *all_cells({name: output[name] for name in view.parameters} if output else {}),
    ]
    # An empty variable, which a grid of sizes can produce, may be named although it has no cells.
    empties = [name for name, value in truths.items() if not any(leaf.size for _, leaf in leaves(name, value))]
    cells = [
        cell for cell in scored_cells(experiment, candidates + empties, others, log_lik_note) if cell not in empties
    ]

    stored = reported | interface.parameters.keys() | interface.transformed.keys()
    job = Job(
        source,
        arm.name,
        Nuts(program, arm.fit),
        arm.fit.timeout,
        inputs=tuple(interface.inputs),
        simulated=view.received | view.reported,
        stored=frozenset(stored),
        log_lik=log_lik,
    )
    settings = {name: value for name, value in vars(arm.fit).items() if name != "timeout"}
    log_lik_source = {FromSimulator: "simulator", FromModel: "model"}.get(type(log_lik), "none")
    summed = experiment.log_lik if log_lik_source == "model" else None
    return job, ArmRecord(
        name=arm.name,
        fingerprint=fingerprint(
            context, arm.name, program.digest, program.optimisation, settings, log_lik_source, summed
        ),
        model=program.name,
        method=arm.fit.method,
        effort=arm.fit.effort,
        draws=arm.fit.draws,
        optimisation=program.optimisation,
        simulated_data=[name for name in interface.inputs if name in simulated],
        fixed_data=[name for name in interface.inputs if name not in simulated],
        warnings=warnings,
        quantities=cells,
        log_lik_source=log_lik_source,
        log_lik_note=log_lik_note,
        density_check=comparison.result,
        density_note=comparison.note,
        premises=flat_prior_premise(experiment, program.name, comparison),
    )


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
    try:
        if not view.reported:
            raise NoDensityError("the fit reports nothing that the simulator defines")
        density = simulator.log_likelihood(view)
        try:
            at_truth = {name: after_truth(simulated[name]) for name in view.reported}
            if np.isnan(density({name: simulated[name] for name in view.received}, at_truth)).any():
                raise SimulationError(
                    f"{experiment.places['simulator']}: the log-likelihood is NaN at a simulated truth"
                )
        except SimulationError as error:
            if experiment.selection.wants(JOINT_LOG_LIK):
                raise InputError(str(error)) from None
        return FromSimulator(density, view), "the simulator's density"
    except NoDensityError as error:
        reason = str(error)
        if error.unknown is not None and error.unknown not in simulated and experiment.selection.wants(JOINT_LOG_LIK):
            raise experiment.places["simulator"].error(
                f"`log_lik` reads `{error.unknown}`, which is defined nowhere",
                suggest(error.unknown, [*simulated, *bench.data.values]),
            ) from None
    if variable not in program.interface.outputs:
        return None, f"{reason}, and {program.name} has no `{variable}` in its generated quantities"
    if untrue := sorted(view.parameters - view.reported):
        return None, f"{reason}, and the model's `{variable}` would need a truth for {listing(untrue)}"
    note = f"the sum of `{variable}` in {program.name}, which shares the model's slips ({reason})"
    return FromModel(program, variable, bench.timeout), note
