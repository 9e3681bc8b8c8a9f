"""Trying the simulator out."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from numpy.random import Generator

from sbccli.errors import InputError, Location, SimulationError
from sbccli.runner.datasets import Dataset, Source
from sbccli.runner.seeds import stream
from sbccli.simulators.file_simulator import FileSimulator
from sbccli.values import Values, same_value

MAX_FAILURES = 3
TRIES_TO_DIFFER = 30


class TrialDatasets:
    """The run's first datasets, drawn as they are asked for."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.drawn: list[Dataset] = []
        self.failures: list[SimulationError] = []

    def __iter__(self) -> Iterator[Dataset]:
        for number in itertools.count():
            while len(self.drawn) <= number:
                if (sim := len(self.drawn) + len(self.failures) + 1) > self.source.size:
                    return
                try:
                    self.drawn.append(self.source.draw(sim))
                except SimulationError as error:
                    self.failures.append(error)
                    # A rare overflow costs its own simulation; a common one is a fault in the simulator.
                    is_common = len(self.failures) >= max(MAX_FAILURES, len(self.drawn) + 1)
                    if is_common and not isinstance(self.source.simulator, FileSimulator):
                        raise InputError(str(self.failures[0])) from None
            yield self.drawn[number]

    def first(self, count: int) -> list[Dataset]:
        return list(itertools.islice(self, count))


def only_repeats(where: Location) -> InputError:
    return where.error(
        "`likelihood` only repeats itself: it returns the same values whatever `rng` it gets",
        "draw from `rng`, and set no seed of your own",
    )


def varies_with_rng(
    name: str, calls: Sequence[Callable[[Generator], Values]], where: Location, tries: int = TRIES_TO_DIFFER
) -> bool:
    """Refuses a function that varies with anything else."""
    firsts: dict[int, Values] = {}
    varies = False
    for number in range(tries * len(calls)):
        if varies and number >= 3:
            break
        which = number % len(calls)
        try:
            once, twice = (calls[which](stream(number, "repeat")) for _ in range(2))
        except SimulationError:
            continue
        if changed := _differing(once, twice):
            raise where.error(
                f"`{name}` is not reproducible: given the same `rng` twice, it returned a different `{changed}`",
                "draw everything from `rng`, not from `np.random` or `random`; pass `random_state=rng` to SciPy",
            )
        varies = varies or bool(_differing(firsts.setdefault(which, once), once))
    return varies


def _differing(first: Values, second: Values) -> str | None:
    return next(
        (
            name
            for name in first | second
            if name not in first.keys() & second or not same_value(first[name], second[name])
        ),
        None,
    )
