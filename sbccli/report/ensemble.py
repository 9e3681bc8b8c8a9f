"""The table, words and plots of `sbc ensemble`."""

import math
from collections.abc import Iterable, Sequence

from sbccli.analysis.ensemble import Summary, summarise
from sbccli.analysis.tables import Columns, table_of
from sbccli.engine.worlds import Worlds
from sbccli.errors import listing
from sbccli.experiment.spec import Experiment
from sbccli.report.answers import Answer, beyond_ranges, distributions, first_of, number, ranges, sheet
from sbccli.report.figures import Figure
from sbccli.report.narrative import Narrative
from sbccli.report.panels import MOST_PANELS
from sbccli.report.wording import counted, in_turns
from sbccli.values import variable_of

FEW_WORLDS = 2000


def ensemble_answer(experiment: Experiment, every: Iterable[Worlds], warnings: Sequence[str]) -> Answer:
    rows: list[Summary] = []
    notes, facts = [f"Warning: {text}" for text in warnings], []
    has_grid = len(experiment.scenarios) > 1
    for worlds in every:
        found, start = summarise(worlds), f"{worlds.scenario}: " * has_grid
        rows += found
        if worlds.failures:
            notes.append(
                f"{start}Leaving out {counted(len(worlds.failures), 'failed world')} may cut off a tail: "
                f"{worlds.failures[0]}"
            )
        if undefined := [summary.quantity for summary in found if summary.undefined]:
            notes.append(f"{start}{listing(undefined)} is not a number (NaN) in some worlds, which its row leaves out.")
        if experiment.accept and worlds.attempts:
            rate = (experiment.n_sims - len(worlds.failures)) / worlds.attempts
            facts.append(("Accepted", f"{start}{100 * rate:.3g}% of simulated worlds"))
    conditions = [summary for summary in rows if summary.is_condition]
    numbers = [summary for summary in rows if not summary.is_condition]
    if len(numbers) > MOST_PANELS:
        numbers = in_turns(numbers, lambda summary: (summary.scenario, variable_of(summary.quantity)))
    if experiment.n_sims < FEW_WORLDS:
        notes.append(f"{experiment.n_sims:,} worlds say little of the tails. They are cheap: add `--n-sims 20000`.")

    def names(summaries: Sequence[Summary]) -> list[str]:
        return [f"{summary.scenario} / " * has_grid + summary.quantity for summary in summaries]

    shares = {
        "condition": names(conditions),
        "holds in": [f"{summary.mean:.1%} of worlds" for summary in conditions],
        "95% interval": [f"{summary.lower:.1%} to {summary.upper:.1%}" for summary in conditions],
        "meaning": [
            experiment.derived[summary.quantity].text if summary.quantity in experiment.derived else ""
            for summary in conditions
        ],
    }
    quantiles = {"quantity": names(numbers)} | {
        title: [number(getattr(summary, key)) for summary in numbers]
        for key, title in {
            "q01": "1%",
            "q05": "5%",
            "q50": "median",
            "q95": "95%",
            "q99": "99%",
            "mean": "mean",
        }.items()
    }
    sheets = [sheet("Conditions", shares, "ensemble.csv")] * bool(conditions) + [
        sheet("Numbers", quantiles, "ensemble.csv")
    ] * bool(numbers)
    headline = f"{counted(experiment.n_sims, 'world')} from the prior"
    headline += f", in each of {len(experiment.scenarios):,} scenarios" * has_grid
    headline += (
        f"; {conditions[0].quantity} holds in {conditions[0].mean:.0%} of them" if conditions and not has_grid else ""
    )
    narrative = Narrative("ensemble", headline, [], notes, facts, sheets)
    return Answer(
        narrative,
        {"ensemble": table_of(Summary, rows)},
        lambda: _figures(conditions, numbers, has_grid),
        f"seed {experiment.seed}",
    )


def _figures(conditions: Sequence[Summary], numbers: Sequence[Summary], has_grid: bool) -> list[Figure]:
    figures = []
    if conditions:
        groups: dict[tuple[str, ...], list[Summary]] = {}
        for summary in conditions:
            groups.setdefault((summary.scenario,) * has_grid, []).append(summary)
        blocks: dict[tuple[str, ...], Columns] = {
            title: {"quantity": [summary.quantity for summary in group], "status": "pass"}
            | {
                name: [100 * getattr(summary, key) for summary in group]
                for name, key in (("value", "mean"), ("lower", "lower"), ("upper", "upper"))
            }
            for title, group in groups.items()
        }
        reading = "Would you have bet on these shares before seeing any data?"
        figures.append(
            Figure(
                "ensemble_conditions",
                "intervals",
                "Conditions",
                "% of worlds",
                "",
                reading,
                "With 95% intervals." + beyond_ranges(blocks),
                ranges(blocks),
            )
        )
    if items := [
        ([summary.scenario] * has_grid + [summary.quantity], summary.values, summary.q50)
        for summary in numbers
        if math.isfinite(summary.q50)
    ]:
        caption = first_of(len(items), "quantities") + "The line is the median. The outermost 1% are left out."
        reading = "Look for mass on values that you know to be impossible."
        figures.append(
            Figure(
                "ensemble",
                "distribution",
                "The prior's worlds",
                "Value",
                "Share of worlds",
                reading,
                caption,
                distributions(items),
            )
        )
    return figures
