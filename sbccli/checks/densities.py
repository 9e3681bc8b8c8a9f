"""Comparing the model's log density with the simulator's. They may differ by a constant, and by nothing else.

A difference fails the run, so it must be proved. Far in the tails Stan and SciPy approximate differently, and so only
two kinds count: one near a dataset's own truth, and one between two truths that is the same for other data.
A truth may itself lie in such a tail, so a small difference must not rest on any one of them.
"""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from sbccli.checks.density_difference import Densities, DensityDifference, Segment
from sbccli.checks.model import ModelEvaluator, SlowEvaluationError
from sbccli.checks.trial_datasets import TrialDatasets
from sbccli.checks.unread_data import unread_masks
from sbccli.errors import InputError, listing
from sbccli.experiment.spec import Experiment
from sbccli.runner.datasets import Dataset
from sbccli.runner.seeds import stream
from sbccli.simulators.base import Density, FitView, NoDensityError
from sbccli.stan.failures import StanError
from sbccli.stan.support import breaks_declared_constraint
from sbccli.values import Values, is_plain

# A change in the log density of this size is proof on its own.
LARGE = 1.0
MAX_PARAMETERS_TRIED = 40
TRUTHS_COMPARED = 4
MAX_DATASETS_TRIED, MIN_CONTRAST = 40, 1e-3

DensityFor = Callable[[Dataset], Density]
"""The simulator's density of what the model reads of this dataset. Raises NoDensityError."""


@dataclass(frozen=True)
class Comparison:
    result: str
    """`agrees`, `close`, `differs` or `skipped`."""
    note: str
    prior_differs_in: list[str] = field(default_factory=list)
    likelihoods_agree: bool = False


MAY_DIFFER = Comparison("skipped", "the simulator may differ from the model")


def only_close(model: str, *, differs_once: bool = False) -> Comparison:
    if differs_once:
        return Comparison("close", f"the simulator and {model} differ at one truth only, which may be numerical error")
    return Comparison("close", f"the simulator and {model} have the same density, apart from rounding or a far tail")


def compare_with_simulator(
    experiment: Experiment,
    evaluator: ModelEvaluator,
    view: FitView,
    trials: TrialDatasets,
    unused_data: Collection[str],
) -> Comparison:
    # Only the parameters are moved, so all else must follow from them.
    moved = view.parameters & view.reported
    empty = view.reported & evaluator.program.interface.parameters.keys() - moved
    drawn = replace(view, reported=moved | empty, parameters=(view.parameters | empty) - set(experiment.flat_prior))
    simulator, interface = trials.source.simulator, evaluator.program.interface

    def density_for(kind: Callable[[FitView], Density], dataset: Dataset) -> Density:
        # If there is no density, this raises before the slow search for unread cells.
        kind(drawn)
        return kind(replace(drawn, unread=unread_masks(evaluator, dataset, unused_data)))

    try:
        simulator.log_joint(drawn)
        if interface.has_own_jacobian:
            raise NoDensityError(f"{evaluator.program.name} uses `jacobian +=`")
    except NoDensityError as error:
        if moved and view.parameters <= view.reported and not interface.has_solver:
            likelihood = partial(density_for, simulator.log_likelihood)
            return _compare_likelihoods(evaluator, trials, likelihood, drawn, experiment.flat_prior, str(error))
        return Comparison("skipped", str(error))
    if not moved:
        return Comparison("skipped", "the model has no parameters")
    joint = partial(density_for, simulator.log_joint)
    return _compare_joint(evaluator, trials, joint, replace(drawn, parameters=moved), experiment.flat_prior)


def _points(datasets: Sequence[Dataset], view: FitView, flat: Sequence[str]) -> list[Values]:
    """A truth that is held fixed has to be moved by hand."""
    return [
        {name: dataset.values[name] + (0.37 * step if name in flat else 0) for name in view.reported}
        for step, dataset in enumerate(datasets)
    ]


def _same_shapes(dataset: Dataset, point: Values) -> bool:
    return all(np.shape(dataset.values[name]) == np.shape(value) for name, value in point.items())


