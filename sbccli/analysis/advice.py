"""What a reader should know beside the verdict."""

import math
from collections.abc import Callable, Iterable, Iterator

from sbccli.analysis.assessment import Assessment, Verdict, arm_label
from sbccli.analysis.health import Health, second_opinion_note
from sbccli.analysis.splits import halves
from sbccli.engine.loop import second_opinion_key
from sbccli.engine.record import ArmRecord
from sbccli.engine.store import Store
from sbccli.errors import listing
from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.experiment.spec import POSTERIOR, PYTHON

MOST_LABELS = 4
_WIDEN = "`sbc widen` can correct a width, but not a shift."
_SAME_DENSITY = "The simulator's density equals the model's, so suspect the sampling or a computed quantity."
_COMPARE = (
    "Next, compare the model with the simulator wherever the failed quantities appear: priors, bounds, rates and "
    "scales, and Jacobians. If `joint_log_lik` is among the worst, start with the likelihood."
)
_SUSPECT_POOL = (
    "The pool is a suspect, since it could not be verified: stacking is wrong if rows depend on each other, as in a "
    "series, or if the model standardises its data. To have it checked, give the model or the simulator a `log_lik`."
)
# A correct model gives an adjusted p below this share of alpha in one of 50 of its false alarms.
BORDERLINE = 0.02


def by_text(assessment: Assessment, texts_of: Callable[[Health], Iterable[str]]) -> list[str]:
    """Each text once, after the label of the arms that share it; no label if all do."""
    labels: dict[str, list[tuple[str, str]]] = {}
    everyone = {}
    for health in assessment.health:
        key = health.results.scenario, health.results.arm.name
        everyone[key] = arm_label(assessment.record, health.results)
        for text in dict.fromkeys(texts_of(health)):
            labels.setdefault(text, []).append(key)

    def label(keys: list[tuple[str, str]]) -> str:
        if len(keys) == len(everyone):
            return ""
        # Often just the scenarios with one label of an axis share it, or just some arms in all scenarios.
        for part in keys[0][0].split("/"):
            if len(keys) > 1 and keys == [key for key in everyone if part in key[0].split("/")]:
                return part
        arms = dict.fromkeys(arm for _, arm in keys)
        is_every_scenario = len(keys) == sum(arm in arms for _, arm in everyone)
        names = list(arms) if is_every_scenario else [everyone[key] for key in keys]
        return ", ".join(names[:MOST_LABELS]) + f" and {len(names) - MOST_LABELS} more" * (len(names) > MOST_LABELS)

    return [": ".join(filter(None, [label(keys), text])) for text, keys in labels.items()]


def obstacles(assessment: Assessment) -> list[str]:
    return by_text(assessment, assessment.obstacles_of)


def notes(assessment: Assessment, store: Store) -> list[str]:
    found = [f"Warning: {text}" for text in assessment.record.own_warnings]
    found += by_text(assessment, lambda health: _arm_notes(assessment, health, store))
    found += by_text(assessment, lambda health: _about_truths(assessment, health))
    refused: dict[str, dict[str, None]] = {}
    for difference in assessment.differences:
        if difference.note:
            refused.setdefault(difference.note, {})[difference.quantity] = None
    return found + [f"CRPS is not compared for {listing(cells, 3)}: {reason}." for reason, cells in refused.items()]


def _arm_notes(assessment: Assessment, health: Health, store: Store) -> list[str]:
    arm = health.results.arm
    rejected = assessment.is_rejected(health)
    texts = [f"Warning: {text}" for text in arm.warnings]
    if arm.density_check == "differs":
        texts.append(mismatch_text(arm))
    elif rejected and arm.premises.get("pooling") == "unverified":
        texts.append(_SUSPECT_POOL)
    if rejected and arm.density_check != "differs" and not health.is_troubled:
        texts.append(_next_step(assessment, health))
    if rejected and _is_borderline(assessment):
        texts.append("The failure is borderline, and may be a false alarm: try another `--seed`.")
    if about_nan := health.about_nan():
        texts.append(f"{about_nan} NaN ranks above all numbers.{_log_lik_error(health)}")
    for name, values in health.results.splits.items():
        texts += [f"`split_by.{name}` is the same for all datasets, so it splits nothing."] * (
            not list(halves(name, values))
        )
    passed = assessment.verdict_of(health) is Verdict.PASS
    texts += health.notes(passed=passed, rejected=rejected, is_alone=len(assessment.health) == 1)
    if rejected and "flat_prior" in arm.premises:
        texts.append("A fixed truth under a flat prior is exactly calibrated only if the parameter is a pure location.")
    if worst := assessment.worst_simulations.get(arm.fingerprint):
        opinions = store.note(second_opinion_key(arm.fingerprint)) or {}
        rhats = [opinions[str(sim)]["rhat"] for sim in worst if str(sim) in opinions]
        if rhats := [rhat for rhat in rhats if not math.isnan(rhat)]:
            texts.append(second_opinion_note(rhats))
    return texts


