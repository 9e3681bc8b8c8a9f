"""From an arm that has a Python fitter, or files and no model, to the job that workers run."""

from dataclasses import replace

from sbccli.checks.expressions import check_splits
from sbccli.checks.mode import Mode
from sbccli.checks.model import posterior_shape
from sbccli.errors import listing
from sbccli.experiment.spec import Arm
from sbccli.fitters.base import WHOLE, joint_draws
from sbccli.fitters.files.fitter import FileFitter
from sbccli.fitters.python_fitter import PythonFitter, outline
from sbccli.plan.arm import PlannedArm, make_job, make_record
from sbccli.plan.log_lik import simulators_log_lik
from sbccli.plan.pairing import paired_fitter
from sbccli.plan.quantities import quantities_of
from sbccli.runner.simulation import StoredPosterior
from sbccli.simulators.base import ALL_CELLS, FitView
from sbccli.stats.predictives import Predictive
from sbccli.store.fingerprints import file_fits, python_code, python_fits
from sbccli.values import Values, cell_names


def plan_arm_without_model(mode: Mode, arm: Arm) -> PlannedArm:
    experiment, trials, function = mode.context.experiment, mode.trials, arm.fit.python
    fitter: PythonFitter | FileFitter
    fitter = (
        PythonFitter(function, arm.fit.draws, arm.fit.timeout, arm.data.labels)
        if function
        else paired_fitter(mode, arm)
    )
    found = mode.check_arm_without_model(arm, fitter)
    trial, simulated = found.trial, found.example.values
    check_splits(experiment, trials, found.received - arm.unused_data.keys())
    mode.context.versions |= trial.versions

    posteriors, stored, scored = trial.posteriors_without(found.inputs), {}, {}
    for part, posterior in posteriors.items():
        truths, predictives = found.truths[part], _predictives(posterior)
        jointly = frozenset(truths.keys() & joint_draws(posterior, 1, 0).keys())
        view = FitView(found.received, jointly, frozenset(), dict.fromkeys(arm.unused_data, ALL_CELLS))
        log_lik, note = simulators_log_lik(experiment, trials.source, view, simulated, arm.data)
        if not log_lik and predictives.keys() - jointly:
            note = f"{function} gives {listing(predictives)} as predictives, not as joint draws"
        drawn = replace(view, reported=jointly - predictives.keys())
        cells = [
            *posterior,
            *(cell for name in posterior for cell in cell_names(name, posterior_shape(posterior[name]))),
        ]
        scored[part] = quantities_of(
            experiment, trials, drawn, truths, taken=posterior, one_sided=cells, log_lik=(log_lik, note)
        )
        stored[part] = StoredPosterior(frozenset(truths), log_lik)

    if isinstance(fitter, PythonFitter):
        kept: list[object] = [[part, sorted(one.names), bool(one.log_lik)] for part, one in stored.items()]
        content = python_fits(arm, python_code(fitter.function, trial.modules), trial.versions, kept)
        fitter = replace(fitter, expected=outline(trial.fit))
    else:
        content = file_fits(arm, stored[WHOLE].names, "simulator" if stored[WHOLE].log_lik else "none", None)
        fitter = replace(fitter, expected=stored[WHOLE].names)
    job, identity = make_job(mode, arm, found, fitter, found.inputs, stored, content, trial)
    fixed = [name for name in (*found.inputs, *arm.data.labels) if name in trial.reads and name not in simulated]
    records = [
        make_record(
            mode,
            arm,
            job,
            found,
            scored[part],
            trial,
            name=part or arm.name,
            model=str(fitter.origin),
            simulated_data=list(found.redrawn),
            fixed_data=fixed,
            log_lik_source="simulator" if stored[part].log_lik else "none",
            density_check="skipped",
            density_note="a Python fitter has no density" if function else "the experiment names no `model`",
            part=part,
            kinds=_predictives(posterior),
            without_truth=sorted({*posterior, *trial.without_truth} - found.truths[part].keys()),
        )
        for part, posterior in posteriors.items()
    ]
    return PlannedArm(job, identity, records, list(scored.values()), trial.reads)


def _predictives(posterior: Values) -> dict[str, str]:
    return {name: value.kind for name, value in posterior.items() if isinstance(value, Predictive)}
