"""The table, words and plots of `sbc bias`."""

import math
from collections.abc import Sequence

from sbccli.errors import listing
from sbccli.experiment.needs import Needs
from sbccli.experiment.schema import ExperimentFile
from sbccli.readings.base import Reading
from sbccli.readings.bias.statistics import Bias, biases
from sbccli.readings.calibration.advice import by_text
from sbccli.readings.calibration.assessment import Assessment, assess
from sbccli.readings.calibration.facts import fits_facts, notes_on_fits
from sbccli.readings.calibration.tables import fits_table
from sbccli.report.figures import MAX_PANELS, Figure, bars, facets, intervals
from sbccli.report.labels import Labels
from sbccli.report.summary import Output, Summary, text_table
from sbccli.report.tables import Columns, table_of
from sbccli.report.wording import counted, number, round_robin, share, simulations_text, with_error
from sbccli.scoring.health import FitHealth
from sbccli.store.database import Store, StoredRun
from sbccli.values import variable_of


class BiasAnalysis(Reading):
    name = "bias"
    tables = ("bias",)
    plots = ("bias", "bias_errors")
    needs = Needs(correct_model=False, truths_for_a_model=("truth", "posterior_mean"))

    def read(self, store: Store, run: StoredRun) -> Output:
        return _output(assess(store, run.record))

    def suits(self, keys: ExperimentFile) -> bool:
        return keys.truth is not None


def _in_sds(found: Bias) -> float:
    return found.bias / found.sd_mean if found.sd_mean > 0 else math.nan


def _largest_first(rows: Sequence[Bias]) -> list[Bias]:
    ordered = sorted(rows, key=lambda found: -abs(_in_sds(found)) if found.sd_mean > 0 else 0)
    mixed = round_robin(ordered, lambda found: (found.scenario, found.arm, variable_of(found.quantity)))
    return sorted(mixed, key=lambda found: not found.is_clear)


def _output(assessment: Assessment) -> Output:
    record, labels, rows = assessment.record, assessment.labels, biases(assessment)
    judged = sum(found.is_judged for found in rows)
    simulations = simulations_text([found.n for found in rows], record.n_sims)
    headline = f"no clear bias in {counted(judged, 'estimate')} over {simulations}"
    if clear := [found for found in _largest_first(rows) if found.is_clear]:
        worst = next((found for found in clear if found.is_fixed), clear[0])
        truth = f"{'is' if worst.is_fixed else 'averages'} {number(worst.truth_mean)}"
        headline = (
            f"{len(clear):,} of {counted(judged, 'estimate')} clearly biased; {labels.of_row(worst)} averages "
            f"{number(worst.estimate_mean)} where the truth {truth}"
        )
    shown = rows if len(rows) <= MAX_PANELS else _largest_first(rows)
    columns = {
        "quantity": [labels.of_row(found) for found in shown],
        "truth": [number(found.truth_mean) for found in shown],
        "estimate": [number(found.estimate_mean) for found in shown],
        "bias": [with_error(found.bias, found.bias_se) for found in shown],
        "relative": [share(found.relative_bias) for found in shown],
        "RMSE": [number(found.rmse) for found in shown],
        "90% coverage": [share(found.coverage_90) for found in shown],
        "in words": [_in_words(found) for found in shown],
    }
    note = "The estimate is the posterior mean. A clear bias exceeds 3 standard errors (more, for many estimates)."
    notes, exit_code = notes_on_fits(assessment)
    facts = fits_facts(assessment) + [("No truth", text) for text in by_text(assessment, _without_truth)]
    if not judged:
        headline = "cannot be judged: that takes posterior means from two simulations or more"
    tables = [text_table("Estimates", columns, "bias.csv", note)] if rows else []
    subtitle = f"over {simulations}, seed {record.seed}"
    return Output(
        Summary("bias", headline, record.experiment, subtitle, notes, facts, tables, record.versions),
        lambda: {"bias": table_of(Bias, rows), "fits": fits_table(assessment)},
        lambda view: _figures(view.among_rows(shown, labels), labels),
        exit_code,
    )


def _without_truth(health: FitHealth) -> list[str]:
    return [listing(names)] if (names := health.results.arm.without_truth) else []


def _in_words(found: Bias) -> str:
    words = []
    if found.is_clear:
        size = f" by {number(abs(_in_sds(found)), 2)} posterior sd" if found.sd_mean > 0 else ""
        words.append(f"too {'high' if found.bias > 0 else 'low'}{size}")
    if found.coverage_90 < 0.9 - 3 * math.sqrt(0.09 / found.n):
        words.append("intervals miss too often")
    return "; ".join(words) or ("no clear bias" if found.is_judged else "cannot be judged")


def _point(found: Bias) -> Columns:
    value, reach = _in_sds(found), 1.96 * found.bias_se / found.sd_mean
    status = "fail" if found.is_clear else "pass"
    return {"value": value, "lower": value - reach, "upper": value + reach, "status": status}


def _figures(rows: Sequence[Bias], labels: Labels) -> list[Figure]:
    if not (with_sd := [found for found in rows if found.sd_mean > 0]):
        return []
    return [
        Figure(
            "bias",
            "Bias",
            ("Mean estimate minus truth, in posterior sd", ""),
            "Beyond about half a posterior sd, a bias starts to lower coverage.",
            "With 95% intervals. Orange: a clear bias.",
            intervals(with_sd, labels, _point),
        ),
        Figure(
            "bias_errors",
            "Errors of the estimate",
            ("Posterior mean minus truth", "Share of simulations"),
            "An unbiased estimate centres on the line.",
            "The outermost 1% are left out.",
            facets("distribution", rows, labels.parts_of_row, lambda found: bars(found.errors, 0)),
        ),
    ]


READING = BiasAnalysis
