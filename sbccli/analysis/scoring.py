"""From one stored simulation to the position of each truth among its draws."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sbccli.engine.codec import decode
from sbccli.engine.record import ArmRecord, RunRecord, ScenarioRecord
from sbccli.engine.seeds import stream
from sbccli.engine.simulation import Outcome
from sbccli.errors import InputError, Location, listing
from sbccli.experiment.selection import Selection
from sbccli.expressions.expression import Expression, batch_of_one
from sbccli.fitters.base import Diagnostics, Status
from sbccli.stats.crps import crps_of_draws
from sbccli.stats.pit import pit_from_position, position, rank_from_position
from sbccli.values import Array, Values, after_truth, cell_columns, cell_names, leaves


class Scored(NamedTuple):
    diagnostics: Diagnostics
    cells: tuple[str, ...] = ()
    numbers: Array | None = None
    """One row for each field of a Series after `sim`, one column for each cell."""


class _UnrankableError(Exception):
    pass


@dataclass(frozen=True)
class _Layout:
    cells: tuple[str, ...]
    columns: Array
    streams: Array


class _TieBreaks:
    """A uniform number for each cell and simulation.

    Each cell has its own stream, so that adding or excluding a quantity changes no other's PIT.
    """

    def __init__(self, seed: int, scenario: str) -> None:
        self.seed, self.scenario = seed, scenario
        self.streams: dict[str, int] = {}
        self.table = np.zeros((0, 0))

    def streams_of(self, cells: tuple[str, ...]) -> Array:
        return np.array([self.streams.setdefault(cell, len(self.streams)) for cell in cells], dtype=int)

    def at(self, sim: int, streams: Array) -> Array:
        if len(self.table) < len(self.streams) or self.table.shape[1] < sim:
            rngs = (stream(self.seed, "pit", self.scenario, cell) for cell in self.streams)
            self.table = np.array([rng.random(2 * sim + 1000) for rng in rngs])
        return self.table[streams, sim - 1]


class Scorer:
    def __init__(self, record: RunRecord, scenario: ScenarioRecord, arm: ArmRecord) -> None:
        self.record, self.scenario, self.arm = record, scenario, arm
        self.selection = Selection(
            None if record.quantities is None else tuple(record.quantities), tuple(record.exclude)
        )
        self.derived = {
            name: Expression(text, Location("derived", None, name)) for name, text in record.derived.items()
        }
        self.tie_breaks = _TieBreaks(record.seed, scenario.name)
        self.layouts: dict[object, _Layout] = {}

    def score(self, sim: int, outcome: Outcome) -> Scored:
        if outcome.posterior is None or outcome.dataset is None:
            return Scored(outcome.diagnostics)
        try:
            stacked = self._truths_and_draws(decode(outcome.dataset), decode(outcome.posterior))
            layout = self._layout(stacked)
            if not layout.cells:
                return Scored(outcome.diagnostics)
            table = np.concatenate([cell_columns(rows) for rows in stacked.values()], axis=1)[:, layout.columns]
            if np.isnan(table).any():
                lost = [cell for cell, bad in zip(layout.cells, np.isnan(table).any(axis=0), strict=True) if bad]
                raise _UnrankableError(f"{listing(lost, 3)} is not a number (NaN) at the truth or a draw")
        except (_UnrankableError, InputError) as error:
            message = "; ".join(filter(None, [str(error), outcome.diagnostics.message]))
            return Scored(replace(outcome.diagnostics, status=Status.FAILED, message=message))
        return Scored(
            outcome.diagnostics, layout.cells, score_draws(table[0], table[1:], self.tie_breaks.at(sim, layout.streams))
        )

    def _truths_and_draws(self, simulated: Values, posterior: Values) -> Values:
        """Each leaf that has both, with the truth as row 0."""
        truths = {leaf: array for name, value in simulated.items() for leaf, array in leaves(name, value)} | posterior[
            "truth"
        ]
        stacked = {}
        for leaf, draws in posterior["draws"].items():
            if leaf in truths and truths[leaf].shape == draws.shape[1:]:
                stacked[leaf] = after_truth(truths[leaf], draws)
            elif leaf in truths and any(map(self.selection.wants, cell_names(leaf, draws.shape[1:]))):
                raise _UnrankableError(f"`{leaf}` has one shape in the simulator and another in the fit")
        if self.derived:
            # What has no draws is data, or has no cells.
            scope = batch_of_one(self.scenario.data | simulated) | stacked
            for name, expression in self.derived.items():
                scope[name] = expression.evaluate(scope)
                stacked[name] = np.broadcast_to(scope[name], (self.arm.draws + 1, *scope[name].shape[1:]))
        return stacked

    def _layout(self, stacked: Values) -> _Layout:
        key = tuple((leaf, rows.shape[1:], rows.dtype.kind == "c") for leaf, rows in stacked.items())
        if key not in self.layouts:
            every = [cell for leaf in key for cell in cell_names(*leaf)]
            columns = [column for column, cell in enumerate(every) if self.selection.wants(cell)]
            cells = tuple(every[column] for column in columns)
            self.layouts[key] = _Layout(cells, np.array(columns, dtype=int), self.tie_breaks.streams_of(cells))
        return self.layouts[key]


def score_draws(truth: Array, draws: Array, v: Array) -> Array:
    count, place = len(draws), position(draws, truth)
    with np.errstate(invalid="ignore", over="ignore"):
        moments = [draws.mean(axis=0), draws.std(axis=0, ddof=1), crps_of_draws(draws, truth)]
    ranks = [rank_from_position(place, v), np.full(len(truth), count), pit_from_position(place, count, v)]
    return np.array([truth, *ranks, *moments, place.ties == count])
