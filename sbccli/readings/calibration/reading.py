"""The verdict in words, and all else that the report of a run has."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from sbccli.errors import Exit, listing
from sbccli.experiment.needs import FOR_CALIBRATION
from sbccli.plan.planner import Plan
from sbccli.readings.base import Confirm, Reading
from sbccli.readings.calibration.advice import by_text, cause_lines, notes, obstacles
from sbccli.readings.calibration.assessment import Assessment, Verdict, assess
from sbccli.readings.calibration.cause import Cause, Findings, find_causes, overall_cause, with_faults_of_samplers
from sbccli.readings.calibration.cause_search import with_code_tests
from sbccli.readings.calibration.facts import calibration_facts
from sbccli.readings.calibration.figures import calibration_figures
from sbccli.readings.calibration.junit import clear_junit, write_junit
from sbccli.readings.calibration.posterior_notes import scope_of_derived, supported_arms
from sbccli.readings.calibration.power import Power
from sbccli.readings.calibration.rank_tests import Row
from sbccli.readings.calibration.summary_json import calibration_json
from sbccli.readings.calibration.summary_tables import quantities_table, summary_tables
from sbccli.readings.calibration.tables import calibration_tables
from sbccli.report.progress import Progress
from sbccli.report.summary import Output, Summary
from sbccli.report.wording import counted, simulations_text
from sbccli.runner.loop import Loop
from sbccli.scoring.code_test_health import CodeTestHealth
from sbccli.scoring.health import FitHealth
from sbccli.stats.power import POWER, Detectable
from sbccli.store.database import Store, StoredRun
from sbccli.store.record import RunRecord
from sbccli.workers.base import Executor


@dataclass(frozen=True)
class Calibration(Reading):
    name = "run"
    tables = ("summary", "arms", "compare", "splits", "pit", "fits", "histogram", "ecdf", "coverage")
    plots = (
        *("ecdf_difference", "ecdf_difference_folded", "rank_histogram", "coverage", "estimate_vs_truth", "ecdf"),
        *("compare", "split_by", "split_by_fits"),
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
            provisional = f"Provisional {assessment.verdict.upper()}: {_headline(assessment)}"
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
        advice.append(_power(assessment, assessment.power))
    advice += by_text(assessment, partial(_scope_of_pass, assessment))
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
            _headline(assessment),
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


def _headline(assessment: Assessment) -> str:
    record = assessment.record
    tested, failed = (
        len({(row.results, row.quantity) for row in rows}) for rows in (assessment.tested, assessment.failures)
    )
    quantities = counted(tested, "quantity", "quantities")
    simulations = simulations_text([row.n for row in assessment.tested if row.subset == "all"], record.last_sim)
    if len(assessment.health) > 1:
        names = dict.fromkeys(arm.name for _, arm in record.arms())
        counts = {"arm": len(names), "scenario": len(record.scenarios)}
        groups = [counted(count, noun) for noun, count in counts.items() if count > 1]
        simulations += f" in each of {' and '.join(groups)}"
    if left_out := sum(health.results.left_out for health in assessment.health):
        simulations += f", without the {counted(left_out, 'fit')} that diverged"
    is_code_test = all(arm.is_code_test for _, arm in record.arms())
    match assessment.verdict:
        case Verdict.PASS if is_code_test:
            return f"the code test found no difference from the simulator in {quantities} over {simulations}"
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
        "missing ranks": any(arm.results.unranked or arm.lost_by_truth > len(arm.without_dataset) for arm in arms),
        "inexact truths": any(arm.results.arm.is_code_test and arm.has_doubtful_truths for arm in arms),
    }
    return " or ".join(cause for cause, applies in causes.items() if applies)


def _scope_of_pass(assessment: Assessment, health: FitHealth) -> Iterator[str]:
    if assessment.verdict_of(health) is not Verdict.PASS:
        return
    if health.results.left_out:
        yield "This covers only the datasets on which NUTS did not diverge, and says nothing of the others."
    if isinstance(health, CodeTestHealth):
        yield (
            "The code test covers the model's density near the truths, and says nothing of how well a sampler explores "
            "it. No power is stated, since that depends on how far the chains move; "
            f"{np.nanmean(health.moves):.0%} of their steps did."
        )
        if slow := [cell for cell in health.results.slow_cells if not health.results.series(cell).is_tied.all()]:
            yield f"They moved slowly in {listing(slow, 4)}, where a mistake may need a far larger `fit.draws` to show."


def _power(assessment: Assessment, found: Power) -> str:
    def names(rows: list[Row]) -> str:
        return listing([assessment.labels.of_row(row) for row in rows], 4)

    exceptions = []
    if found.seldom_ranked:
        fewest = min(row.n for row in found.seldom_ranked)
        exceptions.append(
            f"{names(found.seldom_ranked)} (ranked less often, in as few as {counted(fewest, 'simulation')})"
        )
    if found.discrete:
        exceptions.append(f"{names(found.discrete)} (discrete, so ties lower the power)")
    if not found.is_for_any:
        return "No power is stated, since all the quantities are discrete."
    claim = _claim(found.detectable)
    if exceptions:
        claim += f" That does not hold for {', nor for '.join(exceptions)}."
    return f"{claim} Raise `n_sims` to catch smaller faults."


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


READING = Calibration
