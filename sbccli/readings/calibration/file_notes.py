"""What the summary says only of datasets and fits from files."""

from collections.abc import Iterator

from sbccli.errors import listing
from sbccli.readings.calibration.assessment import Assessment
from sbccli.report.wording import counted
from sbccli.scoring.health import FitHealth

MAX_FURTHER_ERRORS = 4


def missing_fits(assessment: Assessment, health: FitHealth) -> str:
    count = assessment.record.last_sim - health.total - health.results.left_out
    paths = [path for sim, path in health.results.arm.missing_files.items() if int(sim) not in health.results.sims]
    if not count or not paths:
        return ""
    return (
        f"{counted(count, 'simulation has', 'simulations have')} no fit yet, such as {listing(paths[:3])}. Run again "
        "when they are there. For a fit that could not be made, leave an empty file, and it counts as failed."
    )


def notes_on_files(assessment: Assessment, health: FitHealth) -> Iterator[str]:
    arm, further = health.results.arm, health.failed[1:]
    if arm.files or arm.dataset_files:
        for fit in further[:MAX_FURTHER_ERRORS]:
            yield f"Simulation {fit.sim}: {fit.diagnostics.message}"
        if len(further) > MAX_FURTHER_ERRORS:
            yield f"fits.csv has the errors of {counted(len(further) - MAX_FURTHER_ERRORS, 'more simulation')}."
    yield missing_fits(assessment, health)


def after_rejection(assessment: Assessment, health: FitHealth) -> str:
    """The next step, for fits from files."""
    arm = health.results.arm
    if assessment.misnumbering_of(health):
        return ""
    if not arm.own_model:
        compare = "The fits do not give the posterior of the simulator's prior and likelihood. Compare the two."
        # Without a model, a name that is in both files is taken for a truth.
        predictions = " If a failed quantity is data, of which the fits hold predictions, list it under `exclude`."
        return compare + predictions if arm.dataset_files else compare
    if arm.density_check == "agrees":
        return f"{arm.own_model} agrees with the simulator, so look at how the fits were made, and from which program."
    if arm.no_code_test:
        return f"Compare {arm.own_model} with the simulator, and then look at how the fits were made."
    return f"To see whether the fault lies in the code of {arm.own_model}, run again with `--set fit.effort=code`."
