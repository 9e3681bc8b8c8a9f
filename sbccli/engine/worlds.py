"""`sbc ensemble`'s turn of the loop: draw a truth, and fit nothing."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sbccli.engine.datasets import DatasetSource
from sbccli.engine.executor import Executor, Lost, seconds_allowed
from sbccli.errors import SbcError, SimulationError
from sbccli.experiment.files import SourceFile
from sbccli.experiment.selection import Selection
from sbccli.experiment.spec import FitSpec
from sbccli.expressions.expression import Expression, batch_of_one
from sbccli.values import Array, Values, cell_columns, cell_names, is_plain


@dataclass
class Worlds:
    scenario: str
    cells: dict[str, list[Array]] = field(default_factory=dict)
    """The values of each, in pieces."""
    whole: set[str] = field(default_factory=set)
    """Cells of integers."""
    attempts: int = 0
    failures: list[str] = field(default_factory=list)


class _Stretch(NamedTuple):
    scenario: int
    first: int
    last: int


@dataclass(frozen=True)
class WorldSource:
    datasets: DatasetSource
    shown: tuple[str, ...]
    derived: dict[str, Expression]
    selection: Selection
    at_once: int = 1
    modules: tuple[SourceFile, ...] = ()
    """What a Python simulator imports, so that a cluster gets it too."""

    def draw(self, first: int, last: int) -> Worlds:
        worlds, drawn = Worlds(self.datasets.scenario), []
        for sim in range(first, last + 1):
            try:
                dataset = self.datasets.draw(sim)
            except SimulationError as error:
                worlds.failures.append(str(error))
                continue
            worlds.attempts += dataset.attempts
            drawn.append({name: value for name, value in dataset.values.items() if is_plain(value)})
        for _, group in itertools.groupby(
            drawn, lambda values: [(name, value.shape) for name, value in values.items()]
        ):
            self._add(worlds, list(group))
        return worlds

    def _add(self, worlds: Worlds, alike: list[Values]) -> None:
        scope = batch_of_one(self.datasets.data.values)
        scope |= {name: np.array([values[name] for values in alike]) for name in alike[0]}
        for name, expression in self.derived.items():
            scope[name] = expression.evaluate(scope)
        for name in (name for name in (*self.derived, *self.shown) if name in scope):
            batch = np.broadcast_to(scope[name], (len(alike), *scope[name].shape[1:]))
            for cell, values in zip(
                cell_names(name, batch.shape[1:], batch.dtype.kind == "c"), cell_columns(batch).T, strict=True
            ):
                if self.selection.wants(cell):
                    worlds.cells.setdefault(cell, []).append(values)
                    worlds.whole |= {cell} if batch.dtype.kind == "i" else set()


@dataclass(frozen=True)
class _Draw:
    sources: tuple[WorldSource, ...]

    def __call__(self, stretch: _Stretch) -> Worlds:
        return self.sources[stretch.scenario].draw(stretch.first, stretch.last)


def draw_worlds(sources: tuple[WorldSource, ...], n_sims: int, executor: Executor) -> Iterator[Worlds]:
    stretches = [
        _Stretch(at, first, min(first + source.at_once - 1, n_sims))
        for at, source in enumerate(sources)
        for first in range(1, n_sims + 1, source.at_once)
    ]
    parts = dict(filter(None, executor.run(_Draw(sources), stretches, lambda _: seconds_allowed(FitSpec.timeout))))
    for at, own in itertools.groupby(stretches, lambda stretch: stretch.scenario):
        worlds = Worlds(sources[at].datasets.scenario)
        for stretch in own:
            if isinstance(part := parts.pop(stretch), Lost):
                raise SbcError(f"the worlds {stretch.first} to {stretch.last} were lost: {part.reason}")
            for cell, pieces in part.cells.items():
                worlds.cells.setdefault(cell, []).extend(pieces)
            worlds.whole |= part.whole
            worlds.attempts += part.attempts
            worlds.failures += part.failures
        yield worlds
