"""What planning one arm gives, however it is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sbccli.checks.mode import Findings, Mode
from sbccli.checks.trial_fit import TrialFit
from sbccli.experiment.file_reads import FileRead, UserCode
from sbccli.experiment.spec import Arm
from sbccli.fitters.base import Fitter
from sbccli.fitters.files.fitter import FileFitter
from sbccli.plan.pairing import digests_of_fits, missing_files
from sbccli.plan.quantities import Quantities
from sbccli.runner.simulation import Job, StoredPosterior
from sbccli.stan.program import Program
from sbccli.store.fingerprints import FitIdentity
from sbccli.store.record import ArmRecord


@dataclass(frozen=True)
class JobIdentity:
    """What it takes to find a job's results in a store."""

    fits: FitIdentity
    former_datasets: str | None
    read_for_datasets: list[FileRead]
    read_for_fits: list[FileRead]
    """What the user's Python has read during the checks."""
    digests: dict[int, str]
    """Of each simulation's files, if its fit is read from them."""


@dataclass(frozen=True)
class PlannedArm:
    job: Job
    identity: JobIdentity
    records: list[ArmRecord]
    """Several, if one Python fitter returns several arms."""
    quantities: list[Quantities]
    reads: frozenset[str]
    """The data that the fit looks at."""


def make_job(
    mode: Mode,
    arm: Arm,
    found: Findings,
    fitter: Fitter,
    inputs: Sequence[str],
    stored: dict[str, StoredPosterior],
    content: list[object],
    trial: TrialFit | None,
    program: Program | None = None,
) -> tuple[Job, JobIdentity]:
    """`content` identifies the arm's code and settings. Call this last, after all the simulator's imports."""
    context, datasets, function = mode.context, mode.keys.current, arm.fit.python
    modules = context.modules(mode.scenario)
    identity, (datasets_code, files_read) = FitIdentity(arm, content, modules), mode.user_code(modules)
    like_base_fit = None if fitter.starts_at_truth else mode.trials.source.seconds_of_fit(arm.name)
    job = Job(
        source=mode.trials.source,
        arm=arm.name,
        fitter=fitter,
        timeout=arm.fit.timeout,
        draws=arm.fit.draws,
        data=arm.data.values,
        inputs=tuple(inputs),
        simulated=found.required,
        stored=stored,
        datasets_fingerprint=datasets,
        fingerprint=identity.on(datasets),
        datasets_code=datasets_code,
        fits_code=context.user_code([function.file], trial.modules) if function and trial else UserCode(),
        continuous=found.continuous,
        expected_seconds=trial.seconds if trial else like_base_fit,
        program=program,
    )
    digests = digests_of_fits(job, fitter) if isinstance(fitter, FileFitter) else {}
    return job, JobIdentity(identity, mode.keys.former, files_read, trial.files_read if trial else [], digests)


def make_record(
    mode: Mode, arm: Arm, job: Job, found: Findings, scored: Quantities, trial: TrialFit | None, **own: Any
) -> ArmRecord:
    """`own` has the fields that differ between arms with and without a model."""
    observed, left_out = mode.lines_for(arm)
    if isinstance(job.fitter, FileFitter):
        own |= {"files": str(job.fitter.origin), "missing_files": missing_files(mode, job.fitter)}
    # A truth that is held fixed may be a round number without being rounded.
    is_drawn = mode.context.experiment.needs.correct_model
    roundings = [job.source.rounding, trial.rounding if trial else None]
    return ArmRecord(
        observed_lines=observed,
        left_out_lines=left_out,
        fingerprint=job.fingerprint,
        datasets=job.datasets_fingerprint,
        method=trial.method if trial else arm.fit.method,
        shares_seed=bool(trial and trial.shares_seed),
        dataset_files=str(mode.scenario.simulator.files or ""),
        roundings=[(one.places, one.is_decimal) for one in roundings if one and is_drawn],
        effort=arm.fit.effort,
        draws=arm.fit.draws,
        inputs=list(job.inputs),
        written_as=arm.name,
        warnings=found.warnings,
        quantities=scored.scored(mode.context.experiment),
        log_lik_note=scored.log_lik_note,
        derived_left_out=list(scored.derived_faults),
        premises={
            name: "verified" if premise.is_verified else "unverified" for name, premise in found.premises.items()
        },
        premise_notes={name: premise.note for name, premise in found.premises.items()},
        **own,
    )
