"""The steps after the fits of a run, and all that its report has."""

import time
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from sbccli.errors import Exit
from sbccli.experiment.needs import FOR_CALIBRATION
from sbccli.plan.planner import Plan
from sbccli.readings.base import Confirm, Reading
from sbccli.readings.calibration.advice import by_text, cause_lines, notes, obstacles
from sbccli.readings.calibration.assessment import Assessment, Verdict, assess
from sbccli.readings.calibration.cause.evidence import find_causes
from sbccli.readings.calibration.cause.finding import Cause, Findings, overall_cause
from sbccli.readings.calibration.cause.sampler_fault import with_faults_of_samplers
from sbccli.readings.calibration.cause.search import with_code_tests
from sbccli.readings.calibration.facts import calibration_facts
from sbccli.readings.calibration.figures import calibration_figures
from sbccli.readings.calibration.headline import headline, power_text, scope_of_pass
from sbccli.readings.calibration.junit import clear_junit, write_junit
from sbccli.readings.calibration.posterior_notes import scope_of_derived, supported_arms
from sbccli.readings.calibration.summary_json import calibration_json
from sbccli.readings.calibration.summary_tables import quantities_table, summary_tables
from sbccli.readings.calibration.tables import calibration_tables
from sbccli.report.progress import Progress
from sbccli.report.summary import Output, Summary
from sbccli.runner.loop import Loop
from sbccli.store.database import Store, StoredRun
from sbccli.store.record import RunRecord
from sbccli.workers.base import Executor


@dataclass(frozen=True)
class Calibration(Reading):
    name = "run"
    tables = ("summary", "arms", "compare", "splits", "pit", "fits", "histogram", "ecdf", "coverage")
    plots = (
        *("ecdf_difference", "ecdf_difference_folded", "rank_histogram", "coverage", "estimate_vs_truth", "ecdf"),
        *("contraction", "compare", "split_by", "split_by_fits"),
    )
    needs = FOR_CALIBRATION

    fail_fast: bool = False
    junit: Path | None = None
    started: float = field(default_factory=time.monotonic, init=False, compare=False)

    def read(self, store: Store, run: StoredRun) -> Output:
        assessment = assess(store, run.record)
        findings = with_faults_of_samplers(find_causes(store, assessment), store, assessment)
        return _output(assessment, findings, store, run.number)

    def before_start(self) -> None:
        if self.junit:
            clear_junit(self.junit)

    def before_fits(self, plan: Plan, executor: Executor) -> RunRecord:
        return replace(plan.record, fail_fast=self.fail_fast)

    def after_fits(self, run: StoredRun, loop: Loop, progress: Progress, confirm: Confirm) -> tuple[StoredRun, Output]:
        assessment = assess(loop.store, run.record)
        if assessment.verdict in (Verdict.FAIL, Verdict.INCONCLUSIVE) and not progress.is_interrupted:
            provisional = f"Provisional {assessment.verdict.upper()}: {headline(assessment)}"
            run = run._replace(record=confirm(run.record, provisional, assessment.suspect_simulations(loop.store)))
            # An early stop is over by now.
            loop = replace(loop, should_stop=lambda: progress.is_interrupted)
            with progress.fitting():
                record = with_code_tests(replace(assessment, record=run.record), loop, time.monotonic() - self.started)
            loop.store.set_record(run.number, record)
            run, assessment = run._replace(record=record), replace(assessment, record=record)
        findings = find_causes(loop.store, assessment)
        if assessment.verdict is Verdict.FAIL and not self.fail_fast and not progress.is_interrupted:
            with progress.fitting():
                loop.four_chain_refits(_simulations_to_refit(assessment, findings))
        findings = with_faults_of_samplers(findings, loop.store, assessment)
        if self.junit:
            write_junit(self.junit, assessment, findings)
        output = _output(assessment, findings, loop.store, run.number)
        return run, replace(output, exit_code=Exit.INTERRUPTED) if progress.is_interrupted else output


def _simulations_to_refit(assessment: Assessment, findings: Findings) -> dict[str, list[int]]:
    explained = [
        health.results.arm.fingerprint
        for health in assessment.health
        if health.key in findings and findings[health.key].cause is Cause.CODE
    ]
    return {fits: sims for fits, sims in assessment.simulations_to_refit.items() if fits not in explained}


def _output(assessment: Assessment, findings: Findings, store: Store, number: int) -> Output:
    record, verdict, facts = assessment.record, assessment.verdict, calibration_facts(assessment, findings)
    advice = []
    if verdict is not Verdict.INTERRUPTED:
        advice += [*supported_arms(assessment), *obstacles(assessment, findings)]
    if verdict is Verdict.PASS and assessment.power:
        advice.append(power_text(assessment, assessment.power))
    advice += by_text(assessment, partial(scope_of_pass, assessment))
    advice += notes(assessment, findings, store)
    if overall_cause(findings) is not Cause.CODE:
        advice += scope_of_derived(assessment)
    if verdict is Verdict.FAIL and assessment.failures:
        advice.append("`sbc inspect` on this report lists the worst simulations, and replays one.")
    if (count := len(store.runs())) > 1:
        facts.append(("Run", f"{number} of {count} in this folder; `sbc report --list` shows the others"))
    subtitle, tables = f"{record.mode} simulation-based calibration, seed {record.seed}", summary_tables(assessment)
    return Output(
        Summary(
            verdict.value,
            headline(assessment),
            record.experiment,
            subtitle,
            advice,
            facts,
            tables,
            record.versions,
            cause_lines(assessment, findings),
        ),
        partial(calibration_tables, assessment),
        partial(calibration_figures, assessment),
        exit_code=Exit[verdict.name],
        verdict=verdict.value,
        json=calibration_json(assessment, findings, number),
        details=partial(quantities_table, assessment),
    )


READING = Calibration
