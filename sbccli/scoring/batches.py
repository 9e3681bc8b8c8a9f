"""Reading stored simulations back as truths beside their posteriors.

Small simulations are put together, since NumPy's cost for each call would outweigh their arithmetic.
"""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sbccli.errors import InputError, Location
from sbccli.experiment.selection import Selection
from sbccli.expressions.expression import Expression, batch_of_one
from sbccli.fitters.base import Diagnostics
from sbccli.stats.predictives import KINDS, Predictive
from sbccli.stats.rounding import Rounding, tied_within
from sbccli.store.codec import decode_alike, outline_of
from sbccli.store.database import StoredFit
from sbccli.store.record import ArmRecord, RunRecord, ScenarioRecord
from sbccli.values import Array, Values, cell_columns, cell_names, leaves

BYTES_AT_ONCE = 2**20


class FitRow(NamedTuple):
    sim: int
    seconds: float
    seed: int | None
    attempts: int | None
    diagnostics: Diagnostics


class Block(NamedTuple):
    """The cells of a batch that have draws, or those of one predictive."""

    columns: slice
    truth: Array
    """Axes: simulation, cell."""
    posterior: Array | Predictive
    """With the same axes; draws have their own before them."""


@dataclass(frozen=True)
class Batch:
    """Successive simulations with the same shapes."""

    fits: list[FitRow]
    cells: tuple[str, ...] = ()
    blocks: list[Block] = field(default_factory=list)
    """There are none if the fits gave no posterior, or no cell is scored."""
    unranked: dict[str, str] = field(default_factory=dict)
    """Scored variables that have no rank in these simulations, with the reason."""

    @property
    def sims(self) -> Array:
        return np.array([fit.sim for fit in self.fits])


