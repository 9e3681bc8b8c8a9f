"""`sbc design` without `linear`: the widths of the posteriors that the loop has fitted."""

import functools
import math
from typing import Any

import numpy as np

from sbccli.analysis.assessment import Assessment, assess
from sbccli.analysis.design import (
    LEAST_CONTRACTION,
    NAN,
    Decision,
    Design,
    Resolution,
    Variant,
    gap_of,
    require_matched,
)
from sbccli.analysis.intervals import IntervalCollector, Intervals
from sbccli.engine.plan import Plan
from sbccli.engine.record import RunRecord
from sbccli.engine.store import Store
from sbccli.errors import suggest
from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.stats.coverage import jeffreys_interval


def check_design(plan: Plan) -> None:
    cells = list(dict.fromkeys(cell for _, arm in plan.record.arms() for cell in arm.quantities))
    for scenario in plan.experiment.scenarios:
        spec = scenario.design
        require_matched(spec.gaps, cells, spec.places["gap"])
        if spec.experiment:
            raise spec.places["experiment"].error(
                "this needs `linear`", "add the measurement to the model, as a variant of a `grid`"
            )
        for name in (spec.decision[0] if spec.decision else {}).keys() - set(cells):
            raise spec.places["decision"].error(
                f"`{name}` is not scored", suggest(name, cells[:2000], "name single elements")
            )


def design_by_simulation(store: Store, record: RunRecord) -> tuple[Design, Assessment]:
    settings = {scenario.name: scenario.design for scenario in record.scenarios}
    collectors = {
        (scenario.name, arm.name): IntervalCollector(np.array([scenario.design["level"]]))
        for scenario, arm in record.arms()
    }
    assessment, design = (
        assess(store, record, collectors),
        Design({name: own["level"] for name, own in settings.items()}),
    )
    for health in assessment.health:
        scenario, arm = health.results.scenario, health.results.arm
        collector, own = collectors[scenario, arm.name], settings[scenario]
        tested = {row.quantity for row in assessment.tested_in(health) if row.kind != "rank" and row.n > 1} - {
            JOINT_LOG_LIK
        }
        found = [
            _resolution(
                scenario,
                arm.name,
                cell,
                collector.of(cell),
                gap_of(own["gaps"], cell),
                arm.draws if arm.kind_of(cell) == "draws" else math.inf,
            )
            for cell in health.results.cells
            if cell in tested
        ]
        design.resolutions += found
        count = float(np.nansum([resolution.resolved for resolution in found])) if own["gaps"] and found else NAN
        design.variants.append(Variant(scenario, count, NAN, NAN, arm.name))
        if own["decision"] and own["decision"][0].keys() <= tested:
            design.decisions.append(_decision(scenario, arm.name, collector, *own["decision"]))
    return design, assessment


@np.errstate(all="ignore")
def _resolution(scenario: str, arm: str, cell: str, found: Intervals, gap: float, draws: float) -> Resolution:
    widths, variance, n = (found.upper - found.lower)[0], np.mean(found.sd**2), len(found.sim)
    prior_sd = found.truth.std(ddof=1) if np.ptp(found.truth) > 0 else np.float64(NAN)
    low, median, high = np.quantile(widths, [0.1, 0.5, 0.9]).tolist()
    narrow = (widths < gap).sum()
    resolved, lower, upper = (NAN,) * 3 if math.isnan(gap) else (narrow / n, *jeffreys_interval(narrow, n))
    # How far the means move is a far less noisy sign of learning than the spread of the truths.
    learnt = found.mean.var(ddof=1) - variance / draws
    return Resolution(
        scenario,
        arm,
        cell,
        *map(float, (prior_sd, np.sqrt(variance), median, 1 - variance / prior_sd**2, resolved)),
        *map(float, (np.mean(np.log(prior_sd / found.sd)), gap, low, high, lower, upper)),
        restates_prior=bool(prior_sd > 0 and learnt < LEAST_CONTRACTION * (learnt + variance)),
        worlds={
            "sim": found.sim,
            "width": widths,
            "contraction": 1 - (found.sd / prior_sd) ** 2,
            "z": np.where(found.sd > 0, (found.truth - found.mean) / found.sd, NAN),
        },
    )


def _decision(
    scenario: str, arm: str, collector: IntervalCollector, contrast: dict[str, float], threshold: float
) -> Decision:
    found = {name: collector.of(name) for name in contrast}
    sims = functools.reduce(np.intersect1d, [intervals.sim for intervals in found.values()])

    def value_of(field: str) -> Any:
        """Of choosing by this field, over choosing blind."""
        gains = sum(
            weight * getattr(found[name], field)[np.isin(found[name].sim, sims)] for name, weight in contrast.items()
        )
        return float(np.maximum(gains - threshold, 0).mean() - max(np.mean(gains) - threshold, 0))

    return Decision(scenario, value_of("mean"), value_of("truth"), arm=arm)
