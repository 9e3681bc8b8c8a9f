"""Simulated cells that a model never reads, such as padding or held-out rows.

They are found by changing one cell at a time: the log density and its gradient stay the same to the last bit.
"""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from sbccli.checks.model import ModelEvaluator, SlowEvaluationError
from sbccli.errors import listing, suggest
from sbccli.experiment.spec import Arm, Scenario
from sbccli.runner.datasets import Dataset
from sbccli.simulators.base import ALL_CELLS, NoDensityError
from sbccli.stan.failures import StanError
from sbccli.stan.program import Session
from sbccli.values import Array, Values, cells_of, is_plain

NUDGE = 1e-3
# Each cell costs one run of the model, of 1 to 5 ms.
MAX_CELLS_MASKED, MAX_CELLS_SAMPLED, SECONDS_TO_SAMPLE = 1000, 24, 5.0
CELLS_AT_EACH_END = 4


class CellSensitivity:
    """The model on one dataset, at one point."""

    def __init__(self, evaluator: ModelEvaluator, dataset: Dataset) -> None:
        """Raises StanError."""
        self.evaluator, self.values = evaluator, dataset.values
        with evaluator.session(dataset) as session:
            has_truth = evaluator.program.interface.parameters.keys() <= self.values.keys()
            self.point = self.values if has_truth else self.values | session.generate()[0]
            self.usual = session.log_density_and_gradient(self.point)
        if not np.isfinite(self.usual[0]):
            raise StanError("the log density is not finite")

    def ignores(self, name: str, cells: Array) -> bool:
        """Whether a small change to these cells, in each direction that the model allows, changes nothing."""
        is_tried = False
        for direction in (1, -1):
            is_same = self._is_same_with(name, self._nudged(name, cells, direction))
            if is_same is False:
                return False
            is_tried = is_tried or bool(is_same)
        return is_tried

    def ignores_all(self, name: str) -> bool:
        return self.ignores(name, np.ones(self.values[name].shape, dtype=bool))

    def ignores_large_changes(self, name: str, cells: Array) -> bool:
        """A model that rounds or censors a cell ignores only small changes."""
        value = self.values[name]
        reach = 1 + value.max() - value.min()
        far = [value.min(), value.max(), value.min() - reach, value.max() + reach]
        return all(self._is_same_with(name, np.where(cells, other, value)) is not False for other in far)

    def unread(self, name: str, positions: Sequence[int], deadline: float = np.inf) -> Array:
        """A mask of those among these cells that are not read."""
        mask = np.zeros(self.values[name].shape, dtype=bool)
        if self.ignores_all(name):
            return ~mask
        for position in positions:
            if time.monotonic() < deadline:
                mask.flat[position] = self.ignores(name, np.arange(mask.size).reshape(mask.shape) == position)
        return mask

    def changes_output(self, variable: str, name: str, cells: Array) -> bool:
        try:
            totals = []
            for value in (self.values[name], self._nudged(name, cells, 1)):
                with self.evaluator.session(Dataset(self.values | {name: value})) as session:
                    totals.append(_total(session, self.point, variable))
        except StanError:
            return False
        return bool(totals[0] != totals[1])

    def _nudged(self, name: str, cells: Array, direction: int) -> Array:
        value = self.values[name]
        is_integer = self.evaluator.program.interface.inputs[name].type == "int"
        step = 1 if is_integer else NUDGE * np.where(value == 0, 1, np.abs(value))
        return np.where(cells, value + direction * step, value)

    def _is_same_with(self, name: str, value: Array) -> bool | None:
        """None if the model refuses that value."""
        try:
            with self.evaluator.session(Dataset(self.values | {name: value})) as session:
                return np.array_equal(session.log_density_and_gradient(self.point), self.usual, equal_nan=True)
        except SlowEvaluationError:
            raise
        except StanError:
            return None


def _total(session: Session, point: Values, variable: str) -> float:
    return float(np.nansum(session.generate(point)[0].get(variable, 0.0)))


def _numeric_inputs(evaluator: ModelEvaluator, dataset: Dataset, names: Collection[str]) -> list[str]:
    values, inputs = dataset.values, evaluator.program.interface.dimensions
    return [
        name for name in inputs if name in names and name in values and is_plain(values[name]) and values[name].size
    ]


def unread_masks(evaluator: ModelEvaluator, dataset: Dataset, names: Collection[str]) -> dict[str, Array]:
    """Every unread cell of these variables. Raises NoDensityError if the densities cannot be compared without them."""
    masks = {}
    try:
        for name in _numeric_inputs(evaluator, dataset, names):
            sensitivity, size = CellSensitivity(evaluator, dataset), dataset.values[name].size
            if size > MAX_CELLS_MASKED and not sensitivity.ignores_all(name):
                raise NoDensityError(f"`{name}` is under `unused_data`, and has over {MAX_CELLS_MASKED:,} cells to try")
            if (mask := sensitivity.unread(name, range(size))).any():
                if not sensitivity.ignores_large_changes(name, mask):
                    raise NoDensityError(f"{evaluator.program.name} rounds or censors some cells of `{name}`")
                masks[name] = mask
    except StanError as error:
        raise NoDensityError(f"the unread cells cannot be found: {error}") from None
    return masks


