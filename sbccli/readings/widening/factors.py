"""`sbc widen`: from a finished run to a factor for each arm and quantity, and what it does to coverage."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.readings.calibration.assessment import Assessment, assess
from sbccli.readings.calibration.rank_tests import Row
from sbccli.readings.widening.checks import WidenOptions, check_run, chosen_arms
from sbccli.scoring.health import FitHealth
from sbccli.scoring.intervals import IntervalCollector, Intervals
from sbccli.scoring.results import collect
from sbccli.stats import widening
from sbccli.stats.widening import LEVELS, Covering, Scale
from sbccli.store.database import Store
from sbccli.store.record import OPTIMISED, ArmRecord, RunRecord
from sbccli.values import Array, variable_of

NAN = math.nan
MIN_SIMULATIONS = 10


@dataclass
class Factor:
    """A row of widen.csv: its columns in order, then keyword-only fields that are not written."""

    scenario: str
    arm: str
    quantity: str
    n: int
    k_z: float = NAN
    k_z_lower: float = NAN
    k_z_upper: float = NAN
    k_grid: float = NAN
    z_mean: float = NAN
    k_width: float = NAN
    k_location: float = NAN
    scale: Scale = field(default_factory=Scale)
    note: str = ""
    """Why it has no factor, or is not applied."""
    obstacle: str = field(default="", kw_only=True)
    """Why its draws cannot be moved."""
    hits: Array | None = field(default=None, kw_only=True)
    """For each level: before, after, and after on held-out simulations."""

    def k(self, rule: str) -> float:
        return self.k_z if rule == "z" else self.k_grid

    def is_biased(self, standard_errors: float) -> bool:
        return abs(self.z_mean) > standard_errors * self.k_z / math.sqrt(self.n)

    @property
    def is_mostly_location(self) -> bool:
        return self.k_location > self.k_width


@dataclass(frozen=True)
class Factors:
    assessment: Assessment
    options: WidenOptions
    factors: list[Factor]
    warnings: list[str]


def find_factors(store: Store, record: RunRecord, options: WidenOptions) -> Factors:
    record = record.against(options.baseline)
    check_run(store, record)
    collectors = {
        (scenario.name, arm.name): IntervalCollector(LEVELS, partial(_declared, arm)) for scenario, arm in record.arms()
    }
    assessment = assess(store, record, collectors)
    chosen, warnings = chosen_arms(assessment, options)
    if record.is_optimised:
        warnings.insert(0, f"Warning: {OPTIMISED}.")
    for scenario, arm in record.arms():
        seen = collectors[scenario.name, arm.name]
        if arm.supports is None and (scales := _observed_scales(seen)):
            collectors[scenario.name, arm.name] = IntervalCollector(LEVELS, defaultdict(Scale, scales).__getitem__)
            collect(store, record, scenario, arm, collectors[scenario.name, arm.name])
    factors = [factor for health in chosen for factor in _factors(assessment, health, collectors, options.rule)]
    return Factors(assessment, options, factors, warnings)


def _factors(
    assessment: Assessment, health: FitHealth, collectors: dict[tuple[str, str], IntervalCollector], rule: str
) -> list[Factor]:
    scenario, arm = health.results.scenario, health.results.arm
    baseline = assessment.health_of(scenario, assessment.record.baseline)
    is_paired = baseline and baseline is not health and baseline.results.arm.datasets == arm.datasets
    reference = collectors[scenario, baseline.results.arm.name] if baseline and is_paired else None
    rows = {row.quantity: row for row in assessment.tested_in(health) if row.subset == "all"}
    return [
        _factor(rows[cell], collectors[scenario, arm.name], reference, rule)
        for cell in health.results.cells
        if cell in rows and cell != JOINT_LOG_LIK
    ]


def _declared(arm: ArmRecord, cell: str) -> Scale:
    support = (arm.supports or {}).get(variable_of(cell))
    return Scale(*support) if isinstance(support, list) else Scale()


def _observed_scales(seen: IntervalCollector) -> dict[str, Scale]:
    """For an arm without a model. What was positive, or a share, in every truth and draw of the run is kept so."""
    ranges = {cell: seen.of(cell) for cell in seen.places if cell != JOINT_LOG_LIK}
    return {
        cell: Scale(0, 1 if found.highest.max() < 1 else math.inf)
        for cell, found in ranges.items()
        if found.lowest.min(initial=math.inf) > 0 and (found.truth % 1).any()
    }


def _factor(row: Row, collector: IntervalCollector, reference: IntervalCollector | None, rule: str) -> Factor:
    cell, found = row.quantity, collector.of(row.quantity)
    factor = Factor(row.scenario, row.arm, cell, len(found.sim), scale=collector.scale_of(cell))
    if refusal := _refusal(row, found):
        factor.note = factor.obstacle = refusal
        return factor
    support = (row.results.arm.supports or {}).get(variable_of(cell))
    is_discrete = row.kind == "discrete" or bool((found.truth % 1 == 0).all())
    factor.obstacle = "it is discrete" if is_discrete else support if isinstance(support, str) else ""
    notes = [f"not applied: {factor.obstacle}"] if factor.obstacle else []

    with np.errstate(all="ignore"):
        error = found.truth - found.mean
        z, covering = error / found.sd, Covering.of(error, found.lower - found.mean, found.upper - found.mean)
    is_usable = np.isfinite(z)
    factor.k_grid = widening.grid_rule(covering)
    if not widening.GRID[5] < factor.k_grid < widening.GRID[-6]:
        notes.append("the grid rule's factor is at the edge of its grid")
    if flat := int((found.sd == 0).sum()):
        notes.append(f"the z rule does not apply: {flat:,} posteriors have no spread")
    elif is_usable.sum() < MIN_SIMULATIONS:
        notes.append("the z rule does not apply: the draws are infinite or on a bound")
    else:
        if not is_usable.all():
            notes.append(f"{(~is_usable).sum():,} simulations on a bound or infinite are left out of z")
        factor.k_z, factor.z_mean = widening.z_rule(z[is_usable]), float(z[is_usable].mean())
        factor.k_z_lower, factor.k_z_upper = widening.z_rule_interval(z[is_usable])
        if reference and cell in reference.places and reference.scale_of(cell) == factor.scale:
            _decompose(factor, found, is_usable, reference.of(cell))
        elif reference and cell in reference.places:
            notes.append("the factor is not split into width and location, since the baseline has it on another scale")

    def from_others(chosen: Array) -> float:
        return widening.z_rule(z[chosen & is_usable]) if rule == "z" else widening.grid_rule(covering.among(chosen))

    if not math.isnan(factor.k(rule)):
        factor.hits = np.array(
            [covering.hits(1), covering.hits(factor.k(rule)), widening.held_out_hits(covering, from_others)]
        )
    factor.note = "; ".join(notes)
    return factor


def _refusal(row: Row, found: Intervals) -> str:
    if row.kind == "rank":
        return "a bare rank has no width"
    if len(found.sim) < MIN_SIMULATIONS:
        return f"fewer than {MIN_SIMULATIONS} simulations ranked it"
    if found.truth.min() == found.truth.max():
        return "its truth is fixed, and even an exact posterior's z-scores are then not standard"
    return ""


def _decompose(factor: Factor, ours: Intervals, is_usable: Array, theirs: Intervals) -> None:
    _, here, there = np.intersect1d(ours.sim, theirs.sim, assume_unique=True, return_indices=True)
    both = is_usable[here] & np.isfinite(theirs.mean[there] + theirs.sd[there])
    if both.sum() >= MIN_SIMULATIONS:
        here, there = here[both], there[both]
        factor.k_width, factor.k_location = widening.decomposition(
            ours.mean[here], ours.sd[here], theirs.mean[there], theirs.sd[there]
        )
