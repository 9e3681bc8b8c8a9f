"""What a reader should know beside the verdict."""

from collections.abc import Callable, Iterable

from sbccli.errors import listing
from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.readings.calibration.assessment import Assessment, Verdict
from sbccli.readings.calibration.cause.finding import Cause, Findings
from sbccli.readings.calibration.file_notes import after_rejection, notes_on_files
from sbccli.readings.calibration.posterior_notes import SUSPECT_POOLING, notes_on_truths
from sbccli.readings.calibration.refits import refits_note, rhats_of_refits
from sbccli.report.labels import ArmKey
from sbccli.scoring.health import FitHealth
from sbccli.scoring.splits import halves
from sbccli.store.database import Store

MAX_LABELS, MAX_CAUSES = 4, 8
IF_MISMATCH_IS_MEANT = "If that is intended, add `allow_mismatch: true`, and only the ranks will decide."
_WIDEN = "`sbc widen` can correct a width, but not a shift."
_COMPUTED = (
    "The densities agree at the truths that were compared, so look at the quantities that the model and the simulator "
    "compute from the parameters, and at branches that those truths did not take."
)
_COMPARE = (
    "Next, compare the model with the simulator wherever the failed quantities appear: priors, bounds, rates and "
    "scales, and Jacobians. If `joint_log_lik` is among the worst, start with the likelihood."
)


def by_text(assessment: Assessment, texts_of: Callable[[FitHealth], Iterable[str]]) -> list[str]:
    return [": ".join(filter(None, pair)) for pair in with_labels(assessment, texts_of)]


def with_labels(assessment: Assessment, texts_of: Callable[[FitHealth], Iterable[str]]) -> list[tuple[str, str]]:
    """Each text once, after the label of the arms that share it; no label if all do."""
    labels: dict[str, list[ArmKey]] = {}
    everyone = assessment.labels.keys
    for health in assessment.health:
        for text in dict.fromkeys(filter(None, texts_of(health))):
            labels.setdefault(text, []).append(health.key)

    def label(keys: list[ArmKey]) -> str:
        if len(keys) == len(everyone):
            return ""
        # Often just the scenarios with one label of an axis share it, or just some arms in all scenarios.
        for part in keys[0][0].split("/"):
            if len(keys) > 1 and keys == [key for key in everyone if part in key[0].split("/")]:
                return part
        arms = dict.fromkeys(arm for _, arm in keys)
        is_every_scenario = len(keys) == sum(arm in arms for _, arm in everyone)
        names = list(arms) if is_every_scenario else [assessment.labels.of(*key) for key in keys]
        more = f" and {len(names) - MAX_LABELS} more" if len(names) > MAX_LABELS else ""
        return ", ".join(names[:MAX_LABELS]) + more

    return [(label(keys), text) for text, keys in labels.items()]


def cause_lines(assessment: Assessment, findings: Findings) -> list[str]:
    pairs = with_labels(assessment, lambda health: [findings[health.key].text] if health.key in findings else [])
    lines = [f"Cause{f' in {label}' if label else ''}: {text}" for label, text in pairs]
    lines += by_text(assessment, lambda health: [assessment.misnumbering_of(health)])
    if len(lines) > MAX_CAUSES:
        lines[MAX_CAUSES - 1 :] = [f"{len(lines) - MAX_CAUSES + 1} more causes are in summary.json."]
    return lines


def obstacles(assessment: Assessment, findings: Findings) -> list[str]:
    """A mistake in the code can spoil the fits, so it is to be mended first."""

    def of_arm(health: FitHealth) -> list[str]:
        is_settled = _cause_of(health, findings) is Cause.CODE and assessment.verdict_of(health) is Verdict.FAIL
        return [] if is_settled else assessment.obstacles_of(health)

    return by_text(assessment, of_arm)


def _cause_of(health: FitHealth, findings: Findings) -> Cause | None:
    return findings[health.key].cause if health.key in findings else None


def notes(assessment: Assessment, findings: Findings, store: Store) -> list[str]:
    found = [f"Warning: {text}" for text in assessment.record.own_warnings]
    found += by_text(assessment, lambda health: _arm_notes(assessment, health, _cause_of(health, findings), store))
    found += by_text(assessment, lambda health: notes_on_truths(assessment, health))
    refused: dict[str, dict[str, None]] = {}
    for difference in assessment.differences:
        if difference.note:
            refused.setdefault(difference.note, {})[difference.quantity] = None
    return found + [f"CRPS is not compared for {listing(cells, 3)}: {reason}." for reason, cells in refused.items()]


