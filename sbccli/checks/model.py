"""Does the model take the simulator's data, and does each of its parameters have a truth of the right shape?"""

import re
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from sbccli.checks.trial_datasets import TrialDatasets
from sbccli.errors import InputError, listing, suggest
from sbccli.experiment.data import Data
from sbccli.experiment.spec import Experiment, FitOrigin
from sbccli.runner.datasets import Dataset
from sbccli.stan.failures import StanError, TimeLimitError
from sbccli.stan.program import Program, Session
from sbccli.stats.predictives import Predictive, Rank
from sbccli.values import Array, Value, Values, cell_names, cells_of, describe_shape, is_plain, leaves, same_value

DATASETS_TO_START = 3
DATASETS_TO_MOVE = 30
MIN_SECONDS, MAX_SECONDS = 2.0, 60.0
_SHAPE_MISMATCH = re.compile(r"variable name=([^;]+);.*dims declared=\(([0-9,]*)\); dims found=\(([0-9,]*)\)")


class SlowEvaluationError(StanError):
    pass


@dataclass(frozen=True)
class ModelEvaluator:
    """A model, ready to be run on the simulator's datasets without fitting them."""

    program: Program
    data: Data
    timeout: float

    @contextmanager
    def session(self, dataset: Dataset) -> Iterator[Session]:
        deadline = time.monotonic() + min(max(self.timeout, MIN_SECONDS), MAX_SECONDS)
        try:
            with self.program.session(self.data.values | dataset.values, 1, deadline) as session:
                yield session
        except TimeLimitError:
            raise SlowEvaluationError("one evaluation of the model did not end in time") from None


def example_output(
    evaluator: ModelEvaluator, datasets: Sequence[Dataset], warnings: list[str], origin: str | None
) -> tuple[Dataset, Values | None]:
    """What the model reports for some dataset; None if it never gets that far, which the fits will then show."""
    faults, first_error = [], ""
    for dataset in datasets:
        for start in (None, dataset.values):
            try:
                with evaluator.session(dataset) as session:
                    return dataset, session.generate(start)[0]
            except StanError as error:
                if error.crashed:
                    raise
                if fault := data_error(error, evaluator, dataset, origin):
                    faults.append(fault)
                    break
                if mismatch := shape_mismatch(str(error)):
                    raise _shape_error(evaluator.program, *mismatch) from None
                first_error = first_error or str(error)
                if isinstance(error, SlowEvaluationError):
                    return dataset, None
    if len(faults) == len(datasets):
        raise faults[0]
    warnings.append(
        f"{evaluator.program.name} cannot be evaluated on the first datasets, so expect fits to fail: {first_error}"
    )
    return datasets[0], None


def shape_mismatch(message: str) -> tuple[str, tuple[int, ...], tuple[int, ...]] | None:
    """The name, the declared shape and the one found, if that is Stan's complaint."""
    if not (mismatch := _SHAPE_MISMATCH.search(message)):
        return None
    declared, found = (tuple(int(size) for size in sizes.split(",") if size) for sizes in mismatch.groups()[1:])
    return mismatch[1], declared, found


def data_error(error: StanError, evaluator: ModelEvaluator, dataset: Dataset, origin: str | None) -> InputError | None:
    """`origin` names what made the dataset; it is None for the observed data."""
    if not error.in_data:
        return None
    where, model, message = evaluator.program.source.where, evaluator.program.name, str(error)
    # Stan takes a missing vector for one without dimensions.
    missing = re.search(r"variable name=(\w+)", message)
    if missing and missing[1] not in evaluator.data.values | dataset.values:
        unused = (evaluator.data.values | dataset.values).keys() - evaluator.program.interface.inputs.keys()
        return where.error(
            f"{model} needs the data `{missing[1]}`, which "
            + (f"neither `data` nor {origin} defines" if origin else "the observed `data` lack"),
            suggest(missing[1], unused, "add it to one of them" if origin else "add it there"),
        )
    if mismatch := shape_mismatch(message):
        name, declared, found = mismatch
        return where.error(
            f"{model} declares the data `{name}` with {describe_shape(declared)}, "
            f"but {origin if name in dataset.values else '`data`'} gives {describe_shape(found)}",
            f"in a YAML simulator, the size goes on the left, as in `{name}[N]:`"
            if name in dataset.values and not found
            else "",
        )
    return where.error(f"{model} refuses the data: {message}")


