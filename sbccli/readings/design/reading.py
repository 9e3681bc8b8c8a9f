"""The tables, words and plots of `sbc design`."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from sbccli.checks.context import CheckContext
from sbccli.errors import Exit, listing
from sbccli.experiment.needs import Needs
from sbccli.experiment.schema import ExperimentFile
from sbccli.plan.planner import Plan
from sbccli.readings.base import Reading
from sbccli.readings.calibration.advice import by_text
from sbccli.readings.calibration.assessment import Assessment, Verdict
from sbccli.readings.calibration.facts import fits_facts, notes_on_fits
from sbccli.readings.calibration.tables import fits_table
from sbccli.readings.design.by_simulation import check_design, design_by_simulation, with_prior_sds
from sbccli.readings.design.closed_form import design_in_closed_form
from sbccli.readings.design.figures import design_figures
from sbccli.readings.design.rows import MIN_CONTRACTION, Decision, Design, DesignSummary, Resolution
from sbccli.report.figures import MAX_PANELS, Figure
from sbccli.report.labels import Labels, View
from sbccli.report.summary import Output, Summary, TextTable, text_table
from sbccli.report.tables import Table, table_of
from sbccli.report.wording import counted, number, round_robin, share, simulations_text, with_error
from sbccli.store.database import Store, StoredRun
from sbccli.store.record import RunRecord
from sbccli.values import variable_of
from sbccli.workers.base import Executor

MISCALIBRATED = "Warning: these fits fail calibration, so their widths may mislead. See `sbc run`."


class DesignAnalysis(Reading):
    name = "design"
    tables = ("design", "design_summary", "design_worlds", "decision")
    plots = ("design_widths", "design_width_distribution", "design_contraction")
    needs = Needs(takes_closed_form=True)

    def read(self, store: Store, run: StoredRun) -> Output:
        return _output(run.record.experiment, run.record.versions, *design_by_simulation(store, run.record))

    def suits(self, keys: ExperimentFile) -> bool:
        return keys.simulator is None and keys.design.linear is not None

    def check(self, plan: Plan) -> None:
        check_design(plan)

    def before_fits(self, plan: Plan, executor: Executor) -> RunRecord:
        return with_prior_sds(plan, executor)

    def without_fits(self, context: CheckContext) -> Callable[[Executor], Output]:
        design = design_in_closed_form(context.experiment)
        return lambda _: _output(context.experiment.file.path.name, context.versions, design)


def _output(
    experiment: str, versions: Mapping[str, str], design: Design, assessment: Assessment | None = None
) -> Output:
    """`assessment` is that of the fits, if there are any."""
    labels = Labels((variant.scenario, variant.arm) for variant in design.variants)
    asked = [found for found in design.resolutions if not math.isnan(found.gap)] or design.resolutions
    cells = list(dict.fromkeys(found.quantity for found in asked))
    drawn = set(round_robin(cells, variable_of)[:MAX_PANELS])
    asked = sorted(asked, key=lambda found: found.quantity not in drawn)
    notes = [*_findings(asked, labels), *dict.fromkeys(design.notes)]
    subtitle, facts, exit_code = "in closed form", [], Exit.PASS
    if assessment:
        (on_fits, exit_code), facts = notes_on_fits(assessment), fits_facts(assessment)
        notes += on_fits
        notes += by_text(assessment, lambda arm: [MISCALIBRATED] if assessment.verdict_of(arm) is Verdict.FAIL else [])
        counts = [len(found.by_simulation["sim"]) for found in design.resolutions]
        subtitle = f"over {simulations_text(counts, assessment.record.n_sims)}, seed {assessment.record.seed}"
    levels = " or ".join(dict.fromkeys(f"{100 * level:g}%" for level in design.levels.values()))
    tables = [_variants(design, asked, labels)] if len(design.variants) > 1 else []
    tables.append(_quantities(asked, labels, levels, is_for_page_only=len(design.variants) > 1 and len(asked) > 16))
    if design.decisions:
        tables.append(_decisions(design.decisions, labels))

    def figures(view: View) -> list[Figure]:
        return design_figures(view.among_rows(design.resolutions if view.quantities else asked, labels), labels, levels)

    summary = Summary("design", _headline(design, asked), experiment, subtitle, notes, facts, tables, versions)
    return Output(summary, partial(_tables, design, assessment), figures, exit_code)


def _tables(design: Design, assessment: Assessment | None) -> dict[str, Table]:
    tables = {
        "design": table_of(Resolution, design.resolutions),
        "design_summary": table_of(DesignSummary, design.variants),
    }
    if design.decisions:
        tables["decision"] = table_of(Decision, design.decisions)
    if assessment:
        tables["fits"] = fits_table(assessment)
        blocks = (vars(found) | found.by_simulation for found in design.resolutions)
        tables["design_worlds"] = Table(("scenario", "arm", "quantity", "sim", "width", "contraction", "z"), blocks)
    return tables


def _by_variant(resolutions: Sequence[Resolution]) -> dict[tuple[str, str], list[Resolution]]:
    groups: dict[tuple[str, str], list[Resolution]] = {}
    for found in resolutions:
        groups.setdefault((found.scenario, found.arm), []).append(found)
    return groups


def _headline(design: Design, asked: Sequence[Resolution]) -> str:
    if not asked:
        return "no quantity has a posterior"
    groups = list(_by_variant(asked).values())
    quantities = counted(max(map(len, groups)), "quantity", "quantities")
    if math.isnan(asked[0].gap):
        informed = {found.quantity for found in asked if not found.restates_prior}
        return f"the data inform {len(informed):,} of {quantities}; give a `design.gap` to ask what they resolve"
    counts = [sum(found.is_resolved for found in group) for group in groups]
    when = " in most simulations" if asked[0].by_simulation else ""
    if min(counts) < max(counts):
        return f"the data resolve up to {max(counts):,} of {quantities}{when}, and {min(counts):,} in the worst variant"
    where = f", in each of {len(design.variants):,} variants" if len(design.variants) > 1 else ""
    return f"the data resolve {counts[0]:,} of {quantities}{when}{where}"


def _findings(asked: Sequence[Resolution], labels: Labels) -> Iterator[str]:
    groups = _by_variant(asked)
    resolved = {found.quantity for found in asked if found.is_resolved}
    if never := dict.fromkeys(found.quantity for found in asked if found.gap > 0 and found.quantity not in resolved):
        yield f"{'No variant resolves' if len(groups) > 1 else 'The data do not resolve'} {listing(never, 12)}."
    if close := dict.fromkeys(found.quantity for found in asked if found.resolved_lower < 0.5 < found.resolved_upper):
        yield f"It is borderline for {listing(close)}: more simulations would tell whether most of them resolve it."
    restating: dict[str, list[str]] = {}
    for key, group in groups.items():
        if names := [found.quantity for found in group if found.restates_prior]:
            restating.setdefault(listing(names, 12), []).append(labels.of(*key))
    for cells, variants in restating.items():
        where = f" in {listing(variants)}" if len(variants) < len(groups) else ""
        yield f"The posterior only restates the prior (contraction below {MIN_CONTRACTION:.0%}) for {cells}{where}."


def _variants(design: Design, asked: Sequence[Resolution], labels: Labels) -> TextTable:
    groups = _by_variant(asked)
    own = [groups.get((variant.scenario, variant.arm), []) for variant in design.variants]
    resolved = [[found.quantity for found in group if found.is_resolved] for group in own]
    columns = {
        "variant": [labels.of(variant.scenario, variant.arm) for variant in design.variants],
        "resolved": [
            f"{len(names)} of {len(group)}" if variant.n_resolved >= 0 else ""
            for names, group, variant in zip(resolved, own, design.variants, strict=True)
        ],
        "median width": [number(float(np.median([found.width for found in group]))) if group else "" for group in own],
        "median correlation": [number(variant.median_correlation, 2) for variant in design.variants],
        "information gain (nats)": [number(variant.eig_joint) for variant in design.variants],
        "which": [listing(names).replace("`", "") if names else "" for names in resolved],
    }
    return text_table("Variants", columns, "design_summary.csv")


def _quantities(asked: Sequence[Resolution], labels: Labels, levels: str, *, is_for_page_only: bool) -> TextTable:
    is_simulated = any(found.by_simulation for found in asked)
    columns = {
        "quantity": [labels.of_row(found) for found in asked],
        "prior sd": ["flat" if math.isinf(found.prior_sd) else number(found.prior_sd) for found in asked],
        "posterior sd": [number(found.posterior_sd) for found in asked],
        "contraction": [share(found.contraction) for found in asked],
        f"{levels} width": [number(found.width) for found in asked],
        "its range": [f"{number(one.width_q10)} to {number(one.width_q90)}" if is_simulated else "" for one in asked],
        "gap": [f"{found.gap:g}" if found.gap > 0 else "" for found in asked],
        "resolved": [_resolved(found) if found.gap > 0 else "" for found in asked],
    }
    note = "A width is the median over the simulations, and its range that of the middle 80%." if is_simulated else ""
    if any(columns["gap"]):
        note += " A quantity is resolved when its interval is narrower than its gap."
    return text_table("Quantities", columns, "design.csv", note.strip(), is_for_page_only=is_for_page_only)


def _resolved(found: Resolution) -> str:
    if found.by_simulation:
        return f"in {share(found.resolved)} of simulations"
    return "yes" if found.resolved else "no"


def _decisions(decisions: Sequence[Decision], labels: Labels) -> TextTable:
    columns = {
        "variant": [labels.of(found.scenario, found.arm) for found in decisions],
        "of these data": [with_error(found.evoi, found.evoi_se) for found in decisions],
        "of knowing the truth": [with_error(found.evpi, found.evpi_se) for found in decisions],
        "of the further experiment": [number(found.experiment_evoi) for found in decisions],
        "its information gain (nats)": [number(found.experiment_eig) for found in decisions],
    }
    return text_table(
        "Expected value of information for the decision",
        columns,
        "decision.csv",
        "Values are in the units of the contrast.",
    )


READING = DesignAnalysis
