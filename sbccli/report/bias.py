"""The table, words and plots of `sbc bias`."""

import math
from collections.abc import Sequence

from sbccli.analysis.advice import by_text
from sbccli.analysis.assessment import Assessment
from sbccli.analysis.bias import Bias, biases
from sbccli.analysis.health import Health
from sbccli.analysis.tables import Columns, fits_table, table_of
from sbccli.errors import listing
from sbccli.report.answers import (
    Answer,
    about_fits,
    beyond_ranges,
    distributions,
    first_of,
    labeller,
    number,
    ranges,
    share,
    sheet,
)
from sbccli.report.figures import Figure
from sbccli.report.narrative import Narrative
from sbccli.report.panels import MOST_PANELS
from sbccli.report.wording import counted, in_turns, simulations_text
from sbccli.values import variable_of


def _in_sds(found: Bias) -> float:
    return found.bias / found.sd_mean if found.sd_mean > 0 else math.nan


def _largest_first(rows: Sequence[Bias]) -> list[Bias]:
    ordered = sorted(rows, key=lambda found: -abs(_in_sds(found)) if found.sd_mean > 0 else 0)
    mixed = in_turns(ordered, lambda found: (found.scenario, found.arm, variable_of(found.quantity)))
    return sorted(mixed, key=lambda found: not found.is_clear)


def bias_answer(assessment: Assessment) -> Answer:
    record, rows = assessment.record, biases(assessment)
    label = labeller((found.scenario, found.arm) for found in rows)

    def name(found: Bias) -> str:
        return " / ".join([*label(found.scenario, found.arm), found.quantity])

    judged = sum(found.is_judged for found in rows)
    simulations = simulations_text([found.n for found in rows], record.n_sims)
    headline = f"no clear bias in {counted(judged, 'estimate')} over {simulations}"
    if clear := [found for found in _largest_first(rows) if found.is_clear]:
        worst = next((found for found in clear if found.is_fixed), clear[0])
        truth = f"{'is' if worst.is_fixed else 'averages'} {number(worst.truth_mean)}"
        headline = (
            f"{len(clear):,} of {counted(judged, 'estimate')} off; {name(worst)} averages "
            f"{number(worst.estimate_mean)} where the truth {truth}"
        )
    shown = rows if len(rows) <= MOST_PANELS else _largest_first(rows)
    columns = {
        "quantity": [name(found) for found in shown],
        "truth": [number(found.truth_mean) for found in shown],
        "estimate": [number(found.estimate_mean) for found in shown],
        "bias (se)": [number(found.bias) + f" ({number(found.bias_se, 2)})" * found.is_judged for found in shown],
        "relative": [share(found.relative_bias) for found in shown],
        "RMSE": [number(found.rmse) for found in shown],
        "90% covers": [share(found.coverage_90) for found in shown],
        "in words": [_in_words(found) for found in shown],
    }
    note = "The estimate is the posterior mean. A clear bias is beyond three standard errors, or more among many."
    obstacles, notes, facts = about_fits(assessment)
    facts += [("No truth", text) for text in by_text(assessment, _without_truth)]
    narrative = Narrative(
        "bias",
        headline if judged else "cannot be judged: that takes posterior means from two simulations or more",
        [],
        obstacles + notes,
        facts,
        [sheet("Estimates", columns, "bias.csv", note)] * bool(rows),
    )
    subtitle = f"over {simulations}, seed {record.seed}"
    return Answer(
        narrative,
        {"bias": table_of(Bias, rows)},
        lambda: _figures(rows, shown),
        subtitle,
        obstacles,
        fits_table(assessment),
    )


def _without_truth(health: Health) -> list[str]:
    return [listing(names)] if (names := health.results.arm.without_truth) else []


def _in_words(found: Bias) -> str:
    words = [
        f"too {'high' if found.bias > 0 else 'low'}"
        + f" by {number(abs(_in_sds(found)), 2)} posterior sd" * (found.sd_mean > 0)
    ] * found.is_clear
    words += ["intervals miss too often"] * (found.coverage_90 < 0.9 - 3 * math.sqrt(0.09 / found.n))
    return "; ".join(words) or ("no clear bias" if found.is_judged else "cannot be judged")


def _figures(rows: Sequence[Bias], shown: Sequence[Bias]) -> list[Figure]:
    label = labeller((found.scenario, found.arm) for found in rows)
    groups: dict[tuple[str, ...], list[Bias]] = {}
    for found in shown:
        if found.sd_mean > 0:
            groups.setdefault(tuple(label(found.scenario, found.arm)), []).append(found)
    if not groups:
        return []
    blocks: dict[tuple[str, ...], Columns] = {
        title: {
            "quantity": [found.quantity for found in group],
            "value": [_in_sds(found) for found in group],
            "lower": [(found.bias - 1.96 * found.bias_se) / found.sd_mean for found in group],
            "upper": [(found.bias + 1.96 * found.bias_se) / found.sd_mean for found in group],
            "status": ["fail" if found.is_clear else "pass" for found in group],
        }
        for title, group in groups.items()
    }
    return [
        Figure(
            "bias",
            "intervals",
            "Bias",
            "Mean estimate minus truth, in posterior sd",
            "",
            "Beyond about half a posterior sd, a bias starts to cost coverage.",
            "With 95% intervals. Orange: a clear bias." + beyond_ranges(blocks),
            ranges(blocks),
        ),
        Figure(
            "bias_errors",
            "distribution",
            "Errors of the estimate",
            "Posterior mean minus truth",
            "Share of simulations",
            "An unbiased estimate centres on the line.",
            first_of(len(shown), "quantities") + "The outermost 1% are left out.",
            distributions([([*label(found.scenario, found.arm), found.quantity], found.errors, 0) for found in shown]),
        ),
    ]
