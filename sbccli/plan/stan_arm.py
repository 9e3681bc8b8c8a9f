"""From an arm that has a Stan model to the job that workers run."""

from dataclasses import replace

from sbccli.checks.bounds import supports
from sbccli.checks.densities import Comparison
from sbccli.checks.expressions import check_splits
from sbccli.checks.fit_settings import check_fit_settings
from sbccli.checks.mode import Mode, StanFindings
from sbccli.checks.model import DATASETS_TO_START, ModelEvaluator
from sbccli.experiment.spec import CODE, Arm, Experiment
from sbccli.fitters.base import WHOLE, Fitter
from sbccli.fitters.choice import stan_fitter
from sbccli.fitters.code_test import why_no_code_test
from sbccli.plan.arm import PlannedArm, make_job, make_record
from sbccli.plan.files_of_model import files_of_model, log_lik_in_files
from sbccli.plan.log_lik import stan_log_lik
from sbccli.plan.quantities import all_cells, quantities_of
from sbccli.runner.simulation import StoredPosterior
from sbccli.stan.confirmation import Comparable
from sbccli.store.fingerprints import file_fits, stan_code, stan_fits


def plan_stan_arm(mode: Mode, arm: Arm) -> PlannedArm:
    """Raises StanError if Stan crashes."""
    context, experiment, trials = mode.context, mode.context.experiment, mode.trials
    model, program = mode.programs_for(arm)
    interface, evaluator = program.interface, ModelEvaluator(program, arm.data, arm.fit.timeout)
    found = mode.check_stan_arm(arm, replace(evaluator, program=model), evaluator)
    view, simulated, comparison = found.view, found.example.values, _with_unread_cells(experiment, found)
    without_truth = sorted(view.parameters - view.reported)
    no_code_test = why_no_code_test(program, without_truth)
    if no_code_test and arm.fit.effort == CODE:
        raise arm.where.error(f"the code test cannot run: {no_code_test}", "remove `effort: code`")
    context.comparisons += [
        Comparable(program, arm.data.values | dataset.values, [dataset.values])
        for dataset in trials.first(DATASETS_TO_START)
    ]
    skipped = found.outcomes.wholly_unread()
    check_splits(experiment, trials, view.received - arm.unused_data.keys())
    files = files_of_model(mode, arm, program, found) if arm.fit.files else None
    if files:
        view = replace(view, reported=view.reported & files.names)
        found.warnings += files.warnings
    else:
        check_fit_settings(arm.fit, evaluator, found.example, arm.where)

    log_lik, note = found.log_lik or stan_log_lik(
        experiment, evaluator, trials.source, view, found.example, arm.unused_data, skipped
    )
    if files:
        log_lik, note = log_lik_in_files(files, program, found, arm.fit.timeout, (log_lik, note))
    parameters = {name: found.output[name] for name in view.parameters} if found.output else {}
    scored = quantities_of(
        experiment,
        trials,
        view,
        {name: simulated[name] for name in interface.outputs if name in view.reported},
        taken=interface.outputs | interface.inputs,
        one_sided=[*interface.outputs, *all_cells(parameters)],
        log_lik=(log_lik, note),
    )
    source = log_lik.source if log_lik else "none"
    fitter: Fitter
    if files:
        stored = StoredPosterior(view.reported, log_lik)
        fitter, content = replace(files.fitter, expected=stored.wanted), file_fits(arm, stored.wanted, source, program)
    else:
        stored = StoredPosterior(
            frozenset(view.reported | interface.parameters.keys() | interface.transformed.keys()), log_lik
        )
        summed = experiment.log_lik if source == "model" else None
        content = stan_fits(
            arm, stan_code(program, arm.fit), source, summed, view.reported & interface.generated.keys()
        )
        fitter = stan_fitter(program, arm.fit)
    trial = files.trial if files else None
    job, identity = make_job(mode, arm, found, fitter, list(interface.inputs), {WHOLE: stored}, content, trial, program)
    fixed = {name: value for name, value in arm.data.values.items() if name not in simulated}
    record = make_record(
        mode,
        arm,
        job,
        found,
        scored,
        trial,
        name=arm.name,
        model=program.name,
        engine=program.engine.name,
        simulated_data=[name for name in model.interface.inputs if name in found.redrawn],
        fixed_data=[name for name in model.interface.inputs if name not in found.redrawn],
        log_lik_source=source,
        density_check=comparison.result,
        density_note=comparison.note,
        likelihoods_agree=comparison.likelihoods_agree,
        mismatch_fails=comparison.result == "differs" and experiment.needs.verdict and not arm.allow_mismatch,
        outputs=list(model.interface.outputs),
        own_model=model.name,
        without_truth=without_truth,
        no_code_test=no_code_test,
        allows_mismatch=arm.allow_mismatch,
        supports=supports(program, fixed, view.reported),
    )
    return PlannedArm(job, identity, [record], [scored], frozenset(interface.inputs | model.interface.inputs))


def _with_unread_cells(experiment: Experiment, found: StanFindings) -> Comparison:
    """Simulated cells that the model never reads explain a mismatch. Without one, they are added to the warnings."""
    comparison, differs = found.comparison, found.comparison.result == "differs"
    if not experiment.needs.correct_model or comparison.likelihoods_agree or comparison.prior_differs_in:
        return comparison
    unread = found.outcomes.describe_unread(experiment.log_lik, explains_mismatch=differs)
    if unread and differs:
        return replace(comparison, note=f"the simulator's likelihood counts more data than the model's: {unread}")
    if unread:
        found.warnings.append(unread)
    return comparison
