"""Comparing the model's log density with the simulator's. They may differ by a constant, and by nothing else."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from sbccli.engine.checks.model import Bench, SlowProbeError
from sbccli.engine.checks.probes import Probes
from sbccli.engine.datasets import Dataset
from sbccli.engine.seeds import stream
from sbccli.errors import InputError, listing
from sbccli.simulators.base import Density, FitView, NoDensityError
from sbccli.stan.program import StanError
from sbccli.values import Values, is_plain

RELATIVE_TOLERANCE = 1e-8
MOST_PARAMETERS_TRIED = 40
TRUTHS_COMPARED = 4
MOST_DATASETS_TRIED, LEAST_CONTRAST = 20, 1e-3


@dataclass(frozen=True)
class Comparison:
    result: str
    """`agrees`, `differs` or `skipped`."""
    note: str
    prior_differs_in: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Gap:
    """The model's log density minus the simulator's."""

    value: float
    tolerance: float

    def minus(self, other: "_Gap") -> "_Gap":
        return _Gap(self.value - other.value, self.tolerance + other.tolerance)

    @property
    def is_not_zero(self) -> bool:
        """NaN, from a point that both sides hold impossible, is no evidence."""
        return abs(self.value) > self.tolerance


def _ours(density: Density, view: FitView, dataset: Dataset, point: Values) -> float:
    received = {name: dataset.values[name] for name in view.received}
    return float(density(received, {name: value[None] for name, value in point.items()})[0])


def _gap(bench: Bench, density: Density, view: FitView, dataset: Dataset, point: Values) -> _Gap:
    ours = _ours(density, view, dataset, point)
    try:
        with bench.session(dataset) as session:
            theirs = session.log_density(point)
    except StanError:
        if ours > -math.inf:
            raise
        theirs = -math.inf
    size = max((abs(term) for term in (ours, theirs) if math.isfinite(term)), default=0.0)
    return _Gap(theirs - ours, RELATIVE_TOLERANCE * max(100.0, size))


def _points(datasets: Sequence[Dataset], view: FitView, flat: Sequence[str]) -> list[Values]:
    """A truth that is held fixed has to be moved by hand."""
    return [
        {name: dataset.values[name] + (0.37 * step if name in flat else 0) for name in view.reported}
        for step, dataset in enumerate(datasets)
    ]


def compare_likelihoods(
    bench: Bench, probes: Probes, view: FitView, flat: Sequence[str], why_no_prior: str
) -> Comparison:
    """Between two datasets from one truth, the priors cancel."""
    simulator, datasets = probes.source.simulator, probes.first(TRUTHS_COMPARED)
    if not all(is_plain(datasets[0].values[name]) for name in view.reported):
        return Comparison("skipped", why_no_prior)
    points = _points(datasets, view, flat)
    try:
        density, rng = simulator.log_likelihood(view), stream(probes.source.seed, "check")
        params = simulator.prior(rng)
        first, second = (Dataset(params | simulator.likelihood(rng, params)) for _ in range(2))
        # Small discrete datasets often say the same, and any two models agree on those.
        for _ in range(MOST_DATASETS_TRIED):
            ratios = [_ours(density, view, first, point) - _ours(density, view, second, point) for point in points]
            if any(abs(ratio - ratios[0]) > LEAST_CONTRAST for ratio in ratios):
                break
            second = Dataset(params | simulator.likelihood(rng, params))
        else:
            return Comparison("skipped", why_no_prior)
        gaps = [
            _gap(bench, density, view, first, point).minus(_gap(bench, density, view, second, point))
            for point in points
        ]
    except (NoDensityError, InputError, StanError, ValueError):
        return Comparison("skipped", why_no_prior)
    changes = [gap.minus(gaps[0]) for gap in gaps[1:]]
    if any(change.is_not_zero and math.isfinite(change.value) for change in changes):
        return Comparison("differs", f"the simulator and {bench.program.name} have different likelihoods")
    is_compared = any(math.isfinite(change.value) for change in changes)
    return Comparison("skipped", why_no_prior + "; the likelihoods agree" * is_compared)


def compare_densities(
    bench: Bench, density: Density, view: FitView, datasets: Sequence[Dataset], flat: Sequence[str]
) -> Comparison:
    gap = partial(_gap, bench, density, view)
    base = datasets[0]
    alike = [
        other
        for other in datasets
        if all(np.shape(other.values[name]) == np.shape(base.values[name]) for name in view.reported)
    ]
    if len(alike) < 2:
        return Comparison("skipped", "the parameters change size between simulations")
    start, *others = _points(alike, view, flat)
    try:
        at_start = gap(base, start)
        changes = [gap(base, point).minus(at_start) for point in others]
    except SlowProbeError as error:
        return Comparison("skipped", str(error))
    except StanError as error:
        hint = "; give the simulator the bounds declared there, as `half_normal` does" if "_free" in str(error) else ""
        return Comparison("differs", f"{bench.program.name} rejects a truth that the simulator drew: {error}{hint}")
    if all(math.isnan(change.value) for change in changes):
        return Comparison("skipped", "the truths tried were impossible for the same data")
    if not any(change.is_not_zero for change in changes):
        return Comparison(
            "agrees", f"the simulator and {bench.program.name} have the same density at {len(alike)} truths"
        )

    # Move one parameter at a time. A mismatch that is the same for other data lies in the prior.
    culprits: dict[str, list[str]] = {"prior": [], "likelihood": []}
    for name in sorted(view.parameters)[:MOST_PARAMETERS_TRIED]:
        for point in others:
            moved = start | {name: point[name]}
            try:
                change = gap(base, moved).minus(at_start)
                if change.is_not_zero:
                    elsewhere = gap(alike[1], moved).minus(gap(alike[1], start))
                    is_prior = math.isfinite(change.value) and not change.minus(elsewhere).is_not_zero
                    culprits["prior" if is_prior else "likelihood"].append(name)
                    break
            except StanError:
                continue
    note = f"the simulator and {bench.program.name} have different densities"
    if culprits["likelihood"]:
        # A wrong likelihood also has terms without the data, so it takes the blame for those.
        names = culprits["likelihood"] + culprits["prior"]
        return Comparison("differs", f"{note}: the likelihood differs in how it depends on {listing(names)}")
    if culprits["prior"]:
        note += f": suspect the prior of {listing(culprits['prior'])}, since the difference is the same for other data"
    return Comparison("differs", note, culprits["prior"])