class BatchReader:
    def __init__(self, record: RunRecord, scenario: ScenarioRecord, arm: ArmRecord) -> None:
        self.scenario, self.arm = scenario, arm
        self.selection = Selection(
            None if record.quantities is None else tuple(record.quantities), tuple(record.exclude)
        )
        self.derived = {
            name: Expression(text, Location("derived", None, name))
            for name, text in record.derived.items()
            if name not in arm.derived_left_out
        }
        self.chosen: dict[tuple[str, tuple[int, ...], bool], tuple[tuple[str, ...], Array]] = {}

    def batches(self, stored: Iterable[StoredFit]) -> Iterator[Batch]:
        for group in self._groups(stored):
            fits = [FitRow(sim, fit.seconds, fit.seed, fit.attempts, fit.diagnostics) for sim, fit in group]
            if _outlines(group[0]) is None:
                yield Batch(fits)
            else:
                simulated = decode_alike([fit.dataset or b"" for _, fit in group])
                yield self._batch(fits, simulated, decode_alike([fit.posterior or b"" for _, fit in group]))

    def _groups(self, stored: Iterable[StoredFit]) -> Iterator[list[StoredFit]]:
        # A `derived` entry may take its shape from the values, and a mixture's CRPS is square in its size.
        most = 0 if self.derived else BYTES_AT_ONCE // (100 if "mixture" in self.arm.kinds.values() else 1)
        for _, alike in itertools.groupby(stored, _outlines):
            group, size = [], 0
            for fit in alike:
                group.append(fit)
                size += len(fit.outcome.dataset or b"") + len(fit.outcome.posterior or b"")
                if size >= most:
                    yield group
                    group, size = [], 0
            if group:
                yield group

    def _batch(self, fits: list[FitRow], simulated: Values, stored: Values) -> Batch:
        """Every array has the simulation as its first axis."""
        posterior = self.arm.posterior_in(stored)
        truths = {leaf: array for name, value in simulated.items() for leaf, array in leaves(name, value)}
        truths |= posterior["truth"]
        unranked: dict[str, str] = {}

        def agree(leaf: str, shape: tuple[int, ...]) -> bool:
            if truths[leaf].shape[1:] != shape:
                unranked[leaf] = "it has one shape in the simulator and another in the fit"
            return leaf not in unranked

        # The truth comes before the draws, so that one computation treats them all alike.
        stacked = {
            leaf: self._with_truth(truths[leaf][:, None], draws)
            for leaf, draws in posterior["draws"].items()
            if leaf in truths and agree(leaf, draws.shape[2:])
        }
        stacked |= self._derived(truths, stacked, unranked) if self.derived else {}
        cells, table = self._drawn(stacked, len(fits))
        blocks = []
        if cells:
            blocks.append(Block(slice(0, len(cells)), table[..., 0], np.moveaxis(table[..., 1:], -1, 0)))
        for name, (kind, *arguments) in posterior.get("predictives", {}).items():
            predictive = KINDS[kind](*arguments)
            # A bare rank needs no truth.
            truths.setdefault(name, np.full(predictive.shape, np.nan))
            names, columns = self._scored(name, predictive.shape[1:])
            if names and agree(name, predictive.shape[1:]):
                own = predictive.arguments[0].shape[len(predictive.shape) :]
                arguments = [values.reshape(len(fits), -1, *own)[:, columns] for values in predictive.arguments]
                place = slice(len(cells), len(cells) + len(names))
                blocks.append(Block(place, cell_columns(truths[name])[:, columns], type(predictive)(*arguments)))
                cells += names
        return Batch(fits, cells, blocks, {name: why for name, why in unranked.items() if self._is_scored(name)})

    def _with_truth(self, truth: Array, draws: Array) -> Array:
        roundings = [Rounding(*rounding) for rounding in self.arm.roundings]
        return np.concatenate([truth, tied_within(roundings, draws, truth)], axis=1)

    def _is_scored(self, name: str) -> bool:
        return self.selection.wants(name) or any(cell.startswith(f"{name}[") for cell in self.arm.quantities)

    def _scored(self, leaf: str, shape: tuple[int, ...], is_complex: bool = False) -> tuple[tuple[str, ...], Array]:
        """The cells that are scored, and their places among all the leaf's."""
        if (leaf, shape, is_complex) not in self.chosen:
            every = cell_names(leaf, shape, is_complex)
            columns = np.flatnonzero([self.selection.wants(cell) for cell in every])
            self.chosen[leaf, shape, is_complex] = tuple(every[column] for column in columns), columns
        return self.chosen[leaf, shape, is_complex]

    def _drawn(self, stacked: Values, count: int) -> tuple[tuple[str, ...], Array]:
        """Axes: simulation, cell, truth and draws. So a cell's sums do not depend on what else is in the batch."""
        cells: tuple[str, ...] = ()
        tables = [np.zeros((count, 0, self.arm.draws + 1))]
        for leaf, rows in stacked.items():
            names, columns = self._scored(leaf, rows.shape[2:], rows.dtype.kind == "c")
            if names:
                flat = cell_columns(rows.reshape(-1, *rows.shape[2:])).reshape(count, rows.shape[1], -1)
                tables.append(flat.swapaxes(1, 2)[:, columns])
                cells += names
        return cells, np.ascontiguousarray(np.concatenate(tables, axis=1))

    def _derived(self, truths: Values, stacked: Values, unranked: dict[str, str]) -> Values:
        """For a batch of one. It adds to `unranked` those that cannot be computed."""
        # What has no draws is data, or has no cells.
        scope = batch_of_one(self.scenario.data) | truths | {leaf: rows[0] for leaf, rows in stacked.items()}
        count, found = self.arm.draws + 1, {}
        for name, expression in self.derived.items():
            if lacking := [read for read in expression.names if read in unranked]:
                unranked[name] = f"it reads `{lacking[0]}`, which has no rank"
                continue
            try:
                scope[name] = _where_defined(expression, scope, count)
            except InputError as error:
                unranked[name] = error.problem
            else:
                found[name] = np.broadcast_to(scope[name], (1, count, *scope[name].shape[1:]))
        return found


def _where_defined(expression: Expression, scope: Values, count: int) -> Array:
    """NaN at a truth or draw where it has no value, such as the Cholesky factor of an indefinite matrix."""
    try:
        return expression.evaluate(scope)
    except InputError:
        rows = {}
        for row in range(count):
            with suppress(InputError):
                rows[row] = expression.evaluate(
                    {name: scope[name][[row % len(scope[name])]] for name in expression.names}
                )
        shapes = {value.shape for value in rows.values()}
        if len(shapes) != 1:
            raise
    undefined = np.full(shapes.pop(), np.nan)
    return np.concatenate([rows.get(row, undefined) for row in range(count)])


def _outlines(stored: StoredFit) -> tuple[bytes, bytes] | None:
    dataset, posterior = stored.outcome.dataset, stored.outcome.posterior
    return (outline_of(dataset), outline_of(posterior)) if dataset and posterior else None
