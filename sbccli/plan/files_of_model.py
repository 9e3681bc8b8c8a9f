"""Fits that are read from files, of an arm that names their model."""

from dataclasses import replace
from typing import NamedTuple

from sbccli.checks.file_headers import without_cells
from sbccli.checks.mode import Mode, StanFindings
from sbccli.checks.trial_files import NO_FILES_YET, not_in_files, try_files
from sbccli.checks.trial_fit import TrialFit
from sbccli.errors import listing
from sbccli.experiment.spec import Arm
from sbccli.fitters.base import WHOLE
from sbccli.fitters.files.fitter import FileFitter
from sbccli.plan.pairing import paired_fitter
from sbccli.runner.joint_log_lik import FromTarget, LogLikSource
from sbccli.stan.program import Program


class FilesOfModel(NamedTuple):
    fitter: FileFitter
    trial: TrialFit
    names: frozenset[str]
    """The model's variables that the files have, and those without cells."""
    warnings: list[str]


def files_of_model(mode: Mode, arm: Arm, program: Program, found: StanFindings) -> FilesOfModel:
    experiment, parameters, reported = mode.context.experiment, program.interface.parameters, found.view.reported
    types = {name: declared.type for name, declared in parameters.items()}
    fitter = replace(paired_fitter(mode, arm), parameter_types=types)
    if experiment.needs.only_datasets:
        return FilesOfModel(fitter, NO_FILES_YET, frozenset(program.interface.outputs), [])
    _, trial = try_files(fitter, mode.trials.source, reported.__contains__, [*parameters, experiment.log_lik])
    names = frozenset([*trial.fit.posteriors[WHOLE], *without_cells(found.example)])
    lacking = [name for name in sorted(reported - names) if experiment.selection.wants(name)]
    return FilesOfModel(fitter, trial, names, not_in_files(fitter, lacking))


def log_lik_in_files(
    files: FilesOfModel, program: Program, found: StanFindings, timeout: float, usual: tuple[LogLikSource | None, str]
) -> tuple[LogLikSource | None, str]:
    """The usual source if the files have what it reads. Some source matters, since it shows a fit of other data."""
    source, note = usual
    if source and source.reads <= files.names:
        return usual
    if lacking := sorted(found.view.parameters - files.names):
        return None, f"the files have no draws of {listing(lacking)}"
    if found.view.parameters and found.view.parameters <= found.view.reported:
        return FromTarget(program, timeout), f"the log density of {program.name}, prior included"
    return None, f"the files have no draws of {listing(sorted(source.reads - files.names))}" if source else note
