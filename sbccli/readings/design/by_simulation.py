"""`sbc design` without `linear`: the widths of the posteriors that the loop has fitted."""

import functools
import math
from dataclasses import replace

import numpy as np

from sbccli.checks.trial_datasets import TrialDatasets
from sbccli.errors import listing, require_known
from sbccli.experiment.selection import JOINT_LOG_LIK, require_matches
from sbccli.expressions.expression import Expression
from sbccli.plan.planner import Plan
from sbccli.prior.datasets import PriorSource
from sbccli.readings.calibration.assessment import Assessment, assess
from sbccli.readings.design.rows import MIN_CONTRACTION, NAN, Decision, Design, DesignSummary, Resolution, gap_of
from sbccli.readings.ensemble.prior_draws import PriorDrawSource, draw_from_prior
from sbccli.scoring.intervals import IntervalCollector, Intervals
from sbccli.stats.coverage import jeffreys_interval
from sbccli.store.database import Store
from sbccli.store.record import RunRecord
from sbccli.values import Array, variable_of
from sbccli.workers.base import Executor

PRIOR_DRAWS, PRIOR_NUMBERS = 10_000, 10_000_000
# With heavier tails the variance of that many draws is off by over 2%, and so is each contraction.
HIGHEST_KURTOSIS = 5


def check_design(plan: Plan) -> None:
    cells = list(dict.fromkeys(cell for _, arm in plan.record.arms() for cell in arm.quantities))
    for scenario in plan.experiment.scenarios:
        spec = scenario.design
        require_matches(spec.gaps, cells, spec.places["gap"])
        if spec.experiment:
            raise spec.places["experiment"].error(
                "this needs `linear`", "add the measurement to the model, as a variant of a `grid`"
            )
        if spec.decision:
            for name in spec.decision[0]:
                require_known(name, cells, "scored element", spec.places["decision"])


def design_by_simulation(store: Store, record: RunRecord) -> tuple[Design, Assessment]:
    settings = {scenario.name: scenario.design for scenario in record.scenarios}
    collectors = {
        (scenario.name, arm.name): IntervalCollector(np.array([scenario.design["level"]]))
        for scenario, arm in record.arms()
    }
    assessment = assess(store, record, collectors)
    design = Design({name: own["level"] for name, own in settings.items()})
    for health in assessment.health:
        scenario, arm = health.results.scenario, health.results.arm
        collector, own = collectors[scenario, arm.name], settings[scenario]
        measured = {
            cell
            for cell in filter(health.results.is_estimated, health.results.cells)
            if cell != JOINT_LOG_LIK
            and arm.kind_of(cell) != "rank"
            and len(health.results.series(cell).defined.sim) > 1
        }
        found = [
            _resolution(
                scenario,
                arm.name,
                cell,
                collector.of(cell),
                gap_of(own["gaps"], cell),
                arm.draws if arm.kind_of(cell) == "draws" else math.inf,
                own.get("prior_sds", {}).get(cell),
            )
            for cell in health.results.cells
            if cell in measured
        ]
        design.resolutions += found
        count = float(np.nansum([resolution.resolved for resolution in found])) if own["gaps"] and found else NAN
        design.variants.append(DesignSummary(scenario, count, NAN, NAN, arm.name))
        if own["decision"] and (lacking := own["decision"][0].keys() - measured):
            design.notes.append(f"The decision is left out: {listing(sorted(lacking))} is constant or has no mean.")
        elif own["decision"]:
            design.decisions.append(_decision(scenario, arm.name, collector, *own["decision"]))
    return design, assessment


@np.errstate(all="ignore")
def _resolution(
    scenario: str, arm: str, cell: str, found: Intervals, gap: float, draws: float, known_sd: float | None
) -> Resolution:
    widths, variance, n = (found.upper - found.lower)[0], np.mean(found.sd**2), len(found.sim)
    # By the law of total variance, which is far less noisy than the spread of a few truths.
    total = variance + max(0, found.mean.var(ddof=1) - variance / draws)
    prior_sd = np.float64(known_sd or np.sqrt(total) if np.ptp(found.truth) > 0 else NAN)
    low, median, high = np.quantile(widths, [0.1, 0.5, 0.9]).tolist()
    gain = np.mean(np.log(prior_sd / found.sd)) if found.sd.all() else NAN
    narrow = (widths < gap).sum()
    resolved, lower, upper = (NAN,) * 3 if math.isnan(gap) else (narrow / n, *jeffreys_interval(narrow, n))
    return Resolution(
        scenario,
        arm,
        cell,
        *map(float, (prior_sd, np.sqrt(variance), median, 1 - variance / prior_sd**2, resolved)),
        *map(float, (gain, gap, low, high, lower, upper)),
        restates_prior=bool(1 - variance / prior_sd**2 < MIN_CONTRACTION),
        by_simulation={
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

    def margins(field: str) -> Array:
        gains = sum(
            weight * getattr(found[name], field)[np.isin(found[name].sim, sims)] for name, weight in contrast.items()
        )
        return np.asarray(gains) - threshold

    def value_of(field: str) -> tuple[float, float]:
        """Of choosing by this field, over choosing blind. The truth scores it, so that noise earns nothing."""
        true = margins("truth")
        gains = true * ((margins(field) > 0).astype(int) - int(true.mean() > 0))
        return float(gains.mean()), float(gains.std() / math.sqrt(len(gains)))

    (evoi, evoi_se), (evpi, evpi_se) = value_of("mean"), value_of("truth")
    return Decision(scenario, evoi, evpi, arm=arm, evoi_se=evoi_se, evpi_se=evpi_se)


@np.errstate(all="ignore")
def _sure_sd(draws: Array) -> float | None:
    sd = float(draws.std(ddof=1))
    return sd if np.mean(((draws - draws.mean()) / sd) ** 4) < HIGHEST_KURTOSIS else None


def with_prior_sds(plan: Plan, executor: Executor) -> RunRecord:
    """Truths cost nothing to draw, so the prior's sd need not come from the few simulations that are fitted."""
    experiment, sds = plan.experiment, {}
    for scenario, record in zip(experiment.scenarios, plan.record.scenarios, strict=True):
        job = next(job for job in plan.jobs if job.source.scenario == scenario.name)
        if isinstance(job.source, PriorSource) and not (
            scenario.simulator.stan or scenario.simulator.files or experiment.accept
        ):
            datasets = replace(job.source, draws_data=False)
            known = {*scenario.data.values} - {*job.simulated} | {*TrialDatasets(datasets).first(1)[0].values}
            derived: dict[str, Expression] = {}
            for name, expression in experiment.derived.items():
                derived |= {name: expression} if set(expression.names) <= known | derived.keys() else {}
            shown = tuple(dict.fromkeys(variable_of(cell) for arm in record.arms for cell in arm.quantities))
            shown = tuple(name for name in shown if name in known)
            modules = job.datasets_code.fingerprinted + job.datasets_code.neighbours
            source = PriorDrawSource(datasets, shown, derived, experiment.selection, 100, modules)
            count = min(PRIOR_DRAWS, PRIOR_NUMBERS // max(1, *(len(arm.quantities) for arm in record.arms)))
            if count > experiment.n_sims:
                (draws,) = draw_from_prior((source,), count, executor)
                sds[scenario.name] = {cell: _sure_sd(np.concatenate(parts)) for cell, parts in draws.cells.items()}
    scenarios = [
        replace(one, design=one.design | {"prior_sds": sds.get(one.name, {})}) for one in plan.record.scenarios
    ]
    return replace(plan.record, scenarios=scenarios)