def _paths(evaluator: ModelEvaluator, dataset: Dataset, points: Sequence[Values]) -> Iterator[Segment]:
    for point in points:
        own = {name: dataset.values[name] for name in point}
        if _same_shapes(dataset, point) and any((own[name] != point[name]).any() for name in point):
            yield Segment(evaluator, own, point)


def _compare_likelihoods(
    evaluator: ModelEvaluator,
    trials: TrialDatasets,
    density_for: DensityFor,
    view: FitView,
    flat: Sequence[str],
    why_no_prior: str,
) -> Comparison:
    """Between two datasets from one truth, the priors cancel."""
    simulator, datasets = trials.source.simulator, trials.first(TRUTHS_COMPARED)
    if not all(is_plain(datasets[0].values[name]) for name in view.reported):
        return Comparison("skipped", why_no_prior)
    points, rng, changes = _points(datasets, view, flat), stream(trials.source.seed, "check"), []

    def draw(params: Values) -> Densities:
        dataset = Dataset(params | simulator.likelihood(rng, params))
        return Densities(evaluator, dataset, density_for(dataset), view.received)

    with suppress(NoDensityError, InputError, StanError, ValueError):
        for point in points[1:]:
            params = simulator.prior(rng)
            first = draw(params)
            for path in _paths(evaluator, first.dataset, [point]):
                changes.append(_change_between(first, (draw(params) for _ in range(MAX_DATASETS_TRIED)), path))
                proofs = [abs(change.value) for change, is_proof in changes if is_proof]
                if len(proofs) > 1 or max(proofs, default=0) > LARGE:
                    return Comparison(
                        "differs", f"the simulator and {evaluator.program.name} have different likelihoods"
                    )
    if any(change.is_not_zero for change, _ in changes):
        return only_close(evaluator.program.name, differs_once=any(is_proof for _, is_proof in changes))
    if any(math.isfinite(change.value) for change, _ in changes):
        return Comparison("skipped", f"{why_no_prior}; the likelihoods agree", likelihoods_agree=True)
    return Comparison("skipped", why_no_prior)


def _change_between(first: Densities, others: Iterator[Densities], path: Segment) -> tuple[DensityDifference, bool]:
    """How the difference of two datasets' gaps changes along the path, and whether that proves a mismatch."""
    # Small discrete datasets often say the same, and any two models agree on those.
    for second in others:
        near = path.near([first, second])
        ratios = [first.ours(point) - second.ours(point) for point in (path.start, path.at(near))]
        if abs(ratios[0] - ratios[1]) > MIN_CONTRAST:
            break
    else:
        return DensityDifference(math.nan, 0.0), False

    def gap(point: Values) -> DensityDifference:
        return first.gap(point).minus(second.gap(point))

    change = gap(path.at(near)).minus(gap(path.start))
    return change, path.proves(gap, near, change)


def _compare_joint(
    evaluator: ModelEvaluator, trials: TrialDatasets, density_for: DensityFor, view: FitView, flat: Sequence[str]
) -> Comparison:
    datasets = _of_one_size(trials, view)
    try:
        cases = [Densities(evaluator, dataset, density_for(dataset), view.received) for dataset in datasets]
        return _rejected_truth(cases, view) or _compare(cases, view, _points(datasets, view, flat))
    except (SlowEvaluationError, NoDensityError) as error:
        return Comparison("skipped", str(error))


def _of_one_size(trials: TrialDatasets, view: FitView) -> list[Dataset]:
    """Sizes may be random, and only truths of one size can be moved into each other."""
    by_shapes: dict[tuple[tuple[int, ...], ...], list[Dataset]] = {}
    for dataset in itertools.islice(trials, MAX_DATASETS_TRIED):
        alike = by_shapes.setdefault(tuple(np.shape(dataset.values[name]) for name in sorted(view.reported)), [])
        alike.append(dataset)
        if len(alike) == TRUTHS_COMPARED:
            break
    return max(by_shapes.values(), key=len)


