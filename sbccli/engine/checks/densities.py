"""Comparing the model's log density with the simulator's. They may differ by a constant, and by nothing else.

A difference fails the run, so it must be proved. Far in the tails Stan and SciPy approximate differently, and so only
two kinds count: one near a dataset's own truth, and one between two truths that is the same for other data.
A truth may itself lie in such a tail, so a small difference must not rest on any one of them.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from sbccli.engine.checks.model import Bench, SlowProbeError
from sbccli.engine.checks.probes import Probes
from sbccli.engine.datasets import Dataset
from sbccli.engine.seeds import stream
from sbccli.errors import InputError, listing
from sbccli.simulators.base import Density, FitView, NoDensityError
from sbccli.stan.program import Interface, StanError
from sbccli.values import Values, is_plain

RELATIVE_TOLERANCE = 1e-8
# An error of this size in a log density moves a posterior's probabilities by a quarter of it at most.
NEGLIGIBLE = 1e-3
# A solver takes other steps when gradients are taken along, as they are for Stan's density.
NEGLIGIBLE_WITH_SOLVER = 0.02
LARGE = 1.0
NEAR_IN_LOG_DENSITY, MOST_HALVINGS = 20.0, 30
# A real difference shrinks with the step, and the rounding error of an ill-conditioned matrix does not.
TINY_STEPS, TIMES_THE_NOISE = (1e-9, 1e-8, 1e-7), 30
MOST_PARAMETERS_TRIED = 40
TRUTHS_COMPARED = 4
MOST_DATASETS_TRIED, LEAST_CONTRAST = 40, 1e-3

DensityFor = Callable[[Dataset], Density]
"""The simulator's density of what the model reads of this dataset. Raises NoDensityError."""


@dataclass(frozen=True)
class Comparison:
    result: str
    """`agrees`, `close`, `differs` or `skipped`."""
    note: str
    prior_differs_in: list[str] = field(default_factory=list)
    likelihoods_agree: bool = False


def negligible(interface: Interface) -> float:
    return NEGLIGIBLE_WITH_SOLVER if interface.has_solver else NEGLIGIBLE


def only_close(model: str, *, differs_once: bool = False) -> Comparison:
    if differs_once:
        return Comparison("close", f"the simulator and {model} differ at one truth only, which may be numerical error")
    return Comparison("close", f"the simulator and {model} have the same density, but for rounding or in some tail")


@dataclass(frozen=True)
class _Gap:
    """The model's log density minus the simulator's."""

    value: float
    tolerance: float

    def minus(self, other: "_Gap") -> "_Gap":
        return _Gap(self.value - other.value, self.tolerance + other.tolerance)

    @property
    def is_not_zero(self) -> bool:
        """A point that either side holds impossible is no evidence."""
        return self.exceeds(0)

    def exceeds(self, least: float) -> bool:
        return math.isfinite(self.value) and abs(self.value) > max(least, self.tolerance)


@dataclass(frozen=True)
class _Case:
    """Both densities on one dataset, as functions of the parameters."""

    bench: Bench
    dataset: Dataset
    density: Density
    received: frozenset[str]

    def ours(self, point: Values) -> float:
        received = {name: self.dataset.values[name] for name in self.received}
        return float(self.density(received, {name: value[None] for name, value in point.items()})[0])

    def theirs(self, point: Values) -> float:
        with self.bench.session(self.dataset) as session:
            return session.log_density(point)

    def gap(self, point: Values) -> _Gap:
        try:
            ours, theirs = self.ours(point), self.theirs(point)
        except SlowProbeError:
            raise
        except StanError:
            return _Gap(math.nan, 0.0)
        size = max((abs(term) for term in (ours, theirs) if math.isfinite(term)), default=0.0)
        return _Gap(theirs - ours, RELATIVE_TOLERANCE * max(100.0, size))


