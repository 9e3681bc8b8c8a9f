"""The summary in words, which the terminal, the page and summary.md all show."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from sbccli.analysis.advice import by_text, obstacles, supported_arms
from sbccli.analysis.assessment import Assessment, Verdict, arm_label
from sbccli.analysis.calibration import Row
from sbccli.analysis.health import Health
from sbccli.analysis.sensitivity import Sensitivity
from sbccli.engine.record import ArmRecord
from sbccli.errors import listing
from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.experiment.spec import DEFAULT
from sbccli.report.sheets import Sheet, calibration_sheets
from sbccli.report.wording import MOST_FAILURES_SHOWN, counted, in_turns, p_text, simulations_text
from sbccli.stats.power import POWER, Detectable
from sbccli.values import variable_of


@dataclass(frozen=True)
class Narrative:
    verdict: str
    """Or the name of a command that gives none."""
    headline: str
    failures: list[tuple[str, str, str]]
    """Quantity, diagnosis and adjusted p-value."""
    advice: list[str]
    facts: list[tuple[str, str]]
    sheets: list[Sheet]


def narrate(assessment: Assessment, notes: list[str]) -> Narrative:
    failures = [
        (row_label(assessment, row), row.diagnosis, p_text(row.p_adjusted)) for row in _fairly_ordered(assessment)
    ]
    advice = [] if assessment.verdict is Verdict.INTERRUPTED else supported_arms(assessment) + obstacles(assessment)
    if assessment.verdict is Verdict.PASS and assessment.sensitivity:
        advice += _power(assessment, assessment.sensitivity)
    if assessment.verdict is Verdict.FAIL and assessment.failures:
        notes = [*notes, "`sbc inspect` on this report lists the worst simulations, and replays one."]
    return Narrative(
        assessment.verdict,
        _headline(assessment),
        failures,
        advice + notes,
        _facts(assessment),
        calibration_sheets(assessment),
    )


def row_label(assessment: Assessment, row: Row) -> str:
    return " / ".join(filter(None, [arm_label(assessment.record, row.results), row.title]))


def _fairly_ordered(assessment: Assessment) -> list[Row]:
    """So that the few failures in view cover every arm that has some, arm by arm."""
    of_arms = [[row for row in assessment.tested_in(arm) if row.status == "fail"] for arm in assessment.health]
    if sum(map(len, of_arms)) > MOST_FAILURES_SHOWN:
        of_arms = [in_turns(rows, lambda row: variable_of(row.quantity)) for rows in of_arms]
    turns = sorted((turn, arm) for arm, rows in enumerate(of_arms) for turn in range(len(rows)))
    in_view = sorted(turns[:MOST_FAILURES_SHOWN], key=lambda place: place[::-1])
    return [of_arms[arm][turn] for turn, arm in in_view + turns[MOST_FAILURES_SHOWN:]]


def _headline(assessment: Assessment) -> str:
    record = assessment.record
    tested, failed = (
        len({(row.results, row.quantity) for row in rows}) for rows in (assessment.tested, assessment.failures)
    )
    quantities = counted(tested, "quantity", "quantities")
    simulations = simulations_text([row.n for row in assessment.tested if row.subset == "all"], record.last_sim)
    if len(assessment.health) > 1:
        names = dict.fromkeys(arm.name for _, arm in record.arms())
        groups = [counted(len(names), "arm")] * record.has_arms
        groups += [counted(len(record.scenarios), "scenario")] * (len(record.scenarios) > 1)
        simulations += f" in each of {' and '.join(groups)}"
    match assessment.verdict:
        case Verdict.PASS:
            return f"no miscalibration detected in {quantities} over {simulations}"
        case Verdict.FAIL if record.early_stop:
            return f"stopped after {simulations}, with {failed:,} of {quantities} clearly miscalibrated"
        case Verdict.FAIL if not failed:
            return f"the model and the simulator have different densities, though no rank test fails over {simulations}"
        case Verdict.FAIL:
            return f"{failed:,} of {quantities} miscalibrated over {simulations}"
        case Verdict.INCONCLUSIVE if any(row.status == "inconclusive" for row in assessment.tested):
            return f"a test rejected, but {_doubts(assessment)} could explain that"
        case Verdict.INCONCLUSIVE:
            return "no test rejected, but the fits are too few or too poor to judge the model"
    done, total = sum(health.total for health in assessment.health), record.n_sims * len(assessment.health)
    return f"{done:,} of {counted(total, 'fit')} finished and kept; run again to resume and get a verdict"


def _doubts(assessment: Assessment) -> str:
    arms = [arm for arm in assessment.health if any(row.status == "inconclusive" for row in assessment.tested_in(arm))]
    causes = {
        "the simulator's failures": any(arm.without_dataset for arm in arms),
        "poor mixing": any(arm.short_of_ess or arm.is_autocorrelated or arm.poor_base_fits for arm in arms),
        "missing ranks": any(arm.results.unranked for arm in arms),
    }
    return " or ".join(cause for cause, applies in causes.items() if applies)


def _power(assessment: Assessment, found: Sensitivity) -> list[str]:
    def names(rows: list[Row]) -> str:
        return listing([row_label(assessment, row) for row in rows], 4)

    exceptions = []
    if found.seldom_ranked:
        fewest = min(row.n for row in found.seldom_ranked)
        exceptions.append(
            f"{names(found.seldom_ranked)} (ranked less often, in as few as {counted(fewest, 'simulation')})"
        )
    if found.discrete:
        exceptions.append(f"{names(found.discrete)} (discrete, so ties hide more)")
    if not found.is_for_any:
        return ["No power is stated, since all the quantities are discrete."]
    claim = _claim(found.detectable)
    if exceptions:
        claim += f" That does not hold for {', nor for '.join(exceptions)}."
    return [f"{claim} Raise `n_sims` to catch smaller faults."]


def _claim(detectable: Detectable) -> str:
    faults = []
    if detectable.shift:
        faults.append(f"shifted by {detectable.shift:.2f} sd")
    if detectable.too_narrow:
        faults.append(f"too narrow by {detectable.too_narrow:.2f}x")
    if detectable.too_wide:
        faults.append(f"too wide by {detectable.too_wide:.2f}x")
    if not faults:
        return f"This run is too small to catch a fault of any size with {POWER:.0%} power."
    return f"With {POWER:.0%} power, this run would have caught a posterior {', or '.join(faults)}."


def log_lik_fact(arm: ArmRecord) -> str:
    if arm.log_lik_source == "none":
        return f"not scored, so a fit that ignores its data could pass: {arm.log_lik_note}"
    return (
        f"from {arm.log_lik_note}"
        if JOINT_LOG_LIK in arm.quantities
        else "excluded, so a fit that ignores its data could pass"
    )


def density_fact(arm: ArmRecord) -> str:
    return (
        f"not compared{' in full' * arm.density_note.endswith('agree')}: {arm.density_note}"
        if arm.density_check == "skipped"
        else arm.density_note
    )


def _fits_fact(health: Health) -> str:
    arm = health.results.arm
    counts = ", ".join(
        f"{count:,} {status}" + " of ESS or convergence" * (status == "short")
        for status, count in health.counts.items()
        if count or status in ("ok", "failed")
    )
    redone = f"; {health.redone:,} redone with a longer warm-up" if health.redone else ""
    return f"{counts} ({fit_fact(arm)}{redone})"


def fit_fact(arm: ArmRecord) -> str:
    has_draws = any(arm.kind_of(cell) == "draws" for cell in arm.quantities) or not arm.kinds
    return f"{arm.description}, " + (f"{arm.draws:,} draws ranked" if has_draws else "no draws")


def _labelled(assessment: Assessment, name: str, text_of: Callable[[Health], str]) -> list[tuple[str, str]]:
    return [(name, text) for text in by_text(assessment, lambda health: filter(None, [text_of(health)]))]


def fits_facts(assessment: Assessment) -> list[tuple[str, str]]:
    is_alone = len(assessment.health) == 1
    facts = _labelled(assessment, "Fits", _fits_fact if is_alone else lambda health: fit_fact(health.results.arm))
    facts += _labelled(assessment, "Truths", _truths_fact)
    return facts + _labelled(assessment, "Accepted", _accepted) * bool(assessment.record.accept)


def _accepted(health: Health) -> str:
    return f"{100 * health.acceptance_rate:.3g}% of simulated datasets" if health.acceptance_rate else ""


def _facts(assessment: Assessment) -> list[tuple[str, str]]:
    record, facts = assessment.record, fits_facts(assessment)

    def add(name: str, text_of: Callable[[Health], str]) -> None:
        facts.extend(_labelled(assessment, name, text_of))

    add(JOINT_LOG_LIK, lambda health: log_lik_fact(health.results.arm))
    add("Densities", lambda health: density_fact(health.results.arm) * (health.results.arm.density_check != "differs"))
    for premise in dict.fromkeys(name for _, arm in record.arms() for name in arm.premises):
        add(premise, partial(_premise, premise))
    if constants := [row_label(assessment, row) for row in assessment.rows if not row.is_tested]:
        facts.append(("Constant", f"{listing(constants)}: not tested"))
    facts.append(
        ("False alarms", f"at most {100 * record.alpha:g}% of runs of a correct model fail, all quantities together")
    )
    return facts


def _truths_fact(health: Health) -> str:
    arm, fits = health.results.arm, health.results.base_fits
    if not fits:
        return ""
    whose = "" if arm.truth_from == DEFAULT else f" of `{arm.truth_from}`"
    divergent = sum(bool(fit.divergences) for fit in fits)
    found = [f"R-hat up to {max(rhats):.3f}"] if (rhats := [fit.rhat for fit in fits if fit.rhat > 0]) else []
    found += [f"{divergent} divergent"] * bool(divergent)
    found += [f"{count} not converged"] if (count := sum(fit.converged is False for fit in fits)) else []
    return f"from {counted(len(fits), 'fit')}{whose} to the observed data" + f" ({', '.join(found)})" * bool(found)


def _premise(name: str, health: Health) -> str:
    return health.results.arm.premises.get(name, "")
