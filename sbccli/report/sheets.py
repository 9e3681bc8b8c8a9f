"""The small tables of a summary, as text that the terminal, the page and summary.md can all show."""

from collections.abc import Sequence
from dataclasses import dataclass

from sbccli.analysis.assessment import Assessment, arm_label
from sbccli.analysis.comparison import Difference
from sbccli.analysis.health import RHAT_LIMIT, Health
from sbccli.report.panels import worst_of_each_first
from sbccli.report.wording import p_text, seconds_text

MOST_CHI_SQUARE_QUANTITIES = 3


@dataclass(frozen=True)
class Sheet:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    full_table: str
    """The file that has it all."""
    note: str = ""
    is_for_page_only: bool = False


def calibration_sheets(assessment: Assessment) -> list[Sheet]:
    sheets = [_side_by_side(assessment)] if len(assessment.health) > 1 else []
    if len(assessment.record.scenarios) > 1 and any(row.chi2_df for row in assessment.tested):
        sheets.append(_chi_square(assessment))
    return sheets


def _side_by_side(assessment: Assessment) -> Sheet:
    record, health = assessment.record, assessment.health
    columns = {
        "arm" if record.has_arms else "scenario": [arm_label(record, arm.results) for arm in health],
        "verdict": [_verdict(assessment, arm) for arm in health],
        "fits": [_fits(arm) for arm in health],
        "s a fit": [seconds_text(arm.seconds / arm.total) if arm.total else "" for arm in health],
    }
    if record.baseline is not None:
        columns[f"CRPS against {record.baseline}"] = [_crps(assessment.differences_of(arm)) for arm in health]
    is_shared = any(arm.results.arm.part for arm in health)
    return Sheet(
        "Arms" if record.has_arms else "Scenarios",
        list(columns),
        list(zip(*columns.values(), strict=True)),
        "arms.csv",
        "The arms of one solve each show its whole time." * is_shared,
    )


def _verdict(assessment: Assessment, health: Health) -> str:
    verdict, rows = assessment.verdict_of(health), assessment.tested_in(health)
    failed = sum(row.status == "fail" for row in rows)
    return f"{verdict} ({failed:,} of {len(rows):,})" if failed else str(verdict)


def _fits(health: Health) -> str:
    troubles = {
        "failed": len(health.failed),
        "timed out": len(health.timed_out),
        "not converged": health.unconverged,
        "of low ESS": health.barely_mixed,
        "divergent": health.divergent,
        f"with R-hat > {RHAT_LIMIT}": health.high_rhat * health.rhat_counts,
        "with Pareto k > 0.7": health.high_pareto_k,
    }
    found = ", ".join(f"{count:,} {trouble}" for trouble, count in troubles.items() if count)
    return f"{health.total:,}" + (f": {found}" if found else "")


def _crps(differences: Sequence[Difference]) -> str:
    scored = [found for found in differences if not found.note]
    if not scored:
        return "refused" * bool(differences)
    parts = []
    for word, sign in (("worse", 1), ("better", -1)):
        if clear := [found for found in scored if found.is_clear and sign * found.delta_crps > 0]:
            top = max(clear, key=lambda found: sign * found.relative)
            parts.append(f"{word} in {len(clear):,} of {len(scored):,} ({top.quantity} {top.relative:+.1%})")
    return "; ".join(parts) or "no clear difference"


def _chi_square(assessment: Assessment) -> Sheet:
    rows = [row for row in assessment.tested if row.chi2_df and row.subset == "all"]
    worst = list(dict.fromkeys(row.quantity for row in worst_of_each_first(rows)))
    declared = dict.fromkeys(cell for health in assessment.health for cell in health.results.cells)
    shown = [cell for cell in declared if cell in worst[:MOST_CHI_SQUARE_QUANTITIES]]
    lines = []
    for health in assessment.health:
        found = {row.quantity: row for row in assessment.tested_in(health) if row.chi2_df and row.subset == "all"}
        line = [arm_label(assessment.record, health.results)]
        for row in map(found.get, shown):
            line += [f"{row.chi2:.1f}", str(row.chi2_df), p_text(row.p_chi2)] if row else [""] * 3
        lines.append(line)
    chosen = f"The {len(shown)} worst of {len(worst):,} quantities. " * (len(worst) > len(shown))
    return Sheet(
        "Chi-square of the rank histograms",
        ["scenario", *(name for cell in shown for name in (cell, "df", "p"))],
        lines,
        "summary.csv",
        f"{chosen}These p-values are unadjusted, so one in 20 is below 0.05 by chance. They decide nothing.",
    )
