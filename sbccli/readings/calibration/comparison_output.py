"""The comparison of arms by CRPS, in words and as a plot."""

from collections.abc import Sequence

from sbccli.readings.calibration.assessment import Assessment
from sbccli.readings.calibration.comparison import Difference
from sbccli.readings.calibration.rank_tests import Row
from sbccli.report.figures import MAX_PANELS, Figure, intervals
from sbccli.report.tables import Columns


def comparison_text(differences: Sequence[Difference]) -> str:
    scored = [found for found in differences if not found.note]
    if not scored:
        return "not compared" if differences else ""
    parts = []
    for word, sign in (("worse", 1), ("better", -1)):
        if clear := [found for found in scored if found.is_clear and sign * found.delta_crps > 0]:
            top = max(clear, key=lambda found: sign * found.relative)
            parts.append(f"{word} in {len(clear):,} of {len(scored):,} ({top.quantity} {top.relative:+.1%})")
    return "; ".join(parts) or "no clear difference"


def comparison_figures(assessment: Assessment, rows: Sequence[Row]) -> list[Figure]:
    in_view = {(row.scenario, row.arm, row.quantity) for row in rows}
    differences = [
        found
        for found in assessment.differences
        if found.baseline_crps > 0 and (found.scenario, found.arm, found.quantity) in in_view
    ]
    if not differences:
        return []
    by_size = sorted(differences, key=lambda found: -abs(found.relative))
    every = list(dict.fromkeys(found.quantity for found in by_size))
    chosen = f" The {MAX_PANELS} largest of {len(every):,} quantities." if len(every) > MAX_PANELS else ""
    figure = Figure(
        "compare",
        f"CRPS against {assessment.record.baseline}",
        ("Difference, in % of the baseline's CRPS", ""),
        "CRPS is the distance of a posterior from its truth. Right of the line, the arm is further off than the "
        "baseline on the same datasets.",
        f"Paired, with 95% intervals. Orange: worse beyond chance.{chosen}",
        intervals([found for found in differences if found.quantity in every[:MAX_PANELS]], assessment.labels, _point),
    )
    return [figure]


def _point(found: Difference) -> Columns:
    ends = {"value": found.delta_crps, "lower": found.lower, "upper": found.upper}
    status = "fail" if found.is_clear and found.delta_crps > 0 else "pass"
    return {name: 100 * end / found.baseline_crps for name, end in ends.items()} | {"status": status}
