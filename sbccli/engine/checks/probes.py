"""Trying the simulator out."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from numpy.random import Generator

from sbccli.engine.datasets import Dataset, DatasetSource
from sbccli.engine.seeds import stream
from sbccli.engine.simulation import Source
from sbccli.errors import InputError, Location, SimulationError
from sbccli.values import Values, same_value

MOST_FAILURES = 3
TRIES_TO_DIFFER = 30


class Probes:
    """The run's first datasets, drawn as they are asked for."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.drawn: list[Dataset] = []
        self.failures: list[SimulationError] = []

    def __iter__(self) -> Iterator[Dataset]:
        for number in itertools.count():
            while len(self.drawn) <= number:
                try:
                    self.drawn.append(self.source.draw(len(self.drawn) + len(self.failures) + 1))
                except SimulationError as error:
                    self.failures.append(error)
                    # A rare overflow costs its own simulation; a common one is a fault in the simulator.
                    if len(self.failures) >= max(MOST_FAILURES, len(self.drawn) + 1):
                        raise InputError(str(self.failures[0])) from None
            yield self.drawn[number]

    def first(self, count: int) -> list[Dataset]:
        return list(itertools.islice(self, count))


def halves(source: DatasetSource) -> Iterator[tuple[Values, Values]]:
    """What `prior` and `likelihood` return, without regard to `accept`."""
    failures = []
    for number in range(TRIES_TO_DIFFER):
        rng = stream(source.seed, "check", number)
        try:
            params = source.simulator.prior(rng)
            yield params, source.simulator.likelihood(rng, params)
        except SimulationError as error:
            failures.append(error)
            if len(failures) > max(TRIES_TO_DIFFER // 3, number / 2):
                raise InputError(str(failures[0])) from None


def check_use_of_rng(source: DatasetSource, where: Location) -> None:
    """Python code can draw from generators that the run does not control."""
    samples = [params for params, _ in itertools.islice(halves(source), 3)]
    check_function("prior", [source.simulator.prior], where, must_vary=False)
    calls = [partial(source.simulator.likelihood, params=params) for params in samples]
    check_function("likelihood", calls, where, must_vary=True)


def check_function(
    name: str, calls: Sequence[Callable[[Generator], Values]], where: Location, *, must_vary: bool
) -> None:
    firsts: dict[int, Values] = {}
    varies = not must_vary
    for number in range(TRIES_TO_DIFFER * len(calls)):
        if varies and number >= 3:
            return
        which = number % len(calls)
        try:
            once, twice = (calls[which](stream(number, "repeat")) for _ in range(2))
        except SimulationError:
            continue
        if changed := _differing(once, twice):
            raise where.error(
                f"`{name}` does not repeat: given the same `rng` twice, it returned a different `{changed}`",
                "draw everything from `rng`, not from `np.random` or `random`; pass `random_state=rng` to SciPy",
            )
        varies = varies or bool(_differing(firsts.setdefault(which, once), once))
    if not varies:
        raise where.error(
            f"`{name}` only repeats: it returns the same values whatever `rng` it gets",
            "draw from `rng`, and set no seed of your own",
        )


def _differing(first: Values, second: Values) -> str | None:
    return next(
        (
            name
            for name in first | second
            if name not in first.keys() & second or not same_value(first[name], second[name])
        ),
        None,
    )