def check_unused_data(arm: Arm, outcomes: Collection[str]) -> None:
    for name, where in arm.unused_data.items():
        if name not in outcomes:
            raise where.error(
                f"`{name}` is not among the simulated data", suggest(name, outcomes, f"choose from {listing(outcomes)}")
            )


def drawn_outcomes(scenario: Scenario, simulated: Collection[str]) -> set[str]:
    """What the likelihood draws, as far as one can tell that from what it only computes."""
    entries = {entry.name: entry for entry in scenario.simulator.likelihood}
    of_chance = {name for name in simulated if name not in entries}
    for name, entry in entries.items():
        if entry.is_random or of_chance & set(entry.names):
            of_chance.add(name)
    return of_chance


@dataclass(frozen=True)
class Outcomes:
    """An arm's simulated outcomes in a few datasets, and what its model reads of them."""

    evaluator: ModelEvaluator
    datasets: Sequence[Dataset]
    names: set[str]
    arm: Arm

    def wholly_unread(self) -> set[str]:
        """Those under `unused_data` of which the model reads nothing. They must not be all that it has."""
        program, found = self.evaluator.program, set(self.arm.unused_data)
        for name in found & program.interface.inputs.keys():
            if not all(self._reads_nothing_of(name, dataset) for dataset in self.datasets):
                found.remove(name)
        if found and self.names & program.interface.inputs.keys() <= found:
            raise self.arm.unused_data[min(found)].error(
                f"{program.name} reads none of the simulated data, so its posterior is its prior",
                "check that its likelihood is switched on",
            )
        return found

    def _reads_nothing_of(self, name: str, dataset: Dataset) -> bool:
        if not _numeric_inputs(self.evaluator, dataset, [name]):
            return False
        try:
            sensitivity = CellSensitivity(self.evaluator, dataset)
            return sensitivity.ignores_all(name) and sensitivity.ignores_large_changes(name, ALL_CELLS)
        except StanError:
            return False

    def describe_unread(self, log_lik: str, *, explains_mismatch: bool) -> str:
        """The unread cells that `unused_data` does not cover, as far as a sample shows; nothing if there are none."""
        deadline, program = time.monotonic() + SECONDS_TO_SAMPLE, self.evaluator.program
        most = MAX_CELLS_MASKED if explains_mismatch else MAX_CELLS_SAMPLED
        for dataset in self.datasets:
            names = _numeric_inputs(self.evaluator, dataset, self.names - self.arm.unused_data.keys())
            if not names or time.monotonic() > deadline:
                continue
            with suppress(StanError):
                sensitivity = CellSensitivity(self.evaluator, dataset)
                masks = {
                    name: sensitivity.unread(name, _sampled(dataset.values[name].size, most), deadline)
                    for name in names
                }
                masks = {name: mask for name, mask in masks.items() if mask.any()}
                is_counted = log_lik in program.interface.outputs and any(
                    sensitivity.changes_output(log_lik, name, mask) for name, mask in masks.items()
                )
                if not (explains_mismatch or is_counted):
                    # Censoring or rounding a cell is a way of reading it, and here nothing reads it more closely.
                    masks = {
                        name: mask for name, mask in masks.items() if sensitivity.ignores_large_changes(name, mask)
                    }
                if masks:
                    return _in_words(program.name, masks, f", though its `{log_lik}` counts them" if is_counted else "")
        return ""


def _in_words(model: str, masks: dict[str, Array], remark: str) -> str:
    cells = [cell for name, mask in masks.items() for cell in _cell_names(name, mask)]
    return (
        f"the density of {model} does not depend on the simulated {listing(cells, 5)}{remark}. If that is meant, as "
        f"for padding or held-out rows, add `unused_data: [{', '.join(masks)}]`"
    )


def _sampled(size: int, most: int) -> list[int]:
    """Both ends come first, since a loop's bounds go wrong there."""
    ends = [at for offset in range(min(size, CELLS_AT_EACH_END)) for at in (size - 1 - offset, offset)]
    return list(dict.fromkeys([*ends, *np.random.default_rng(0).permutation(size).tolist()]))[:most]


def _cell_names(name: str, mask: Array) -> list[str]:
    return (
        [name] if mask.all() else [cell for cell, unread in zip(cells_of(name, mask), mask.flat, strict=True) if unread]
    )