@dataclass(frozen=True)
class _Path:
    """The way from the truth of some datasets to another truth."""

    bench: Bench
    start: Values
    end: Values

    def at(self, share: float) -> Values:
        point = {name: value + share * (self.end[name] - value) for name, value in self.start.items()}
        for name, value in point.items():
            declared = self.bench.program.declarations.get(name)
            # These are the only types whose values do not form a convex set.
            if declared and declared.type in ("cholesky_factor_corr", "unit_vector"):
                point[name] = value / np.linalg.norm(value, axis=-1, keepdims=True)
        return {name: np.asarray(value) for name, value in point.items()}

    def near(self, cases: Sequence[_Case]) -> float:
        """The share of the way that the data still find plausible."""
        floors = [case.ours(self.start) - NEAR_IN_LOG_DENSITY for case in cases]
        for share in 0.5 ** np.arange(MOST_HALVINGS):
            if all(case.ours(self.at(share)) >= floor for case, floor in zip(cases, floors, strict=True)):
                break
        return float(share)

    def proves(self, gap: Callable[[Values], _Gap], share: float, change: _Gap) -> bool:
        """Whether this change of the gap, over this share of the way, is too large to be numerical error."""
        if not change.exceeds(max(negligible(self.bench.program.interface), 10 * change.tolerance)):
            return False
        for end, direction in ((0.0, 1), (share, -1)):
            at_end = gap(self.at(end))
            noises = [gap(self.at(end + direction * step)).minus(at_end).value for step in TINY_STEPS]
            if not all(abs(change.value) > TIMES_THE_NOISE * abs(noise) for noise in noises):
                return False
        return True


def _points(datasets: Sequence[Dataset], view: FitView, flat: Sequence[str]) -> list[Values]:
    """A truth that is held fixed has to be moved by hand."""
    return [
        {name: dataset.values[name] + (0.37 * step if name in flat else 0) for name in view.reported}
        for step, dataset in enumerate(datasets)
    ]


def _same_shapes(dataset: Dataset, point: Values) -> bool:
    return all(np.shape(dataset.values[name]) == np.shape(value) for name, value in point.items())


def _paths(bench: Bench, dataset: Dataset, points: Sequence[Values]) -> Iterator[_Path]:
    for point in points:
        own = {name: dataset.values[name] for name in point}
        if _same_shapes(dataset, point) and any((own[name] != point[name]).any() for name in point):
            yield _Path(bench, own, point)


def compare_likelihoods(
    bench: Bench, probes: Probes, density_for: DensityFor, view: FitView, flat: Sequence[str], why_no_prior: str
) -> Comparison:
    """Between two datasets from one truth, the priors cancel."""
    simulator, datasets = probes.source.simulator, probes.first(TRUTHS_COMPARED)
    if not all(is_plain(datasets[0].values[name]) for name in view.reported):
        return Comparison("skipped", why_no_prior)
    points, rng, changes = _points(datasets, view, flat), stream(probes.source.seed, "check"), []

    def draw(params: Values) -> _Case:
        dataset = Dataset(params | simulator.likelihood(rng, params))
        return _Case(bench, dataset, density_for(dataset), view.received)

    with suppress(NoDensityError, InputError, StanError, ValueError):
        for point in points[1:]:
            params = simulator.prior(rng)
            first = draw(params)
            for path in _paths(bench, first.dataset, [point]):
                changes.append(_change_between(first, (draw(params) for _ in range(MOST_DATASETS_TRIED)), path))
                proofs = [abs(change.value) for change, is_proof in changes if is_proof]
                if len(proofs) > 1 or max(proofs, default=0) > LARGE:
                    return Comparison("differs", f"the simulator and {bench.program.name} have different likelihoods")
    if any(change.is_not_zero for change, _ in changes):
        return only_close(bench.program.name, differs_once=any(is_proof for _, is_proof in changes))
    if any(math.isfinite(change.value) for change, _ in changes):
        return Comparison("skipped", f"{why_no_prior}; the likelihoods agree", likelihoods_agree=True)
    return Comparison("skipped", why_no_prior)


def _change_between(first: _Case, others: Iterator[_Case], path: _Path) -> tuple[_Gap, bool]:
    """How the difference of two datasets' gaps changes along the path, and whether that proves a mismatch."""
    # Small discrete datasets often say the same, and any two models agree on those.
    for second in others:
        near = path.near([first, second])
        ratios = [first.ours(point) - second.ours(point) for point in (path.start, path.at(near))]
        if abs(ratios[0] - ratios[1]) > LEAST_CONTRAST:
            break
    else:
        return _Gap(math.nan, 0.0), False

    def gap(point: Values) -> _Gap:
        return first.gap(point).minus(second.gap(point))

    change = gap(path.at(near)).minus(gap(path.start))
    return change, path.proves(gap, near, change)


def compare_densities(
    bench: Bench, probes: Probes, density_for: DensityFor, view: FitView, flat: Sequence[str]
) -> Comparison:
    datasets = _of_one_size(probes, view)
    try:
        cases = [_Case(bench, dataset, density_for(dataset), view.received) for dataset in datasets]
        return _rejected_truth(cases, view) or _compare(cases, view, _points(datasets, view, flat))
    except (SlowProbeError, NoDensityError) as error:
        return Comparison("skipped", str(error))


