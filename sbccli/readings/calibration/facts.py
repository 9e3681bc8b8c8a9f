"""The lines that say how a run was made and how its fits went. Other readings and `sbc check` show some of them too."""

from collections.abc import Callable, Iterator
from functools import partial

from sbccli.errors import Exit, listing
from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.experiment.spec import CMDSTAN
from sbccli.readings.calibration.advice import by_text
from sbccli.readings.calibration.assessment import Assessment, Verdict
from sbccli.readings.calibration.cause.finding import Findings
from sbccli.readings.calibration.file_notes import missing_fits, notes_on_files
from sbccli.readings.calibration.posterior_notes import truths_fact
from sbccli.readings.registry import MAIN
from sbccli.report.wording import counted, p_text
from sbccli.scoring.health import FitHealth
from sbccli.store.record import ArmRecord, RunRecord


def log_lik_fact(arm: ArmRecord) -> str:
    if arm.log_lik_source == "none":
        return f"not scored, so a fit that ignores its data could pass: {arm.log_lik_note}"
    if JOINT_LOG_LIK not in arm.quantities:
        return "excluded, so a fit that ignores its data could pass"
    return f"from {arm.log_lik_note}"


def datasets_fact(arm: ArmRecord) -> str:
    if not arm.dataset_files:
        return ""
    # Nothing declares which of their names are data, so a truth without draws would pass for some.
    taken = f"; {listing(arm.simulated_data, 20)} taken as data" if not arm.own_model and arm.simulated_data else ""
    return f"from `{arm.dataset_files}`{taken}"


def without_truth_fact(arm: ArmRecord) -> str:
    """Files may hold any variables, and a truth that is misspelt must not pass unseen."""
    return f"{listing(arm.without_truth)}: not tested" if arm.files and arm.without_truth else ""


def density_fact(arm: ArmRecord) -> str:
    if arm.density_check != "skipped":
        return arm.density_note
    return f"{'compared only in part' if arm.likelihoods_agree else 'not compared'}: {arm.density_note}"


def derivation_facts(arm: ArmRecord) -> dict[str, str]:
    """Empty texts unless the simulator is derived from the model."""
    return {"Observed again": "; ".join(arm.observed_lines), "Left out": "; ".join(arm.left_out_lines)}


def premise_fact(name: str, arm: ArmRecord) -> str:
    """Nothing if it does not apply. A run of an earlier release has only the state."""
    state, note = arm.premises.get(name, ""), arm.premise_notes.get(name)
    if note is None:
        return state
    return f"{state}: {note}" if note else ""


def _fits_fact(health: FitHealth, *, with_counts: bool) -> str:
    arm = health.results.arm
    has_draws = any(arm.kind_of(cell) == "draws" for cell in arm.quantities) or not arm.kinds
    how = f"{arm.description}, " + (f"{arm.draws:,} draws ranked" if has_draws else "no draws")
    if not with_counts:
        return how
    words = {"short": "with low ESS or not converged", "timeout": "timed out"}
    counts = [
        f"{count:,} {words.get(status, status)}"
        for status, count in health.counts.items()
        if count or status in ("ok", "failed")
    ]
    redone = f"; {health.redone:,} redone with a longer warm-up" if health.redone else ""
    return f"{', '.join(counts)} ({how}{redone})"


def _labelled(assessment: Assessment, name: str, text_of: Callable[[FitHealth], str]) -> list[tuple[str, str]]:
    return [(name, text) for text in by_text(assessment, lambda health: [text_of(health)])]


def engine_facts(record: RunRecord, *, needs_confirming: bool = False) -> list[tuple[str, str]]:
    programs: dict[tuple[str, str], list[str]] = {}
    explained = {(used.digest, used.engine) for used in record.engines if used.reason}
    for used in record.engines:
        if used.reason or (used.digest, used.engine) not in explained:
            programs.setdefault((used.engine, used.reason), []).append(used.program)
    texts = []
    for (engine, reason), names in programs.items():
        text = f"{'CmdStan' if engine == CMDSTAN else engine} {record.versions[engine]}"
        if reason or len(programs) > 1:
            text += f" for {' and '.join(names)}"
        texts.append(f"{text}, since {reason}" if reason else text)
    facts = [("Engine", "; ".join(texts))] if texts else []
    confirmation = record.confirmation
    if confirmation:
        state = "confirmed" if confirmation.result == "agrees" else "unconfirmed"
        facts.append(("Confirmation", f"{state}: {confirmation.note}"))
    elif needs_confirming and record.uses_stanli:
        facts.append(("Confirmation", "unconfirmed: the run ended first. Run it again to compare stanli with CmdStan"))
    return facts


