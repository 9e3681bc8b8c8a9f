"""The tables, words and plot of `sbc widen`."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from sbccli.analysis.advice import by_text
from sbccli.analysis.assessment import Verdict
from sbccli.analysis.bias import clear_beyond
from sbccli.analysis.tables import Columns, Table, table_of
from sbccli.analysis.widening import Factor, Widening
from sbccli.errors import listing
from sbccli.report.answers import Answer
from sbccli.report.figures import Figure, Panels
from sbccli.report.narrative import Narrative
from sbccli.report.panels import MOST_PANELS, columns_for, wrapped
from sbccli.report.sheets import Sheet
from sbccli.report.wording import counted, simulations_text
from sbccli.stats.coverage import jeffreys_interval
from sbccli.stats.widening import LEVELS

STAGES = ("before", "after", "after_held_out")
SHOWN_LEVEL = 0.9
HEAVY_TAILS = 1.08
NO_NEED = "It passes calibration, so its factors may be mere noise, and are best not applied."
RULES = {"z": "the z rule", "grid": "the grid rule"}


def _coverage(factor: Factor) -> Columns:
    assert factor.hits is not None
    block: Columns = {"level": LEVELS}
    for stage, hits in zip(STAGES, factor.hits, strict=True):
        block[stage] = hits / factor.n
        block[f"{stage}_lower"], block[f"{stage}_upper"] = jeffreys_interval(hits, factor.n)
    return block


def widening_answer(widening: Widening) -> Answer:
    subtitle = f"from {simulations_text([factor.n for factor in widening.factors], widening.assessment.record.n_sims)}"
    return Answer(_narrate(widening), _tables(widening), lambda: _figures(widening), subtitle)


def _tables(widening: Widening) -> dict[str, Table]:
    header: tuple[str, ...] = (
        "scenario",
        "arm",
        "quantity",
        "level",
        "before",
        "before_lower",
        "before_upper",
        *STAGES[1:],
    )
    header += (*(f"{stage}_{end}" for stage in STAGES[1:] for end in ("lower", "upper")), "rule")
    blocks = (
        {"scenario": factor.scenario, "arm": factor.arm, "quantity": factor.quantity, "rule": widening.options.rule}
        | _coverage(factor)
        for factor in widening.factors
        if factor.hits is not None
    )
    return {"widen": table_of(Factor, widening.factors), "widen_coverage": Table(header, blocks)}


def _group(widening: Widening, factor: Factor) -> list[str]:
    record = widening.assessment.record
    return [factor.scenario] * (len(record.scenarios) > 1) + [factor.arm] * record.has_arms


def _largest_first(widening: Widening) -> list[Factor]:
    rule = widening.options.rule
    return sorted(widening.factors, key=lambda factor: -abs(math.log(factor.k(rule))) if factor.k(rule) > 0 else 1)


def _number(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.2f}"


def _narrate(widening: Widening) -> Narrative:
    factors, rule = _largest_first(widening), widening.options.rule
    assessment = widening.assessment
    passed = [arm for arm in assessment.health if assessment.verdict_of(arm) is Verdict.PASS]
    sound = {(arm.results.scenario, arm.results.arm.name) for arm in passed} & {
        (one.scenario, one.arm) for one in factors
    }
    sizes = [one.k(rule) for one in factors if one.hits is not None and (one.scenario, one.arm) not in sound]
    headline = "the run passes, so nothing needs widening" if sound else "no quantity has a factor"
    idle = by_text(assessment, lambda arm: [NO_NEED] * ((arm.results.scenario, arm.results.arm.name) in sound))
    if sizes:
        span = " to ".join(dict.fromkeys([_number(min(sizes)), _number(max(sizes))]))
        headline = f"by {RULES[rule]}, {counted(len(sizes), 'posterior')} should be {span} times as wide"
    level = LEVELS.tolist().index(SHOWN_LEVEL)
    columns = {
        "quantity": [" / ".join([*_group(widening, factor), factor.quantity]) for factor in factors],
        "scale": [str(factor.scale) for factor in factors],
        "z rule (95% interval)": [
            f"{factor.k_z:.2f} ({factor.k_z_lower:.2f} to {factor.k_z_upper:.2f})" * (factor.k_z > 0)
            for factor in factors
        ],
        "grid rule": [_number(factor.k_grid) for factor in factors],
        "width": [_number(factor.k_width) for factor in factors],
        "location": [_number(factor.k_location) for factor in factors],
        "mean z": [_number(factor.z_mean) for factor in factors],
        **{
            title: ["" if factor.hits is None else f"{factor.hits[stage, level] / factor.n:.1%}" for factor in factors]
            for stage, title in enumerate([f"{SHOWN_LEVEL:.0%} covers", "after", "held out"])
        },
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    note = "`after` is measured on the simulations that gave the factor, and `held out` on others."
    if "width" in columns:
        note += " The baseline splits the z rule into width and location, which add as squares."
    sheet = Sheet("Factors, largest first", list(columns), list(zip(*columns.values(), strict=True)), "widen.csv", note)
    return Narrative(
        "widen",
        headline,
        [],
        [*widening.warnings, *idle, *_cautions(widening, factors)],
        [],
        [sheet, _coverage_sheet(widening, factors)],
    )


def _coverage_sheet(widening: Widening, factors: Sequence[Factor]) -> Sheet:
    rows = []
    for factor in [factor for factor in factors if factor.hits is not None][:MOST_PANELS]:
        block, label = _coverage(factor), " / ".join([*_group(widening, factor), factor.quantity])
        for stage, title in zip(STAGES, ("before", "after", "held out"), strict=True):
            shares = zip(block[stage], block[f"{stage}_lower"], block[f"{stage}_upper"], strict=True)
            cells = [f"{share:.1%} ({100 * lower:.1f} to {100 * upper:.1f})" for share, lower, upper in shares]
            rows.append([label * (stage == STAGES[0]), title, *cells])
    header = ["quantity", "", *(f"{level:.0%} interval" for level in LEVELS)]
    note = f"With 95% Jeffreys intervals, for up to {MOST_PANELS} quantities; all are in widen_coverage.csv."
    return Sheet("Coverage", header, rows, "widen_coverage.csv", note, is_for_page_only=True)


def _cautions(widening: Widening, factors: Sequence[Factor]) -> Iterator[str]:
    found: dict[tuple[str, str], list[str]] = {}
    limit = clear_beyond(len(factors), widening.assessment.record.alpha)
    for factor in factors:
        texts = [factor.note + "."] * bool(factor.note)
        if factor.is_biased(limit):
            side = "low" if factor.z_mean > 0 else "high"
            texts.append(
                f"a constant bias (the posterior sits too {side}). Widening moves no mean, so it does not repair that."
            )
        if widening.options.rule == "z" and factor.k_z_lower > HEAVY_TAILS * factor.k_grid:
            texts.append(
                "a few fits are far off and drive the z rule, which widens the rest too much. See `--rule grid`."
            )
        if factor.wanders:
            texts.append(
                "location dominates: the mean wanders from the baseline's by more than the width is short. Wider "
                "intervals can cover, but they are vaguer than the right posterior, and no better placed."
            )
        for text in texts:
            found.setdefault((" / ".join(_group(widening, factor)), text), []).append(factor.quantity)
    for (label, text), cells in found.items():
        yield f"{label}: " * bool(label) + f"{listing(cells, 4)}: {text}"


def _figures(widening: Widening) -> list[Figure]:
    factors = [factor for factor in _largest_first(widening) if factor.hits is not None]
    shown = factors[:MOST_PANELS]
    if not shown:
        return []
    columns = columns_for(len(shown))
    blocks: list[Columns | None] = [
        {
            "series": np.repeat(["before", "after, held out"], len(LEVELS)),
            "level": np.tile(LEVELS, 2),
            **{
                name: np.concatenate([block[stage + suffix] for stage in ("before", "after_held_out")])
                for name, suffix in (("coverage", ""), ("lower", "_lower"), ("upper", "_upper"))
            },
        }
        for block in map(_coverage, shown)
    ]
    rule = widening.options.rule
    titles = [
        wrapped([*_group(widening, factor), f"{factor.quantity}, times {factor.k(rule):.2f}"], columns)
        for factor in shown
    ]
    chosen = f"The {len(shown)} largest factors of {len(factors):,}. " * (len(factors) > len(shown))
    return [
        Figure(
            "widen_coverage",
            "widening",
            "Coverage before and after widening",
            "Level of the interval",
            "Share of truths covered",
            "Widened intervals should lie on the diagonal. If they cross it, one factor cannot mend every level.",
            f"{chosen}By {RULES[rule]}. Bars are 95% Jeffreys intervals.",
            Panels(titles, blocks, columns),
        )
    ]
