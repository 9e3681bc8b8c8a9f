"""Reading stored simulations back as truths beside their posteriors.

Small simulations are put together, since NumPy's cost for each call would outweigh their arithmetic.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sbccli.engine.codec import decode
from sbccli.engine.record import ArmRecord, RunRecord, ScenarioRecord
from sbccli.engine.store import StoredFit
from sbccli.errors import InputError, Location, listing
from sbccli.experiment.selection import Selection
from sbccli.expressions.expression import Expression, batch_of_one
from sbccli.fitters.base import Diagnostics, Status
from sbccli.stats.predictives import KINDS, Predictive
from sbccli.values import Array, Values, after_truth, cell_columns, cell_names, leaves

NUMBERS_AT_ONCE = 100_000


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
    """Successive simulations with the same cells. Those that ranked nothing have none."""

    fits: list[FitRow]
    cells: tuple[str, ...] = ()
    blocks: list[Block] = field(default_factory=list)

    @property
    def sims(self) -> Array:
        return np.array([fit.sim for fit in self.fits])


class _UnrankableError(Exception):
    pass


@dataclass(frozen=True, eq=False)
class _Layout:
    cells: tuple[str, ...]
    drawn: Array
    """Which of all the cells that have draws are scored."""
    of_predictives: dict[str, Array]
    size: int


class _Simulation(NamedTuple):
    table: Array | None
    """The scored cells that have draws, with the truth as row 0."""
    truths: Values
    predictives: Values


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
        self.layouts: dict[object, _Layout] = {}

    def batches(self, stored: Iterable[StoredFit]) -> Iterator[Batch]:
        fits: list[FitRow] = []
        simulations: list[_Simulation] = []
        current = None
        for sim, outcome in stored:
            layout, simulation, diagnostics = None, None, outcome.diagnostics
            try:
                if outcome.posterior is not None and outcome.dataset is not None:
                    layout, simulation = self._read(decode(outcome.dataset), decode(outcome.posterior))
            except (_UnrankableError, InputError) as error:
                message = "; ".join(filter(None, [str(error), diagnostics.message]))
                diagnostics = replace(diagnostics, status=Status.FAILED, message=message)
            if fits and (layout is not current or (layout and len(fits) * layout.size >= NUMBERS_AT_ONCE)):
                yield _together(current, fits, simulations)
                fits, simulations = [], []
            current = layout
            fits.append(FitRow(sim, outcome.seconds, outcome.seed, outcome.attempts, diagnostics))
            simulations += [simulation] if simulation else []
        if fits:
            yield _together(current, fits, simulations)

    def _read(self, simulated: Values, stored: Values) -> tuple[_Layout, _Simulation]:
        posterior = stored["parts"][self.arm.part] if self.arm.part else stored
        truths = {leaf: array for name, value in simulated.items() for leaf, array in leaves(name, value)}
        truths |= posterior["truth"]
        stacked = {
            leaf: after_truth(truths[leaf], draws)
            for leaf, draws in posterior["draws"].items()
            if leaf in truths and self._shapes_agree(leaf, truths[leaf].shape, draws.shape[1:])
        }
        if self.derived:
            # What has no draws is data, or has no cells.
            scope = batch_of_one(self.scenario.data | simulated) | stacked
            for name, expression in self.derived.items():
                scope[name] = expression.evaluate(scope)
                stacked[name] = np.broadcast_to(scope[name], (self.arm.draws + 1, *scope[name].shape[1:]))
        predictives = {}
        for name, (kind, first, *rest) in posterior.get("predictives", {}).items():
            shape = first.shape[: first.ndim - KINDS[kind].own_axes]
            if name not in truths:
                # A bare rank needs none.
                truths[name] = np.full(shape, np.nan)
            if self._shapes_agree(name, truths[name].shape, shape):
                predictives[name] = (kind, shape, [first, *rest])
        layout, table = self._layout(stacked, predictives), None
        if len(layout.drawn):
            table = np.concatenate([cell_columns(rows) for rows in stacked.values()], axis=1)[:, layout.drawn]
            if np.isnan(table).any():
                lost = [layout.cells[column] for column in np.flatnonzero(np.isnan(table).any(axis=0))]
                raise _UnrankableError(f"{listing(lost, 3)} is not a number (NaN) at the truth or a draw")
        return layout, _Simulation(table, {name: truths[name] for name in predictives}, predictives)

    def _shapes_agree(self, leaf: str, true: tuple[int, ...], fitted: tuple[int, ...]) -> bool:
        if true != fitted and any(map(self.selection.wants, cell_names(leaf, fitted))):
            raise _UnrankableError(f"`{leaf}` has one shape in the simulator and another in the fit")
        return true == fitted

    def _layout(self, stacked: Values, predictives: Values) -> _Layout:
        drawn = tuple((leaf, rows.shape[1:], rows.dtype.kind == "c") for leaf, rows in stacked.items())
        formulas = tuple((name, shape, arguments[0].shape) for name, (_, shape, arguments) in predictives.items())
        if (drawn, formulas) not in self.layouts:
            groups = [[cell for leaf in drawn for cell in cell_names(*leaf)]]
            groups += [list(cell_names(name, shape)) for name, shape, _ in formulas]
            chosen = [np.flatnonzero([self.selection.wants(cell) for cell in group]) for group in groups]
            # A mixture's CRPS goes through all pairs of its components.
            size = sum(math.prod(whole) * math.prod(whole[len(shape) :]) for _, shape, whole in formulas)
            self.layouts[drawn, formulas] = _Layout(
                tuple(group[at] for group, columns in zip(groups, chosen, strict=True) for at in columns),
                chosen[0],
                {name: columns for name, columns in zip(predictives, chosen[1:], strict=True) if len(columns)},
                size=1 + size + len(chosen[0]) * self.arm.draws,
            )
        return self.layouts[drawn, formulas]


def _together(layout: _Layout | None, fits: list[FitRow], simulations: list[_Simulation]) -> Batch:
    if layout is None:
        return Batch(fits)
    blocks, end = [], len(layout.drawn)
    if end:
        # With the draws of a cell side by side in memory, its sums do not depend on what else is in the batch.
        tables = np.array([simulation.table.T for simulation in simulations if simulation.table is not None])
        blocks.append(Block(slice(0, end), tables[..., 0], np.moveaxis(tables[..., 1:], -1, 0)))
    for name, columns in layout.of_predictives.items():
        kind, shape, _ = simulations[0].predictives[name]
        arguments = np.array([simulation.predictives[name][2] for simulation in simulations]).swapaxes(0, 1)
        arguments = arguments.reshape(len(arguments), len(fits), -1, *arguments.shape[2 + len(shape) :])
        truth = cell_columns(np.array([simulation.truths[name] for simulation in simulations]))[:, columns]
        blocks.append(Block(slice(end, end + len(columns)), truth, KINDS[kind](*arguments[:, :, columns])))
        end += len(columns)
    return Batch(fits, layout.cells, blocks)