def fits_facts(assessment: Assessment) -> list[tuple[str, str]]:
    facts = _labelled(assessment, "Fits", partial(_fits_fact, with_counts=len(assessment.health) == 1))
    needs_confirming = assessment.record.command == MAIN and assessment.verdict in (Verdict.FAIL, Verdict.INCONCLUSIVE)
    facts += engine_facts(assessment.record, needs_confirming=needs_confirming)
    facts += _labelled(assessment, "Datasets", lambda health: datasets_fact(health.results.arm))
    facts += _labelled(assessment, "Truths", truths_fact)
    for name in derivation_facts(assessment.health[0].results.arm):
        facts += _labelled(assessment, name, partial(_derivation_fact, name))
    return facts + _labelled(assessment, "Accepted", _accepted) if assessment.record.accept else facts


def _derivation_fact(name: str, health: FitHealth) -> str:
    return derivation_facts(health.results.arm)[name]


def _accepted(health: FitHealth) -> str:
    return f"{100 * health.acceptance_rate:.3g}% of simulated datasets" if health.acceptance_rate else ""


def code_test_fact(test: Assessment | None) -> str:
    if test is None:
        return ""
    size = counted(test.record.n_sims, "simulation")
    if not test.tested:
        return f"nothing was ranked in {size}"
    worst = test.tested[0]
    result = {Verdict.PASS: "no difference", Verdict.FAIL: "a difference"}.get(test.verdict, "no verdict")
    return f"{result} in {size} (smallest adjusted p {p_text(worst.p_adjusted)}, for {worst.quantity})"


def calibration_facts(assessment: Assessment, findings: Findings) -> list[tuple[str, str]]:
    record, facts = assessment.record, fits_facts(assessment)

    def add(name: str, text_of: Callable[[ArmRecord], str]) -> None:
        facts.extend(_labelled(assessment, name, lambda health: text_of(health.results.arm)))

    add("No truth", without_truth_fact)
    add(JOINT_LOG_LIK, log_lik_fact)
    add("Densities", lambda arm: "" if arm.density_check == "differs" else density_fact(arm))
    tests = {key: finding.code_test for key, finding in findings.items()}
    facts += _labelled(assessment, "Code test", lambda health: code_test_fact(tests.get(health.key)))
    for premise in dict.fromkeys(name for _, arm in record.arms() for name in arm.premises):
        add(premise, partial(premise_fact, premise))
    if constants := [assessment.labels.of_row(row) for row in assessment.rows if not row.is_tested]:
        facts.append(("Constant", f"{listing(constants)}: not tested"))
    subject = "model fails" if all(arm.is_code_test for _, arm in record.arms()) else "model and sampler fail"
    rate = f"a correct {subject} at most {100 * record.alpha:g}% of runs, over all quantities together"
    return [*facts, ("False alarms", rate)]


def notes_on_fits(assessment: Assessment) -> tuple[list[str], Exit]:
    """For a reading that gives no verdict, with its exit code."""

    def of_arm(health: FitHealth) -> Iterator[str]:
        yield assessment.misnumbering_of(health)
        yield from health.notes(passed=False)
        yield from notes_on_files(assessment, health)
        yield from health.notes_on_sampler(rejected=False, is_alone=True)
        if health.dropped:
            yield f"This leaves out {counted(health.dropped, 'dataset')} without a fit."
        if about_nan := health.about_nan():
            yield f"{about_nan} Its figures leave those out."

    problems = by_text(assessment, assessment.fit_problems)
    warnings = [f"Warning: {text}" for text in assessment.record.all_warnings]
    notes = [*problems, *warnings, *by_text(assessment, of_arm)]
    if any(missing_fits(assessment, health) for health in assessment.health):
        return notes, Exit.INTERRUPTED
    is_misnumbered = any(map(assessment.misnumbering_of, assessment.health))
    return notes, Exit.INCONCLUSIVE if problems or is_misnumbered else Exit.PASS
