"""The small tables in the summary of a run."""

from dataclasses import replace

from sbccli.readings.calibration.assessment import Assessment
from sbccli.readings.calibration.comparison_output import comparison_text
from sbccli.readings.calibration.panels import worst_of_each_first
from sbccli.report.labels import View
from sbccli.report.summary import TextTable, text_table
from sbccli.report.wording import p_text, round_robin, seconds_text, two_decimals
from sbccli.scoring.health import RHAT_LIMIT, FitHealth
from sbccli.values import variable_of

MAX_CHI_SQUARE_QUANTITIES, MAX_FAILURES_SHOWN = 3, 15


def summary_tables(assessment: Assessment) -> list[TextTable]:
    tables = [_side_by_side(assessment)] if len(assessment.health) > 1 else []
    if len(assessment.record.scenarios) > 1 and any(row.chi2_df for row in assessment.tested):
        tables.append(_chi_square(assessment))
    return [*tables, _failures(assessment)] if assessment.failures else tables


def _failures(assessment: Assessment) -> TextTable:
    # The few failures in view should cover every arm that has some, arm by arm.
    of_arms = [assessment.failed_in(arm) for arm in assessment.health]
    if len(assessment.failures) > MAX_FAILURES_SHOWN:
        of_arms = [round_robin(rows, lambda row: variable_of(row.quantity)) for rows in of_arms]
    turns = sorted((turn, arm) for arm, rows in enumerate(of_arms) for turn in range(len(rows)))
    in_view = sorted(turns[:MAX_FAILURES_SHOWN], key=lambda place: place[::-1])
    rows = [of_arms[arm][turn] for turn, arm in in_view + turns[MAX_FAILURES_SHOWN:]]
    cells = [
        (assessment.labels.of(row.scenario, row.arm, row.title), row.diagnosis, p_text(row.p_adjusted)) for row in rows
    ]
    table = TextTable("What fails", ("quantity", "the posterior", "adjusted p"), cells, "summary.csv")
    return replace(
        table, statuses=["fail"] * len(rows), max_rows=MAX_FAILURES_SHOWN, max_rows_on_page=MAX_FAILURES_SHOWN
    )


def quantities_table(assessment: Assessment, view: View) -> TextTable:
    rows = view.among_rows(assessment.rows, assessment.labels)
    columns = {
        "quantity": [assessment.labels.of(row.scenario, row.arm, row.title) for row in rows],
        "status": [row.status for row in rows],
        "n": [str(row.n) for row in rows],
        "adjusted p": [p_text(row.p_adjusted) if row.is_tested else "" for row in rows],
        "mean z": [two_decimals(row.z_mean) for row in rows],
        "sd of z": [two_decimals(row.z_sd) for row in rows],
        "the posterior": [row.diagnosis for row in rows],
    }
    note = (
        "z is the truth minus the posterior mean, in posterior sd. Under calibration its mean is near 0, its sd near 1."
    )
    return text_table("Quantities, worst first", columns, "summary.csv", note, statuses=columns["status"])


def _side_by_side(assessment: Assessment) -> TextTable:
    labels, health, baseline = assessment.labels, assessment.health, assessment.record.baseline
    columns = {
        "arm" if labels.has_arms else "scenario": [labels.of(*arm.key) for arm in health],
        "verdict": [_verdict(assessment, arm) for arm in health],
        "fits": [_fits(arm) for arm in health],
        "seconds per fit": [seconds_text(arm.seconds / arm.total) if arm.total else "" for arm in health],
        f"CRPS against {baseline}": [comparison_text(assessment.differences_of(arm)) for arm in health],
    }
    is_shared = any(arm.results.arm.part for arm in health)
    note = "Arms that one call of a fitter returns each show the time of that whole call." if is_shared else ""
    statuses = [assessment.verdict_of(arm) for arm in health]
    return text_table("Arms" if labels.has_arms else "Scenarios", columns, "arms.csv", note, statuses=statuses)


def _verdict(assessment: Assessment, health: FitHealth) -> str:
    verdict, rows = assessment.verdict_of(health), assessment.tested_in(health)
    failed = len(assessment.failed_in(health))
    return f"{verdict} ({failed:,} of {len(rows):,})" if failed else str(verdict)


def _fits(health: FitHealth) -> str:
    troubles = {
        "failed": len(health.failed),
        "timed out": len(health.timed_out),
        "not converged": health.unconverged,
        "with low ESS": health.barely_mixed,
        "divergent": health.divergent,
        f"with R-hat > {RHAT_LIMIT}": health.high_rhat if health.rhat_counts else 0,
        "with Pareto k > 0.7": health.high_pareto_k,
    }
    found = ", ".join(f"{count:,} {trouble}" for trouble, count in troubles.items() if count)
    return f"{health.total:,}" + (f": {found}" if found else "")


def _chi_square(assessment: Assessment) -> TextTable:
    rows = [row for row in assessment.tested if row.chi2_df and row.subset == "all"]
    worst = list(dict.fromkeys(row.quantity for row in worst_of_each_first(rows)))
    declared = dict.fromkeys(cell for health in assessment.health for cell in health.results.cells)
    shown = [cell for cell in declared if cell in worst[:MAX_CHI_SQUARE_QUANTITIES]]
    lines = []
    for health in assessment.health:
        found = {row.quantity: row for row in assessment.tested_in(health) if row.chi2_df and row.subset == "all"}
        line = [assessment.labels.of(*health.key)]
        for row in map(found.get, shown):
            line += [f"{row.chi2:.1f}", str(row.chi2_df), p_text(row.p_chi2)] if row else [""] * 3
        lines.append(line)
    chosen = f"The {len(shown)} worst of {len(worst):,} quantities. " if len(worst) > len(shown) else ""
    return TextTable(
        "Chi-square of the rank histograms",
        ["scenario", *(name for cell in shown for name in (cell, "df", "p"))],
        lines,
        "summary.csv",
        f"{chosen}These p-values are unadjusted, so one in 20 is below 0.05 by chance. They do not affect the verdict.",
    )
