"""The summary in words, which the terminal, the page and summary.md all show."""

from dataclasses import dataclass

from sbccli.analysis.assessment import Assessment, Verdict, arm_label
from sbccli.analysis.calibration import Row
from sbccli.analysis.health import Health
from sbccli.engine.record import ArmRecord
from sbccli.errors import listing
from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.stats.power import POWER, Detectable


@dataclass(frozen=True)
class Narrative:
    verdict: Verdict
    headline: str
    failures: list[tuple[str, str, str]]
    """Quantity, diagnosis and adjusted p-value."""
    advice: list[str]
    facts: list[tuple[str, str]]


def narrate(assessment: Assessment, notes: list[str]) -> Narrative:
    failures = [(row_label(assessment, row), row.diagnosis, p_text(row.p_adjusted)) for row in assessment.failures]
    advice = [] if assessment.verdict is Verdict.INTERRUPTED else list(assessment.obstacles)
    if assessment.verdict is Verdict.PASS and assessment.detectable:
        advice.append(_power(assessment.detectable))
    return Narrative(assessment.verdict, _headline(assessment), failures, advice + notes, _facts(assessment))


def row_label(assessment: Assessment, row: Row) -> str:
    return " / ".join(filter(None, [arm_label(assessment.record, row.results), row.quantity]))


def p_text(p: float) -> str:
    return "< 1e-12" if p < 1e-12 else f"{p:.2g}"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def _headline(assessment: Assessment) -> str:
    record, quantities = assessment.record, counted(len(assessment.tested), "quantity", "quantities")
    simulations = counted(record.last_sim, "simulation")
    match assessment.verdict:
        case Verdict.PASS:
            return f"no miscalibration detected in {quantities} over {simulations}"
        case Verdict.FAIL if record.early_stop:
            return f"stopped after {simulations}, with {len(assessment.failures)} of {quantities} clearly miscalibrated"
        case Verdict.FAIL:
            return f"{len(assessment.failures)} of {quantities} miscalibrated over {simulations}"
        case Verdict.INCONCLUSIVE:
            return "no test rejected, but the fits cannot vouch for the model"
    done, total = sum(health.total for health in assessment.health), record.n_sims * len(assessment.health)
    return f"{done:,} of {counted(total, 'fit')} finished and kept; run again to resume and get a verdict"


def _power(detectable: Detectable) -> str:
    faults = []
    if detectable.shift:
        faults.append(f"shifted by {detectable.shift:.2f} sd")
    if detectable.too_narrow:
        faults.append(f"too narrow by {detectable.too_narrow:.2f}x")
    if detectable.too_wide:
        faults.append(f"too wide by {detectable.too_wide:.2f}x")
    if not faults:
        return f"This run is too small to catch a fault of any size with {POWER:.0%} power. Raise `n_sims`."
    return (
        f"With {POWER:.0%} power, this run would have caught a posterior {', or '.join(faults)}. "
        "Raise `n_sims` to catch smaller faults."
    )


def log_lik_fact(arm: ArmRecord) -> str:
    if arm.log_lik_source == "none":
        return f"not scored, so a fit that ignores its data could pass: {arm.log_lik_note}"
    return (
        f"from {arm.log_lik_note}"
        if JOINT_LOG_LIK in arm.quantities
        else "excluded, so a fit that ignores its data could pass"
    )


def density_fact(arm: ArmRecord) -> str:
    return f"not compared: {arm.density_note}" if arm.density_check == "skipped" else arm.density_note


def _fits_fact(health: Health) -> str:
    arm = health.results.arm
    counts = ", ".join(
        f"{count:,} {status}" for status, count in health.counts.items() if count or status in ("ok", "failed")
    )
    redone = f"; {health.redone:,} redone with a longer warm-up" if health.redone else ""
    return f"{counts} ({arm.model}, {arm.method.upper()}, effort {arm.effort}, {arm.draws:,} draws ranked{redone})"


def _facts(assessment: Assessment) -> list[tuple[str, str]]:
    record, facts = assessment.record, []
    for health in assessment.health:
        arm, label = health.results.arm, arm_label(assessment.record, health.results)
        own = [("Fits", _fits_fact(health)), (JOINT_LOG_LIK, log_lik_fact(arm))]
        if arm.density_check != "differs":
            own.append(("Densities", density_fact(arm)))
        if record.accept and health.acceptance_rate:
            own.append(("Accepted", f"{100 * health.acceptance_rate:.3g}% of simulated datasets"))
        own += [(name, state) for name, state in arm.premises.items()]
        facts += [(f"{name} ({label})" if label else name, text) for name, text in own]
    if constants := [row_label(assessment, row) for row in assessment.rows if not row.is_tested]:
        facts.append(("Constant", f"{listing(constants)}: not tested"))
    facts.append(
        ("False alarms", f"at most {100 * record.alpha:g}% of runs of a correct model fail, all quantities together")
    )
    return facts
