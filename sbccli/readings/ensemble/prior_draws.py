"""Drawing from the prior many times, without fits."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sbccli.errors import SbcError, SimulationError
from sbccli.experiment.files import SourceFile
from sbccli.experiment.selection import Selection
from sbccli.experiment.spec import FitSpec
from sbccli.expressions.expression import Expression, batch_of_one
from sbccli.runner.datasets import Source
from sbccli.values import Array, Values, cell_columns, cell_names, is_plain
from sbccli.workers.base import Executor, Lost, seconds_allowed


@dataclass
class PriorDraws:
    scenario: str
    cells: dict[str, list[Array]] = field(default_factory=dict)
    """The values of each, in pieces."""
    whole: set[str] = field(default_factory=set)
    """Cells of integers."""
    attempts: int = 0
    failures: list[str] = field(default_factory=list)


class _Batch(NamedTuple):
    scenario: int
    first: int
    last: int


@dataclass(frozen=True)
class PriorDrawSource:
    datasets: Source
    shown: tuple[str, ...]
    derived: dict[str, Expression]
    selection: Selection
    at_once: int = 1
    modules: tuple[SourceFile, ...] = ()
    """What a Python simulator imports, so that a cluster gets it too."""

    def draw(self, first: int, last: int) -> PriorDraws:
        draws, drawn = PriorDraws(self.datasets.scenario), []
        for sim in range(first, last + 1):
            try:
                dataset = self.datasets.draw(sim)
            except SimulationError as error:
                draws.failures.append(str(error))
                continue
            draws.attempts += dataset.attempts
            drawn.append({name: value for name, value in dataset.values.items() if is_plain(value)})
        for _, group in itertools.groupby(
            drawn, lambda values: [(name, value.shape) for name, value in values.items()]
        ):
            self._add(draws, list(group))
        return draws

    def _add(self, draws: PriorDraws, alike: list[Values]) -> None:
        scope = batch_of_one(self.datasets.data.values)
        scope |= {name: np.array([values[name] for values in alike]) for name in alike[0]}
        for name, expression in self.derived.items():
            scope[name] = expression.evaluate(scope)
        for name in (name for name in (*self.derived, *self.shown) if name in scope):
            rows = np.broadcast_to(scope[name], (len(alike), *scope[name].shape[1:]))
            for cell, values in zip(
                cell_names(name, rows.shape[1:], rows.dtype.kind == "c"), cell_columns(rows).T, strict=True
            ):
                if self.selection.wants(cell):
                    draws.cells.setdefault(cell, []).append(values)
                    draws.whole |= {cell} if rows.dtype.kind == "i" else set()


@dataclass(frozen=True)
class _Draw:
    sources: tuple[PriorDrawSource, ...]

    def __call__(self, batch: _Batch) -> PriorDraws:
        return self.sources[batch.scenario].draw(batch.first, batch.last)


def draw_from_prior(sources: tuple[PriorDrawSource, ...], n_sims: int, executor: Executor) -> Iterator[PriorDraws]:
    batches = [
        _Batch(at, first, min(first + source.at_once - 1, n_sims))
        for at, source in enumerate(sources)
        for first in range(1, n_sims + 1, source.at_once)
    ]
    parts = dict(filter(None, executor.run(_Draw(sources), batches, lambda _: seconds_allowed(FitSpec.timeout))))
    for at, own in itertools.groupby(batches, lambda batch: batch.scenario):
        draws = PriorDraws(sources[at].datasets.scenario)
        for batch in own:
            if isinstance(part := parts.pop(batch), Lost):
                raise SbcError(f"the prior draws {batch.first} to {batch.last} were lost: {part.reason}")
            for cell, pieces in part.cells.items():
                draws.cells.setdefault(cell, []).extend(pieces)
            draws.whole |= part.whole
            draws.attempts += part.attempts
            draws.failures += part.failures
        yield draws
