"""What the summary says only in posterior mode."""

from collections.abc import Iterator

from sbccli.errors import listing
from sbccli.experiment.spec import DEFAULT, POSTERIOR, PYTHON
from sbccli.readings.calibration.assessment import Assessment, Verdict
from sbccli.report.wording import counted
from sbccli.scoring.health import FitHealth

SUSPECT_POOLING = (
    "The pooling could not be verified, so suspect it too: stacking is wrong if rows depend on each other, as in a "
    "time series, or if the model standardises its data."
)


def notes_on_truths(assessment: Assessment, health: FitHealth) -> Iterator[str]:
    source = assessment.health_of(health.results.scenario, health.results.arm.truth_from)
    # The truths of an arm with files come from NUTS on its model, whatever those files hold.
    if source is None or source is health or source.results.arm.files:
        return
    start = f"truths come from `{source.results.arm.name}`"
    is_doubtful = assessment.verdict_of(source) is Verdict.FAIL or health.poor_base_fits
    if is_doubtful and assessment.verdict_of(health) is Verdict.FAIL:
        yield f"Its {start}, which is itself in doubt, so the fault may not be this arm's. Try another `truth_from`."
    if source.results.arm.method not in ("nuts", PYTHON):
        yield f"Warning: its {start}, an approximation, so CRPS favours that arm."


def supported_arms(assessment: Assessment) -> Iterator[str]:
    """Which way of fitting these data to use."""
    record = assessment.record
    if record.mode != POSTERIOR or not assessment.labels.has_arms or record.early_stop:
        return
    for scenario in record.scenarios:
        arms = [
            health
            for health in assessment.health
            if health.results.scenario == scenario.name and not health.results.arm.is_code_test
        ]
        if not arms:
            continue
        passed = [health for health in arms if assessment.verdict_of(health) is Verdict.PASS]
        sound = [health for health in passed if not health.suspects_sampler] or passed
        names = listing(health.results.arm.name for health in sound) if sound else "none of the arms"
        text = f"These data support {names}."
        if doubtful := [health.results.arm.name for health in passed if health not in sound]:
            text += f" {listing(doubtful)} passed too, but often diverged."
        yield assessment.labels.before((scenario.name, ""), text)


def scope_of_derived(assessment: Assessment) -> Iterator[str]:
    """What a simulator from the model can and cannot show."""
    if any(arm.observed_lines for _, arm in assessment.record.arms()):
        where = "near these data" if assessment.record.mode == POSTERIOR else "over its prior"
        yield (
            f"This tests the sampler on this model {where}. It cannot find a mistake in the model's code, which the "
            "derived simulator shares; for that, write a simulator of your own."
        )


def truths_fact(health: FitHealth) -> str:
    arm, fits = health.results.arm, health.results.base_fits
    if not fits:
        return ""
    found = [f"R-hat up to {max(rhats):.3f}"] if (rhats := [fit.rhat for fit in fits if fit.rhat > 0]) else []
    if divergent := sum(bool(fit.divergences) for fit in fits):
        found.append(f"{divergent} with divergences")
    if unconverged := sum(fit.converged is False for fit in fits):
        found.append(f"{unconverged} not converged")
    whose = "" if arm.truth_from == DEFAULT else f" of `{arm.truth_from}`"
    text = f"from {counted(len(fits), 'fit')}" + (
        f"{whose} to the observed data" if arm.truth_from else " of the prior"
    )
    return f"{text} ({', '.join(found)})" if found else text
