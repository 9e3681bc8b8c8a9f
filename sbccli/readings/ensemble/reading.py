"""The table, words and plots of `sbc ensemble`."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from sbccli.checks.context import CheckContext
from sbccli.errors import listing
from sbccli.experiment.needs import Needs
from sbccli.experiment.schema import ExperimentFile
from sbccli.experiment.spec import DEFAULT
from sbccli.readings.base import Reading
from sbccli.readings.ensemble.checks import prior_draw_sources
from sbccli.readings.ensemble.prior_draws import PriorDraws, draw_from_prior
from sbccli.readings.ensemble.statistics import Marginal, summarise
from sbccli.report.figures import MAX_PANELS, Figure, bars, facets, intervals
from sbccli.report.labels import Labels
from sbccli.report.summary import Output, Summary, text_table
from sbccli.report.tables import Columns, table_of
from sbccli.report.wording import counted, number, round_robin
from sbccli.values import variable_of
from sbccli.workers.base import Executor

FEW_DRAWS = 2000


class Ensemble(Reading):
    name = "ensemble"
    tables = ("ensemble",)
    plots = ("ensemble", "ensemble_conditions")
    needs = Needs(fits=False, default_n_sims=20_000)

    def suits(self, keys: ExperimentFile) -> bool:
        simulator = keys.simulator
        if simulator is None or keys.model:
            return False
        return not (
            simulator.likelihood or simulator.python or simulator.stan or simulator.files or simulator.replicate
        )

    def without_fits(self, context: CheckContext) -> Callable[[Executor], Output]:
        sources = prior_draw_sources(context)
        return lambda executor: _output(context, draw_from_prior(sources, context.experiment.n_sims, executor))


def _output(context: CheckContext, every: Iterable[PriorDraws]) -> Output:
    experiment, rows = context.experiment, list[Marginal]()
    labels = Labels((scenario.name, DEFAULT) for scenario in experiment.scenarios)
    notes, facts = [f"Warning: {text}" for text in context.warnings], []
    for draws in every:
        found, labelled = summarise(draws), partial(labels.before, (draws.scenario, DEFAULT))
        rows += found
        if draws.failures:
            failed = counted(len(draws.failures), "draw")
            notes.append(labelled(f"{failed} failed, and leaving those out may cut off a tail: {draws.failures[0]}"))
        if undefined := [marginal.quantity for marginal in found if marginal.undefined]:
            notes.append(
                labelled(f"{listing(undefined)} is not a number (NaN) in some draws, which its row leaves out.")
            )
        if experiment.accept and draws.attempts:
            rate = (experiment.n_sims - len(draws.failures)) / draws.attempts
            facts.append(("Accepted", labelled(f"{100 * rate:.3g}% of prior draws")))
    conditions = [marginal for marginal in rows if marginal.is_condition]
    numbers = [marginal for marginal in rows if not marginal.is_condition]
    if len(numbers) > MAX_PANELS:
        numbers = round_robin(numbers, lambda marginal: (marginal.scenario, variable_of(marginal.quantity)))
    if experiment.n_sims < FEW_DRAWS:
        notes.append(f"{experiment.n_sims:,} draws say little about the tails. More are cheap: add `--n-sims 20000`.")

    shares = {
        "condition": list(map(labels.of_row, conditions)),
        "holds in": [f"{marginal.mean:.1%} of draws" for marginal in conditions],
        "95% interval": [f"{marginal.lower:.1%} to {marginal.upper:.1%}" for marginal in conditions],
        "meaning": [
            experiment.derived[marginal.quantity].text if marginal.quantity in experiment.derived else ""
            for marginal in conditions
        ],
    }
    titles = {"q01": "1%", "q05": "5%", "q50": "median", "q95": "95%", "q99": "99%", "mean": "mean"}
    quantiles = {"quantity": list(map(labels.of_row, numbers))}
    quantiles |= {title: [number(getattr(marginal, key)) for marginal in numbers] for key, title in titles.items()}
    tables = [text_table("Conditions", shares, "ensemble.csv"), text_table("Numbers", quantiles, "ensemble.csv")]
    headline = f"a prior predictive check with {counted(experiment.n_sims, 'draw')}"
    if labels.has_scenarios:
        headline += f", in each of {len(experiment.scenarios):,} scenarios"
    elif conditions:
        headline += f"; {conditions[0].quantity} holds in {conditions[0].mean:.0%} of them"
    name, tables = experiment.file.path.name, [table for table in tables if table.rows]
    return Output(
        Summary("ensemble", headline, name, f"seed {experiment.seed}", notes, facts, tables, context.versions),
        lambda: {"ensemble": table_of(Marginal, rows)},
        lambda view: _figures(view.among_rows([*conditions, *numbers], labels), labels),
    )


def _figures(rows: Sequence[Marginal], labels: Labels) -> list[Figure]:
    def share(row: Marginal) -> Columns:
        return {"value": 100 * row.mean, "lower": 100 * row.lower, "upper": 100 * row.upper, "status": "pass"}

    figures = []
    if conditions := [row for row in rows if row.is_condition]:
        advice = "These are prior probabilities. Do they match what you believed before seeing any data?"
        panels, axes = intervals(conditions, labels, share), ("% of prior draws", "")
        figures.append(Figure("ensemble_conditions", "Conditions", axes, advice, "With 95% intervals.", panels))
    if numbers := [row for row in rows if not row.is_condition and math.isfinite(row.q50)]:
        title, axes = "Prior and prior predictive distributions", ("Value", "Share of prior draws")
        advice = "Look for mass on values that you know to be impossible."
        caption = "The line is the median. The outermost 1% are left out."
        panels = facets("distribution", numbers, labels.parts_of_row, lambda row: bars(row.values, row.q50))
        figures.append(Figure("ensemble", title, axes, advice, caption, panels))
    return figures


READING = Ensemble