def _shape_error(program: Program, name: str, reported: tuple[int, ...], true: tuple[int, ...]) -> InputError:
    return program.source.where.error(
        f"`{name}` is {describe_shape(reported)} in {program.name}, but {describe_shape(true)} in the simulator",
        "make them agree" + ("" if true else f"; in a YAML simulator, a size goes on the left, as in `{name}[K]:`"),
    )


def check_truths(
    experiment: Experiment,
    program: Program,
    simulated: Values,
    output: Values | None,
    no_truth: Callable[[str], InputError],
) -> frozenset[str]:
    """The names that both sides define with one shape. `no_truth` gives the error for a parameter without a truth."""
    interface, matched = program.interface, set()
    for name in interface.outputs:
        # Stan reports nothing of a variable without cells.
        reported = dict(leaves(name, output[name])) if output and name in output else {}
        cells = (
            [name] if output is None else [cell for leaf, value in reported.items() for cell in cells_of(leaf, value)]
        )
        is_wanted = any(map(experiment.selection.wants, cells))
        if name in simulated:
            fault = None if output is None else _mismatch(program, name, reported, simulated[name])
            if fault and (is_wanted or (name in interface.parameters and experiment.needs.correct_model)):
                raise fault
            if not fault:
                matched.add(name)
        elif name in interface.parameters and is_wanted and experiment.needs.correct_model:
            raise no_truth(name)
    return frozenset(matched)


def _mismatch(program: Program, name: str, reported: dict[str, Array], truth: Value) -> InputError | None:
    true = {leaf: value for leaf, value in leaves(name, truth) if value.size}
    if not reported and true:
        return _shape_error(program, name, (0,), next(iter(true.values())).shape)
    if true and true.keys() != reported.keys():
        return program.source.where.error(
            f"`{name}` has the parts {listing(reported)} in {program.name}, but {listing(true)} in the simulator",
            "in Python, give a Stan tuple as a tuple, and an array as a list or NumPy array",
        )
    for leaf, value in reported.items():
        found = true[leaf] if true else next(leaves(name, truth))[1]
        if value.shape != found.shape:
            return _shape_error(program, leaf, value.shape, found.shape)
        if (value.dtype.kind == "c") != (found.dtype.kind == "c"):
            return program.source.where.error(f"`{leaf}` is complex in only one of {program.name} and the simulator")
    return None


def check_log_lik_exists(experiment: Experiment, model: str, outputs: Collection[str]) -> None:
    """A model may lack the default name, but not one that the experiment gives."""
    variable = experiment.log_lik
    if variable != "log_lik" and variable not in outputs:
        raise experiment.places["log_lik"].error(f"{model} reports no `{variable}`", suggest(variable, outputs))


def python_truths(
    experiment: Experiment, function: FitOrigin, posterior: Values, simulated: Values, origin: str
) -> tuple[Values, list[str]]:
    """The truths of what a Python fitter returns; and the scored names whose truth has another shape."""
    truths, misshapen = {}, []
    for name, value in posterior.items():
        shape, truth = posterior_shape(value), simulated.get(name)
        is_scored = any(map(experiment.selection.wants, cell_names(name, shape)))
        if truth is not None and is_plain(truth) and truth.shape == shape:
            truths[name] = truth
        elif truth is None and isinstance(value, Rank):
            truths[name] = np.zeros(shape)
        elif truth is not None and is_scored:
            misshapen.append(name)
        elif is_scored and experiment.needs.correct_model:
            raise function.where.error(
                f"{function} returns `{name}`, but {origin} defines only {listing(simulated, 20)}",
                suggest(name, simulated.keys() - posterior.keys(), f"define `{name}`, or list it under `exclude`"),
            )
    return truths, misshapen


def posterior_shape(value: Value) -> tuple[int, ...]:
    return value.shape if isinstance(value, Predictive) else value.shape[1:]


def fixed_truths(names: set[str], trials: TrialDatasets) -> set[str]:
    """Those of these variables in which no element ever moves."""
    first = trials.first(1)[0].values
    still = {name for name in names if any(leaf.size for _, leaf in leaves(name, first[name]))}
    for _, dataset in zip(range(DATASETS_TO_MOVE), trials, strict=False):
        still = {name for name in still if name in dataset.values and same_value(first[name], dataset.values[name])}
        if not still:
            break
    return still if trials.source.size > 1 else set()
