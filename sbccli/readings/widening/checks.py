"""Which runs and arms may be widened. The factor is right only if an exact fit's z-scores would be standard."""

from dataclasses import dataclass, field

from sbccli.errors import InputError
from sbccli.experiment.spec import PYTHON
from sbccli.readings.calibration.assessment import Assessment, Verdict
from sbccli.report.labels import View
from sbccli.scoring.health import FitHealth
from sbccli.stats.widening import MIN_DRAWS
from sbccli.store.database import Store
from sbccli.store.record import RunRecord

UNDER_CORRECTS = "so the factor is too small: a fit of half the right width can get 1.4 where it needs 2"


@dataclass(frozen=True)
class WidenOptions:
    rule: str = "z"
    arms: list[str] = field(default_factory=list)
    scenarios: list[str] = field(default_factory=list)
    allow_approximate: bool = False
    baseline: str | None = None


def check_run(store: Store, record: RunRecord) -> None:
    if any("flat_prior" in arm.premises for _, arm in record.arms()):
        raise InputError(
            "this run holds a truth fixed under `flat_prior`, and widening needs truths from the distribution that "
            "the fit updates",
            "give it a proper prior, or use `mode: posterior`",
        )
    if record.early_stop:
        raise InputError(
            "this run stopped as soon as it looked bad, which exaggerates the factor",
            "run it again without --fail-fast; it resumes",
        )
    if any(store.count(arm.fingerprint, record.n_sims) < record.n_sims for _, arm in record.arms()):
        raise InputError("this run is not finished", "run it again; it resumes")
    if any(arm.supports is None and arm.is_stan for _, arm in record.arms()):
        raise InputError("this run does not record its model's bounds", "run it again, which refits nothing")


def chosen_arms(assessment: Assessment, options: WidenOptions) -> tuple[list[FitHealth], list[str]]:
    """With warnings. An arm that is refused is left out, unless it was asked for or no other remains."""
    labels = assessment.labels
    in_view = View(arms=options.arms, scenarios=options.scenarios).among_arms(labels.keys)
    chosen, warnings, refusals = [], [], []
    for health in (health for health in assessment.health if health.key in in_view):
        doubt = _doubt_of_truths(assessment, health)
        if refusal := _refusal(assessment, health, "" if options.allow_approximate else doubt):
            problem, fix = refusal
            refusals.append(InputError(labels.before(health.key, problem), fix))
            warnings.append(f"{labels.of(*health.key)} is left out: {problem}.")
            continue
        chosen.append(health)
        if doubt:
            warnings.append("Warning: " + labels.before(health.key, f"{doubt}, {UNDER_CORRECTS}."))
        if health.dropped:
            text = f"The factors hold only for fits that succeed; {health.dropped:,} of {health.total:,} did not."
            warnings.append(labels.before(health.key, text))
    if refusals and (options.arms or not chosen):
        raise refusals[0]
    return chosen, warnings


def _refusal(assessment: Assessment, health: FitHealth, doubt: str) -> tuple[str, str] | None:
    """The problem and its fix."""
    arm = health.results.arm
    kinds = {arm.kind_of(cell) for cell in health.results.cells}
    if arm.is_code_test:
        return "the code test gives no posterior to widen", "run it with the `fit` that you ship"
    if assessment.misnumbering_of(health):
        return "the fits seem to be of other datasets", "see the run's report"
    if not kinds:
        return "nothing was ranked", "see the run's report"
    if kinds == {"rank"}:
        return "bare ranks have no width to scale", "return draws, or a predictive such as `sbccli.Normal`"
    if "draws" in kinds and arm.draws < MIN_DRAWS:
        return f"{arm.draws} draws cannot give a 95% interval", f"run it with `fit.draws` of {MIN_DRAWS} or more"
    if doubt:
        return f"{doubt}, {UNDER_CORRECTS}", "take `truth_from` a NUTS arm that passes, or add --allow-approximate"
    return None


def _doubt_of_truths(assessment: Assessment, health: FitHealth) -> str:
    truth_source = assessment.health_of(health.results.scenario, health.results.arm.truth_from)
    if truth_source is None:
        return ""
    method, name = truth_source.results.arm.method, truth_source.results.arm.name
    if truth_source.results.arm.files:
        return "its truths come from fits that mixed poorly" if health.poor_base_fits else ""
    # A Python fit may be exact, and is taken to be if it passes and is there as the reference for others.
    is_reference = method == "nuts" or (method == PYTHON and truth_source is not health)
    if is_reference and assessment.verdict_of(truth_source) is not Verdict.FAIL and not health.poor_base_fits:
        return ""
    return "its truths come from " + (
        "the approximate fit itself" if truth_source is health else f"`{name}`, which is in doubt"
    )
