"""Trying the simulator out."""

import ast
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

from numpy.random import Generator

from sbccli.engine.datasets import Dataset, DatasetSource
from sbccli.engine.seeds import stream
from sbccli.engine.simulation import Source
from sbccli.errors import InputError, Location, SimulationError
from sbccli.experiment.files import SourceFile
from sbccli.values import Values, same_value

MOST_FAILURES = 3
TRIES_TO_DIFFER = 30
SEEDING = ("seed", "default_rng", "RandomState", "Random", "PRNGKey", "PCG64", "random_state")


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


def check_use_of_rng(source: DatasetSource, script: SourceFile, where: Location) -> set[str] | None:
    """Python code can draw from generators that the run does not control.

    A `prior` may draw the data too, and leave `likelihood` to hand them on. Then this returns what varies in it.
    """
    samples = [params for params, _ in itertools.islice(halves(source), 3)]
    varies_with_rng("prior", [source.simulator.prior], where, tries=3)
    calls = [partial(source.simulator.likelihood, params=params) for params in samples]
    if varies_with_rng("likelihood", calls, where):
        return None
    if _sets_a_seed(script, "likelihood"):
        raise only_repeats(where)
    first, *others = (params for params, _ in halves(source))
    return {name for name in first for other in others if not same_value(first[name], other.get(name, ()))}


def check_data_have_noise(varying: set[str] | None, seen_by_fit: Collection[str], where: Location) -> None:
    """`varying` is what `check_use_of_rng` returned."""
    if varying is not None and varying <= set(seen_by_fit):
        raise only_repeats(where)


def only_repeats(where: Location) -> InputError:
    return where.error(
        "`likelihood` only repeats: it returns the same values whatever `rng` it gets",
        "draw from `rng`, and set no seed of your own",
    )


def _sets_a_seed(script: SourceFile, function: str) -> bool:
    """Whether that function gives a literal or a named constant as a seed."""
    bodies = [node for node in ast.parse(script.content).body if getattr(node, "name", None) == function]
    seeds = []
    for call in (node for body in bodies for node in ast.walk(body) if isinstance(node, ast.Call)):
        if ast.unparse(call.func).endswith(SEEDING):
            seeds += call.args
        seeds += [keyword.value for keyword in call.keywords if keyword.arg in SEEDING]
    return any(isinstance(seed, ast.Constant) or (isinstance(seed, ast.Name) and seed.id.isupper()) for seed in seeds)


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
                f"`{name}` does not repeat: given the same `rng` twice, it returned a different `{changed}`",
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
