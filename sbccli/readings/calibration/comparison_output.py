"""The comparison of arms by CRPS, in words and as a plot."""

from collections.abc import Sequence

from sbccli.readings.calibration.assessment import Assessment
from sbccli.readings.calibration.comparison import Difference
from sbccli.readings.calibration.rank_tests import Row
from sbccli.report.figures import MAX_PANELS, MAX_SCENARIOS, Figure, Panels, wrapped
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
    largest = list(
        dict.fromkeys(found.quantity for found in sorted(differences, key=lambda found: -abs(found.relative)))
    )
    groups: dict[tuple[str, str], list[Difference]] = {}
    for found in differences:
        if found.quantity in largest[:MAX_PANELS]:
            groups.setdefault((found.scenario, found.arm), []).append(found)
    keys = list(groups)[:MAX_SCENARIOS]
    columns = min(len(keys), 4)
    blocks: list[Columns | None] = [
        {
            "quantity": [found.quantity for found in groups[key]],
            "status": ["fail" if found.is_clear and found.delta_crps > 0 else "pass" for found in groups[key]],
            **{
                name: [100 * getattr(found, field) / found.baseline_crps for found in groups[key]]
                for name, field in (("value", "delta_crps"), ("lower", "lower"), ("upper", "upper"))
            },
        }
        for key in keys
    ]
    chosen = f" The {MAX_PANELS} largest of {len(largest):,} quantities." if len(largest) > MAX_PANELS else ""
    if len(groups) > len(keys):
        chosen += f" The first {len(keys)} of {len(groups)} panels."
    return [
        Figure(
            "compare",
            "intervals",
            f"CRPS against {assessment.record.baseline}",
            "Difference, in % of the baseline's CRPS",
            "",
            "CRPS is the distance of a posterior from its truth. Right of the line, the arm is further off than the "
            "baseline on the same datasets.",
            f"Paired, with 95% intervals. Orange: worse beyond chance.{chosen}",
            Panels([wrapped(assessment.labels.parts(*key), columns) for key in keys], blocks, columns),
        )
    ]