def _arm_notes(assessment: Assessment, health: FitHealth, cause: Cause | None, store: Store) -> list[str]:
    arm = health.results.arm
    rejected = bool(assessment.failed_in(health))
    texts = [f"Warning: {text}" for text in arm.warnings]
    # Where a mismatch is the cause, the first line has named it.
    if health.mismatch_fails:
        texts.append(IF_MISMATCH_IS_MEANT)
    elif health.mismatch and cause is not Cause.CODE:
        texts.append(mismatch_text(health))
    if not health.mismatch and (rejected or cause is Cause.CODE):
        if arm.premises.get("pooling") == "unverified" and cause is not Cause.SAMPLER:
            texts.append(SUSPECT_POOLING)
        texts.append(_next_step(assessment, health, cause))
    # Any other arm's cause allows for this.
    if rejected and (arm.is_code_test or not arm.is_stan) and _is_borderline(assessment):
        texts.append("The failure is borderline, and may be a false alarm: try another `--seed`.")
    if about_nan := health.about_nan():
        texts.append(f"{about_nan} NaN ranks above all numbers.{_log_lik_error(health)}")
    for name, values in health.results.splits.items():
        if not list(halves(name, values)):
            texts.append(f"`split_by.{name}` is the same for all datasets, so it splits nothing.")
    passed = assessment.verdict_of(health) is Verdict.PASS
    texts += [*health.notes(passed=passed), *notes_on_files(assessment, health)]
    if rejected and "flat_prior" in arm.premises:
        texts.append("With a flat prior and a fixed truth, ranks are exactly uniform only for a location parameter.")
    if cause is not Cause.CODE:
        texts += health.notes_on_sampler(rejected=rejected, is_alone=len(assessment.health) == 1)
        if rhats := rhats_of_refits(assessment, health, store):
            texts.append(refits_note(rhats))
    return texts


def mismatch_text(health: FitHealth) -> str:
    finder = "The check before the fits" if health.results.arm.density_check == "differs" else "The code test"
    found = f"{finder} found that {health.mismatch.rstrip('.')}."
    return f"{found} {IF_MISMATCH_IS_MEANT}" if health.mismatch_fails else found


def _is_borderline(assessment: Assessment) -> bool:
    failed = [health for health in assessment.health if assessment.verdict_of(health) is Verdict.FAIL]
    return all(map(assessment.is_borderline, failed))


def _log_lik_error(health: FitHealth) -> str:
    if JOINT_LOG_LIK not in health.results.with_nan():
        return ""
    series = health.results.series(JOINT_LOG_LIK)
    sim = series.sim[series.has_nan > 0][0]
    message = next(fit.diagnostics.message for fit in health.results.fits if fit.sim == sim)
    return f" In simulation {sim}: {message}" if message else ""


def _next_step(assessment: Assessment, health: FitHealth, cause: Cause | None) -> str:
    arm, failed = health.results.arm, assessment.failed_in(health)
    if arm.files:
        return after_rejection(assessment, health)
    if not arm.is_stan and {row.quantity for row in failed} == {JOINT_LOG_LIK}:
        return (
            "Only `joint_log_lik` fails, as it does when a fit skips some of the data. If that is meant, as for "
            "held-out rows, list them under `unused_data`. Otherwise compare the fitter with the simulator."
        )
    if not arm.is_stan:
        return "The fitter does not give the posterior of the simulator's prior and likelihood. Compare the two."
    if cause is Cause.CODE and arm.observed_lines and arm.density_check == "skipped":
        return f"Next, compare the two functions: {arm.density_note}."
    if cause is Cause.CODE and arm.truth_from:
        return "Next, check that the replicate is drawn from the model's likelihood, given every parameter."
    if cause is Cause.CODE:
        return _COMPUTED if arm.density_check == "agrees" else _COMPARE
    if arm.method == "nuts":
        return ""
    widen = " " + _WIDEN if any(row.is_too_narrow for row in failed) else ""
    if any(
        (other.results.scenario, other.results.arm.model, other.results.arm.method)
        == (health.results.scenario, arm.model, "nuts")
        and not other.results.arm.is_code_test
        and assessment.verdict_of(other) is Verdict.PASS
        for other in assessment.health
    ):
        return "The same model passes with NUTS, so the fault lies in the approximation." + widen
    if cause is Cause.SAMPLER:
        return "Use `method: nuts`, or reparameterise so that the posterior suits the approximation." + widen
    return "If this model passes with `method: nuts`, the fault lies in the approximation." + widen
