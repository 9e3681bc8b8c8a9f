"""The records that an arguments program writes, as distributions to draw from and to evaluate.

Which statements run depends on the data alone, so the records lie in the same places at every truth.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from sbccli.expressions.family import COUNTS
from sbccli.expressions.laws import FAMILIES, DomainError, Law, Mixture, Plain, Truncated
from sbccli.stan.derivation.arguments_program import RecordKind
from sbccli.stan.derivation.densities import StanDensity
from sbccli.values import Array

type Places = dict[str, Array]
"""For each value of a record, by its role, where its elements lie. The first axis is over the statement's runs."""
type Replicates = dict[int, Array]
"""By the number of each observation statement, its values in the order in which they are observed."""

LARGEST_INTEGER = 2**31 - 1


@dataclass(frozen=True)
class Runs:
    """Those runs of one observation statement in which all values have the same sizes."""

    observation: int
    records: list[tuple[RecordKind, Places]]
    """One density; or those of a mixture, and then the record that ends it."""
    positions: Array
    """Where the values go in the statement's replicate."""

    @property
    def density(self) -> StanDensity:
        assert self.records[0][0].density
        return self.records[0][0].density

    def read(self, numbers: Array, role: str) -> Array:
        return numbers[self.records[0][1][role]]

    def draw(self, numbers: Array, rng: Generator) -> Array:
        if self.density.own:
            return self.read(numbers, "drawn")
        law = self._law(numbers)
        return law.draw(rng, self.positions.shape[: self.positions.ndim - len(law.outcome_shape)])[0] - self._shift(
            numbers
        )

    def log_density(self, numbers: Array, values: Array | None) -> float:
        """Of these values, or else of the observed ones. Only Stan can evaluate a user's own density, at those."""
        if self.density.own:
            return float(self.read(numbers, "log density").sum())
        values = self.read(numbers, "outcome") if values is None else values[self.positions]
        return float(self._law(numbers).log_density((values + self._shift(numbers))[None]).sum())

    def _shift(self, numbers: Array) -> Array | int:
        if not self.density.shift:
            return 0
        shift = self.read(numbers, "shift")
        return shift.reshape(shift.shape + (1,) * (self.positions.ndim - shift.ndim))

    def _law(self, numbers: Array) -> Law:
        laws = [_law_of(kind.density, numbers, places) for kind, places in self.records if kind.density]
        if self.records[-1][0].density:
            return laws[0]
        log_weights = numbers[self.records[-1][1]["log weights"]]
        return Mixture(softmax(log_weights, axis=-1)[None], laws)


def _law_of(density: StanDensity, numbers: Array, places: Places) -> Law:
    family, observed = FAMILIES[density.family], numbers[places["outcome"]]
    layout_axes = observed.ndim - family.support.axes
    given = [numbers[places[f"argument {at}"]] for at in range(len(density.arguments))]
    # Stan reads these two off the outcome.
    if density.family.startswith("lkj"):
        given.insert(0, np.full(len(observed), observed.shape[-1]))
    elif family.support is COUNTS:
        given.append(observed.sum(axis=-1))
    own_axes = [domain.axes for domain in family.parameters.values()] + [0, 0] * density.is_truncated
    arguments = [
        value.reshape(1, len(value), *[1] * (layout_axes + axes - value.ndim), *value.shape[1:])
        for value, axes in zip(given, own_axes, strict=True)
    ]
    if density.is_truncated:
        return Truncated(Plain(density.family, arguments[:-2]), *arguments[-2:])
    return Plain(density.family, arguments)


class _Record(NamedTuple):
    kind: int
    shapes: tuple[tuple[int, ...], ...]
    starts: list[int]


class IrregularMixtureError(Exception):
    def __init__(self, observation: int) -> None:
        self.observation = observation


class RecordLayout:
    def __init__(self, kinds: Sequence[RecordKind], numbers: Array) -> None:
        """Raises IrregularMixtureError."""
        self.kinds, self.lengths = kinds, Counter[int]()
        """How many values each statement observes."""
        alike: dict[object, list[tuple[int, list[_Record]]]] = defaultdict(list)
        for observation, records in self._runs(numbers):
            if size := math.prod(records[0].shapes[0]):
                alike[tuple(record[:2] for record in records)].append((self.lengths[observation], records))
                self.lengths[observation] += size
        self.runs = [self._together(runs) for runs in alike.values()]

    def _records(self, numbers: Array) -> Iterator[_Record]:
        at = 0
        while at < len(numbers):
            kind, shapes, starts, at = int(numbers[at]), [], [], at + 1
            for axes in self.kinds[kind].axes.values():
                shapes.append(tuple(int(size) for size in numbers[at : at + axes]))
                starts.append(at + axes)
                at += axes + math.prod(shapes[-1])
            yield _Record(kind, tuple(shapes), starts)

    def _runs(self, numbers: Array) -> Iterator[tuple[int, list[_Record]]]:
        components: dict[int, list[_Record]] = defaultdict(list)
        for record in self._records(numbers):
            kind = self.kinds[record.kind]
            if "component" in kind.axes:
                components[kind.observation].append(record)
            elif kind.density:
                yield kind.observation, [record]
            else:
                # A component's number is its last value.
                own = sorted(components.pop(kind.observation, []), key=lambda one: numbers[one.starts[-1]])
                observed = {numbers[one.starts[0] :][: math.prod(one.shapes[0])].tobytes() for one in own}
                if [numbers[one.starts[-1]] for one in own] != list(range(1, record.shapes[0][0] + 1)) or len(
                    observed
                ) > 1:
                    raise IrregularMixtureError(kind.observation)
                yield kind.observation, [*own, record]

    def _together(self, runs: Sequence[tuple[int, list[_Record]]]) -> Runs:
        records = []
        for alike in zip(*(records for _, records in runs), strict=True):
            kind, starts = self.kinds[alike[0].kind], np.array([record.starts for record in alike]).T
            records.append(
                (kind, dict(zip(kind.axes, map(_places, starts, alike[0].shapes, strict=True), strict=True)))
            )
        positions = _places(np.array([position for position, _ in runs]), runs[0][1][0].shapes[0])
        return Runs(records[0][0].observation, records, positions)

    def gathered(self, values_of: Callable[[Runs], Array]) -> Replicates:
        found = {observation: np.empty(length) for observation, length in sorted(self.lengths.items())}
        for runs in self.runs:
            found[runs.observation][runs.positions] = values_of(runs)
        return found

    @np.errstate(all="ignore")
    def draw(self, numbers: Array, rng: Generator) -> Replicates:
        """Raises DomainError."""
        drawn = self.gathered(lambda runs: runs.draw(numbers, rng))
        if not all(np.isfinite(values).all() for values in drawn.values()):
            raise DomainError("a simulated value is infinite, or could not be found")
        for observation in {runs.observation for runs in self.runs if runs.density.is_discrete}:
            if not (np.abs(drawn[observation]) <= LARGEST_INTEGER).all():
                raise DomainError("a simulated count is larger than Stan's integers")
            drawn[observation] = drawn[observation].astype(np.int64)
        return drawn

    @np.errstate(all="ignore")
    def log_density(self, numbers: Array, replicates: Replicates | None = None) -> float:
        """Of these, or else of the observed values."""
        return sum(
            runs.log_density(numbers, replicates[runs.observation] if replicates else None) for runs in self.runs
        )


def _places(starts: Array, shape: tuple[int, ...]) -> Array:
    return (starts[:, None] + np.arange(math.prod(shape))).reshape(len(starts), *shape)