def _of_one_size(probes: Probes, view: FitView) -> list[Dataset]:
    """Sizes may be random, and only truths of one size can be moved into each other."""
    by_shapes: dict[tuple[tuple[int, ...], ...], list[Dataset]] = {}
    for dataset in itertools.islice(probes, MOST_DATASETS_TRIED):
        alike = by_shapes.setdefault(tuple(np.shape(dataset.values[name]) for name in sorted(view.reported)), [])
        alike.append(dataset)
        if len(alike) == TRUTHS_COMPARED:
            break
    return max(by_shapes.values(), key=len)


def _rejected_truth(cases: Sequence[_Case], view: FitView) -> Comparison | None:
    for case in cases:
        program, truth = case.bench.program, {name: case.dataset.values[name] for name in view.reported}
        try:
            if not math.isfinite(case.ours(truth)) or case.theirs(truth) != -math.inf:
                continue
            reason = "its log density is minus infinity"
        except SlowProbeError:
            raise
        except StanError as error:
            reason = str(error)
        # Stan's functions that undo a constraint are called `lb_free`, `simplex_free` and so on.
        if "_free" in reason:
            reason += "; give the simulator the bounds declared there, as `half_normal` does"
        elif program.interface.has_solver or not _has_support(case):
            # A solver may give up, and a model may refuse a dataset. The fits will show either.
            continue
        return Comparison("differs", f"{program.name} rejects a truth that the simulator drew: {reason}")
    return None


def _has_support(case: _Case) -> bool:
    try:
        with case.bench.session(case.dataset) as session:
            session.generate()
    except StanError:
        return False
    return True


def _compare(cases: Sequence[_Case], view: FitView, points: Sequence[Values]) -> Comparison:
    bench, changes = cases[0].bench, []
    proofs: list[set[int]] = []
    for first, second in itertools.combinations(range(len(cases)), 2):
        # Each dataset serves, since its data may take other branches of the model.
        own, other = (second, first) if second - first == len(cases) - 1 else (first, second)
        case = cases[own]
        for path in _paths(bench, case.dataset, [points[other]]):
            others = [each for each in cases if each is not case]
            at_start, share = case.gap(path.start), path.near([case])
            near, far = (case.gap(point).minus(at_start) for point in (path.at(share), path.end))
            changes += [near, far]
            is_near = path.proves(case.gap, share, near)
            if is_near or (_lies_in_prior(far, others, path) and path.proves(case.gap, 1, far)):
                proofs.append({own, other})
                if (is_near and near.exceeds(LARGE)) or not set.intersection(*proofs):
                    return _with_culprits(case, others, view, [path, *_paths(bench, case.dataset, points)])
    if not changes:
        return Comparison("skipped", "the parameters change size between simulations")
    if not any(math.isfinite(change.value) for change in changes):
        return Comparison("skipped", "the densities were not finite at the truths tried")
    if any(change.is_not_zero for change in changes):
        return only_close(bench.program.name, differs_once=bool(proofs))
    note = f"the simulator and {bench.program.name} have the same density at {len(cases)} truths"
    return Comparison("agrees", note, likelihoods_agree=True)


def _lies_in_prior(change: _Gap, others: Sequence[_Case], path: _Path) -> bool:
    """A mismatch that is the same for other data lies in the prior."""
    if not change.is_not_zero:
        return False
    elsewhere = [change.minus(other.gap(path.end).minus(other.gap(path.start))) for other in others]
    finite = [difference for difference in elsewhere if math.isfinite(difference.value)]
    return bool(finite) and not any(difference.is_not_zero for difference in finite)


def _with_culprits(case: _Case, others: Sequence[_Case], view: FitView, paths: Sequence[_Path]) -> Comparison:
    """Move one parameter at a time."""
    start, at_start = paths[0].start, case.gap(paths[0].start)
    in_prior: list[str] = []
    in_likelihood: list[str] = []
    for name in sorted(view.parameters)[:MOST_PARAMETERS_TRIED]:
        for whole in paths:
            path = replace(whole, end=start | {name: whole.end[name]})
            if (change := case.gap(path.end).minus(at_start)).is_not_zero:
                (in_prior if _lies_in_prior(change, others, path) else in_likelihood).append(name)
                break
    note = f"the simulator and {case.bench.program.name} have different densities"
    if in_likelihood:
        # A wrong likelihood also has terms without the data, so it takes the blame for those.
        names = listing(in_likelihood + in_prior)
        return Comparison("differs", f"{note}: the likelihood differs in how it depends on {names}")
    if in_prior:
        note += f": suspect the prior of {listing(in_prior)}, since the difference is the same for other data"
    return Comparison("differs", note, in_prior)