def _rejected_truth(cases: Sequence[Densities], view: FitView) -> Comparison | None:
    for case in cases:
        program, truth = case.evaluator.program, {name: case.dataset.values[name] for name in view.reported}
        try:
            if not math.isfinite(case.ours(truth)) or case.theirs(truth) != -math.inf:
                continue
            reason = "its log density is minus infinity"
        except SlowEvaluationError:
            raise
        except StanError as error:
            reason = str(error)
        if breaks_declared_constraint(reason):
            reason += "; give the simulator the bounds declared there, as `half_normal` does"
        elif program.interface.has_solver or not _has_support(case):
            # A solver may give up, and a model may refuse a dataset. The fits will show either.
            continue
        return Comparison("differs", f"{program.name} rejects a truth that the simulator drew: {reason}")
    return None


def _has_support(case: Densities) -> bool:
    try:
        with case.evaluator.session(case.dataset) as session:
            session.generate()
    except StanError:
        return False
    return True


def _compare(cases: Sequence[Densities], view: FitView, points: Sequence[Values]) -> Comparison:
    evaluator, changes = cases[0].evaluator, []
    proofs: list[set[int]] = []
    for first, second in itertools.combinations(range(len(cases)), 2):
        # Each dataset serves, since its data may take other branches of the model.
        own, other = (second, first) if second - first == len(cases) - 1 else (first, second)
        case = cases[own]
        for path in _paths(evaluator, case.dataset, [points[other]]):
            others = [each for each in cases if each is not case]
            at_start, share = case.gap(path.start), path.near([case])
            near, far = (case.gap(point).minus(at_start) for point in (path.at(share), path.end))
            changes += [near, far]
            is_near = path.proves(case.gap, share, near)
            if is_near or (_lies_in_prior(far, others, path) and path.proves(case.gap, 1, far)):
                proofs.append({own, other})
                if (is_near and near.exceeds(LARGE)) or not set.intersection(*proofs):
                    return _with_suspects(case, others, view, [path, *_paths(evaluator, case.dataset, points)])
    if not changes:
        return Comparison("skipped", "the parameters change size between simulations")
    if not any(math.isfinite(change.value) for change in changes):
        return Comparison("skipped", "the densities were not finite at the truths tried")
    if any(change.is_not_zero for change in changes):
        return only_close(evaluator.program.name, differs_once=bool(proofs))
    note = f"the simulator and {evaluator.program.name} have the same density at {len(cases)} truths"
    return Comparison("agrees", note, likelihoods_agree=True)


def _lies_in_prior(change: DensityDifference, others: Sequence[Densities], path: Segment) -> bool:
    """A mismatch that is the same for other data lies in the prior."""
    if not change.is_not_zero:
        return False
    elsewhere = [change.minus(other.gap(path.end).minus(other.gap(path.start))) for other in others]
    finite = [difference for difference in elsewhere if math.isfinite(difference.value)]
    return bool(finite) and not any(difference.is_not_zero for difference in finite)


def _with_suspects(case: Densities, others: Sequence[Densities], view: FitView, paths: Sequence[Segment]) -> Comparison:
    """Move one parameter at a time."""
    start, at_start = paths[0].start, case.gap(paths[0].start)
    in_prior: list[str] = []
    in_likelihood: list[str] = []
    for name in sorted(view.parameters)[:MAX_PARAMETERS_TRIED]:
        for whole in paths:
            path = replace(whole, end=start | {name: whole.end[name]})
            if (change := case.gap(path.end).minus(at_start)).is_not_zero:
                (in_prior if _lies_in_prior(change, others, path) else in_likelihood).append(name)
                break
    note = f"the simulator and {case.evaluator.program.name} have different densities"
    if in_likelihood:
        # A wrong likelihood also has terms without the data, so it takes the blame for those.
        names = listing(in_likelihood + in_prior)
        return Comparison("differs", f"{note}: the likelihood differs in how it depends on {names}")
    if in_prior:
        note += f": suspect the prior of {listing(in_prior)}, since the difference is the same for other data"
    return Comparison("differs", note, in_prior)