def mismatch_text(arm: ArmRecord) -> str:
    found = f"The check before the fits found that {arm.density_note}."
    return f"{found} To leave the verdict to the ranks, add `allow_mismatch: true`." if arm.mismatch_fails else found


def _is_borderline(assessment: Assessment) -> bool:
    record = assessment.record
    if record.early_stop or any(arm.density_check == "differs" for _, arm in record.arms()):
        return False
    return min(row.p_adjusted for row in assessment.failures) > BORDERLINE * record.alpha


def _log_lik_error(health: Health) -> str:
    if JOINT_LOG_LIK not in health.results.with_nan():
        return ""
    series = health.results.series(JOINT_LOG_LIK)
    sim = series.sim[series.has_nan > 0][0]
    message = next(fit.diagnostics.message for fit in health.results.fits if fit.sim == sim)
    return f" In simulation {sim}: {message}" if message else ""


def _about_truths(assessment: Assessment, health: Health) -> Iterator[str]:
    supplier = assessment.health_of(health.results.scenario, health.results.arm.truth_from)
    if supplier is None or supplier is health:
        return
    start = f"truths come from `{supplier.results.arm.name}`"
    is_doubtful = assessment.verdict_of(supplier) is Verdict.FAIL or health.poor_base_fits
    if is_doubtful and assessment.verdict_of(health) is Verdict.FAIL:
        yield f"Its {start}, which is itself in doubt, so the fault may not be its own. Try another `truth_from`."
    if supplier.results.arm.method not in ("nuts", PYTHON):
        yield f"Warning: its {start}, an approximation, so CRPS favours that."


def supported_arms(assessment: Assessment) -> list[str]:
    """Posterior mode's answer to which way of fitting these data to use."""
    record, found = assessment.record, []
    for scenario in record.scenarios if record.mode == POSTERIOR and record.has_arms and not record.early_stop else []:
        arms = [health for health in assessment.health if health.results.scenario == scenario.name]
        passed = [health for health in arms if assessment.verdict_of(health) is Verdict.PASS]
        sound = [health for health in passed if not health.is_troubled] or passed
        names = listing(health.results.arm.name for health in sound) if sound else "none of the arms"
        label = f"{scenario.name}: " * (len(record.scenarios) > 1)
        doubt = listing(health.results.arm.name for health in passed if health not in sound)
        found.append(
            f"{label}These data support {names}." + f" {doubt} passed too, but often diverged." * (passed != sound)
        )
    return found


def _next_step(assessment: Assessment, health: Health) -> str:
    arm = health.results.arm
    if arm.truth_from and arm.method == "nuts" and arm.log_lik_source != "simulator":
        return (
            "Next, check that the replicate is drawn from the model's likelihood, given every parameter. If it is, "
            "the sampler does not explore this posterior."
        )
    failed = {row.quantity for row in assessment.tested_in(health) if row.status == "fail"}
    if arm.method == PYTHON and failed == {JOINT_LOG_LIK}:
        return (
            "Only `joint_log_lik` fails, as it does when a fit skips some of the data. If that is meant, as for "
            "held-out rows, list them under `unused_data`. Otherwise compare the fitter with the simulator."
        )
    if arm.method == PYTHON:
        return "The fitter does not give the posterior of the simulator's prior and likelihood. Compare the two."
    if arm.method == "nuts":
        return _SAME_DENSITY if arm.density_check == "agrees" else _COMPARE
    widen = " " + _WIDEN if any("too narrow" in row.diagnosis for row in assessment.tested_in(health)) else ""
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
