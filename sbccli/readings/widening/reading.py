"""The tables, words and plot of `sbc widen`."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from sbccli.errors import listing
from sbccli.readings.base import Reading
from sbccli.readings.bias.statistics import clear_beyond
from sbccli.readings.calibration.advice import by_text
from sbccli.readings.calibration.assessment import Verdict
from sbccli.readings.widening.checks import WidenOptions
from sbccli.readings.widening.factors import Factor, Factors, find_factors
from sbccli.report.figures import MAX_PANELS, Figure, facets
from sbccli.report.labels import ArmKey, View
from sbccli.report.summary import Output, Summary, TextTable, text_table
from sbccli.report.tables import Columns, Table, table_of
from sbccli.report.wording import counted, simulations_text, two_decimals
from sbccli.stats.coverage import jeffreys_interval
from sbccli.stats.widening import LEVELS
from sbccli.store.database import Store, StoredRun

STAGES = ("before", "after", "after_held_out")
SHOWN_LEVEL = 0.9
HEAVY_TAILS = 1.08
NO_NEED = "It passes calibration, so its factors may be only noise, and are best not applied."
RULES = {"z": "the z rule", "grid": "the grid rule"}


class Widening(WidenOptions, Reading):
    name = "widen"
    tables = ("widen", "widen_coverage")
    plots = ("widen_coverage",)

    def read(self, store: Store, run: StoredRun) -> Output:
        return widening_output(find_factors(store, run.record, self))


def _coverage(factor: Factor) -> Columns:
    assert factor.hits is not None
    block: Columns = {"level": LEVELS}
    for stage, hits in zip(STAGES, factor.hits, strict=True):
        block[stage] = hits / factor.n
        block[f"{stage}_lower"], block[f"{stage}_upper"] = jeffreys_interval(hits, factor.n)
    return block


def widening_output(widening: Factors) -> Output:
    return Output(_summary(widening), partial(_tables, widening), partial(_figures, widening))


def _tables(widening: Factors) -> dict[str, Table]:
    header = ("scenario", "arm", "quantity", "level", "before", "before_lower", "before_upper", *STAGES[1:])
    ends = [f"{stage}_{end}" for stage in STAGES[1:] for end in ("lower", "upper")]
    blocks = (
        {"scenario": factor.scenario, "arm": factor.arm, "quantity": factor.quantity, "rule": widening.options.rule}
        | _coverage(factor)
        for factor in widening.factors
        if factor.hits is not None
    )
    return {"widen": table_of(Factor, widening.factors), "widen_coverage": Table((*header, *ends, "rule"), blocks)}


def _largest_first(widening: Factors) -> list[Factor]:
    rule = widening.options.rule
    return sorted(widening.factors, key=lambda factor: -abs(math.log(factor.k(rule))) if factor.k(rule) > 0 else 1)


def _summary(widening: Factors) -> Summary:
    factors, rule, assessment = _largest_first(widening), widening.options.rule, widening.assessment
    passed = {arm.key for arm in assessment.health if assessment.verdict_of(arm) is Verdict.PASS}
    passed &= {(one.scenario, one.arm) for one in factors}
    sizes = [one.k(rule) for one in factors if one.hits is not None and (one.scenario, one.arm) not in passed]
    headline = "the run passes, so nothing needs widening" if passed else "no quantity has a factor"
    if sizes:
        span = " to ".join(dict.fromkeys([two_decimals(min(sizes)), two_decimals(max(sizes))]))
        headline = f"by {RULES[rule]}, {counted(len(sizes), 'posterior')} should be {span} times as wide"
    level = LEVELS.tolist().index(SHOWN_LEVEL)
    columns = {
        "quantity": list(map(assessment.labels.of_row, factors)),
        "scale": [str(factor.scale) for factor in factors],
        "z rule (95% interval)": [
            f"{one.k_z:.2f} ({one.k_z_lower:.2f} to {one.k_z_upper:.2f})" if one.k_z > 0 else "" for one in factors
        ],
        "grid rule": [two_decimals(factor.k_grid) for factor in factors],
        "width": [two_decimals(factor.k_width) for factor in factors],
        "location": [two_decimals(factor.k_location) for factor in factors],
        "mean z": [two_decimals(factor.z_mean) for factor in factors],
        **{
            title: ["" if factor.hits is None else f"{factor.hits[stage, level] / factor.n:.1%}" for factor in factors]
            for stage, title in enumerate([f"{SHOWN_LEVEL:.0%} coverage", "after", "held out"])
        },
    }
    note = "`after` is the coverage after widening, on the simulations that gave the factor; `held out` is on others."
    if any(columns["width"]):
        note += " Against the baseline, the z rule's factor squared is about `width` squared plus `location` squared."
    tables = [text_table("Factors, largest first", columns, "widen.csv", note), _coverage_table(widening, factors)]
    notes = [*widening.warnings, *by_text(assessment, lambda arm: [NO_NEED] if arm.key in passed else [])]
    record = assessment.record
    subtitle = f"from {simulations_text([factor.n for factor in factors], record.n_sims)}"
    return Summary(
        "widen", headline, record.experiment, subtitle, [*notes, *_cautions(widening, factors)], [], tables, {}
    )


def _coverage_table(widening: Factors, factors: Sequence[Factor]) -> TextTable:
    rows = []
    for factor in [factor for factor in factors if factor.hits is not None][:MAX_PANELS]:
        block, label = _coverage(factor), widening.assessment.labels.of_row(factor)
        for stage, title in zip(STAGES, ("before", "after", "held out"), strict=True):
            shares = zip(block[stage], block[f"{stage}_lower"], block[f"{stage}_upper"], strict=True)
            cells = [f"{share:.1%} ({100 * lower:.1f} to {100 * upper:.1f})" for share, lower, upper in shares]
            rows.append([label if stage == STAGES[0] else "", title, *cells])
    header = ["quantity", "", *(f"{level:.0%} interval" for level in LEVELS)]
    note = f"With 95% Jeffreys intervals, for up to {MAX_PANELS} quantities; all are in widen_coverage.csv."
    return TextTable("Coverage", header, rows, "widen_coverage.csv", note, is_for_page_only=True)


def _cautions(widening: Factors, factors: Sequence[Factor]) -> Iterator[str]:
    found: dict[tuple[ArmKey, str], list[str]] = {}
    limit = clear_beyond(len(factors), widening.assessment.record.alpha)
    for factor in factors:
        texts = [factor.note + "."] if factor.note else []
        if factor.is_biased(limit):
            side = "low" if factor.z_mean > 0 else "high"
            texts.append(
                f"a constant bias (the posterior sits too {side}). Widening moves no mean, so it does not repair that."
            )
        if widening.options.rule == "z" and factor.k_z_lower > HEAVY_TAILS * factor.k_grid:
            texts.append(
                "a few fits are far off and drive the z rule, which widens the rest too much. See `--rule grid`."
            )
        if factor.is_mostly_location:
            texts.append(
                "location dominates: most of the factor makes up for errors in the mean, not for too small a width. "
                "The widened intervals cover, but they are vaguer than the right posterior and no better placed."
            )
        for text in texts:
            found.setdefault(((factor.scenario, factor.arm), text), []).append(factor.quantity)
    for (key, text), cells in found.items():
        yield widening.assessment.labels.before(key, f"{listing(cells, 4)}: {text}")


def _figures(widening: Factors, view: View) -> list[Figure]:
    labels = widening.assessment.labels
    factors = [factor for factor in view.among_rows(_largest_first(widening), labels) if factor.hits is not None]
    if not factors:
        return []
    rule = widening.options.rule

    def title(factor: Factor) -> list[str]:
        return labels.parts(factor.scenario, factor.arm, f"{factor.quantity}, times {factor.k(rule):.2f}")

    figure = Figure(
        "widen_coverage",
        "Coverage before and after widening",
        ("Level of the interval", "Share of truths covered"),
        "Widened intervals should lie on the diagonal. If they cross it, one factor cannot correct every level.",
        f"By {RULES[rule]}, largest factor first. Bars are 95% Jeffreys intervals.",
        facets("widening", factors, title, _before_and_after),
    )
    return [figure]


def _before_and_after(factor: Factor) -> Columns:
    coverage = _coverage(factor)
    block = {"series": np.repeat(["before", "after, held out"], len(LEVELS)), "level": np.tile(LEVELS, 2)}
    for name, suffix in (("coverage", ""), ("lower", "_lower"), ("upper", "_upper")):
        block[name] = np.concatenate([coverage[f"before{suffix}"], coverage[f"after_held_out{suffix}"]])
    return block


READING = Widening
