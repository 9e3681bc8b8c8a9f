"""What a reader should know beside the verdict."""

import math
from collections.abc import Callable, Iterable, Sequence

from sbccli.errors import listing
from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.experiment.spec import PYTHON
from sbccli.readings.calibration.assessment import Assessment, Verdict
from sbccli.readings.calibration.posterior_notes import SUSPECT_POOLING, notes_on_truths
from sbccli.report.labels import ArmKey
from sbccli.runner.loop import refits_key
from sbccli.scoring.health import FitHealth
from sbccli.scoring.splits import halves
from sbccli.stats.convergence import RHAT_OF_SEPARATE_MODES
from sbccli.store.database import Store
from sbccli.store.record import ArmRecord

MAX_LABELS = 4
IF_MISMATCH_IS_MEANT = "If that is intended, add `allow_mismatch: true`, and only the ranks will decide."
_WIDEN = "`sbc widen` can correct a width, but not a shift."
_SAME_DENSITY = "The simulator's density equals the model's, so suspect the sampling or a computed quantity."
_COMPARE = (
    "Next, compare the model with the simulator wherever the failed quantities appear: priors, bounds, rates and "
    "scales, and Jacobians. If `joint_log_lik` is among the worst, start with the likelihood."
)
# A correct model gives an adjusted p below this share of alpha in one of 50 of its false alarms.
BORDERLINE = 0.02


def by_text(assessment: Assessment, texts_of: Callable[[FitHealth], Iterable[str]]) -> list[str]:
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

    return [": ".join(filter(None, [label(keys), text])) for text, keys in labels.items()]


def notes(assessment: Assessment, store: Store) -> list[str]:
    found = [f"Warning: {text}" for text in assessment.record.own_warnings]
    found += by_text(assessment, lambda health: _arm_notes(assessment, health, store))
    found += by_text(assessment, lambda health: notes_on_truths(assessment, health))
    refused: dict[str, dict[str, None]] = {}
    for difference in assessment.differences:
        if difference.note:
            refused.setdefault(difference.note, {})[difference.quantity] = None
    return found + [f"CRPS is not compared for {listing(cells, 3)}: {reason}." for reason, cells in refused.items()]


def _arm_notes(assessment: Assessment, health: FitHealth, store: Store) -> list[str]:
    arm = health.results.arm
    rejected = bool(assessment.failed_in(health))
    texts = [f"Warning: {text}" for text in arm.warnings]
    if arm.density_check == "differs":
        texts.append(mismatch_text(arm))
    elif rejected and arm.premises.get("pooling") == "unverified":
        texts.append(SUSPECT_POOLING)
    if rejected and arm.density_check != "differs" and not health.suspects_sampler:
        texts.append(_next_step(assessment, health))
    if rejected and _is_borderline(assessment):
        texts.append("The failure is borderline, and may be a false alarm: try another `--seed`.")
    if about_nan := health.about_nan():
        texts.append(f"{about_nan} NaN ranks above all numbers.{_log_lik_error(health)}")
    for name, values in health.results.splits.items():
        if not list(halves(name, values)):
            texts.append(f"`split_by.{name}` is the same for all datasets, so it splits nothing.")
    passed = assessment.verdict_of(health) is Verdict.PASS
    texts += health.notes(passed=passed, rejected=rejected, is_alone=len(assessment.health) == 1)
    if rejected and "flat_prior" in arm.premises:
        texts.append("With a flat prior and a fixed truth, ranks are exactly uniform only for a location parameter.")
    if worst := assessment.simulations_to_refit.get(arm.fingerprint):
        refits = store.note(refits_key(arm.fingerprint)) or {}
        # A stored run may have chosen its worst simulations by another rule.
        sims = list(map(str, worst)) if refits.keys() >= set(map(str, worst)) else list(refits)[-len(worst) :]
        if rhats := [refits[sim]["rhat"] for sim in sims if not math.isnan(refits[sim]["rhat"])]:
            texts.append(_refits_note(rhats))
    return texts


def _refits_note(rhats: Sequence[float]) -> str:
    apart = [rhat for rhat in rhats if rhat > RHAT_OF_SEPARATE_MODES]
    start = f"The {len(rhats)} worst simulations were refitted with four chains"
    if apart:
        return (
            f"{start}, which disagree in {len(apart)} of them (R-hat up to {max(apart):.2f}). "
            "Suspect several modes, such as label switching, or a geometry that NUTS cannot explore."
        )
    return f"{start}, which agree (R-hat up to {max(rhats):.2f}), so separate modes are an unlikely cause."


def mismatch_text(arm: ArmRecord) -> str:
    found = f"The check before the fits found that {arm.density_note}."
    return f"{found} {IF_MISMATCH_IS_MEANT}" if arm.mismatch_fails else found


def _is_borderline(assessment: Assessment) -> bool:
    record = assessment.record
    if record.early_stop or any(arm.density_check == "differs" for _, arm in record.arms()):
        return False
    return min(row.p_adjusted for row in assessment.failures) > BORDERLINE * record.alpha


def _log_lik_error(health: FitHealth) -> str:
    if JOINT_LOG_LIK not in health.results.with_nan():
        return ""
    series = health.results.series(JOINT_LOG_LIK)
    sim = series.sim[series.has_nan > 0][0]
    message = next(fit.diagnostics.message for fit in health.results.fits if fit.sim == sim)
    return f" In simulation {sim}: {message}" if message else ""


def _next_step(assessment: Assessment, health: FitHealth) -> str:
    arm = health.results.arm
    if arm.truth_from and arm.method == "nuts" and arm.log_lik_source != "simulator":
        return (
            "Next, check that the replicate is drawn from the model's likelihood, given every parameter. If it is, "
            "the sampler does not explore this posterior."
        )
    failed = {row.quantity for row in assessment.failed_in(health)}
    if arm.method == PYTHON and failed == {JOINT_LOG_LIK}:
        return (
            "Only `joint_log_lik` fails, as it does when a fit skips some of the data. If that is meant, as for "
            "held-out rows, list them under `unused_data`. Otherwise compare the fitter with the simulator."
        )
    if arm.method == PYTHON:
        return "The fitter does not give the posterior of the simulator's prior and likelihood. Compare the two."
    if arm.method == "nuts":
        return _SAME_DENSITY if arm.density_check == "agrees" else _COMPARE
    widen = " " + _WIDEN if any(row.is_too_narrow for row in assessment.failed_in(health)) else ""
    if any(
        (other.results.scenario, other.results.arm.model, other.results.arm.method)
        == (health.results.scenario, arm.model, "nuts")
        and assessment.verdict_of(other) is Verdict.PASS
        for other in assessment.health
    ):
        return "The same model passes with NUTS, so the fault lies in the approximation." + widen
    if arm.density_check == "agrees":
        return "The simulator's density equals the model's, so the fault lies in the approximation." + widen
    return "If this model passes with `method: nuts`, the fault lies in the approximation." + widen
