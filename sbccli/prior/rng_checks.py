"""Does a Python simulator take its randomness from `rng`?"""

import ast
import itertools
from collections.abc import Collection, Iterator
from functools import partial

from sbccli.checks.trial_datasets import TRIES_TO_DIFFER, only_repeats, varies_with_rng
from sbccli.errors import InputError, Location, SimulationError
from sbccli.experiment.files import SourceFile
from sbccli.prior.datasets import PriorSource
from sbccli.runner.datasets import Source
from sbccli.runner.seeds import stream
from sbccli.values import Values, same_value

SEEDING = ("seed", "default_rng", "RandomState", "Random", "PRNGKey", "PCG64", "random_state")


def truths_and_data(source: Source) -> Iterator[tuple[Values, Values]]:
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


def check_use_of_rng(source: PriorSource, script: SourceFile, where: Location) -> set[str] | None:
    """Python code can draw from generators that the run does not control.

    A `prior` may draw the data too, and leave `likelihood` to hand them on. Then this returns what varies in it.
    """
    samples = [params for params, _ in itertools.islice(truths_and_data(source), 3)]
    varies_with_rng("prior", [source.simulator.prior], where, tries=3)
    calls = [partial(source.simulator.likelihood, params=params) for params in samples]
    if varies_with_rng("likelihood", calls, where):
        return None
    if _sets_a_seed(script, "likelihood"):
        raise only_repeats(where)
    first, *others = (params for params, _ in truths_and_data(source))
    return {name for name in first for other in others if not same_value(first[name], other.get(name, ()))}


def check_data_have_noise(varying: set[str] | None, seen_by_fit: Collection[str], where: Location) -> None:
    """`varying` is what `check_use_of_rng` returned."""
    if varying is not None and varying <= set(seen_by_fit):
        raise only_repeats(where)


def _sets_a_seed(script: SourceFile, function: str) -> bool:
    """Whether that function gives a literal or a named constant as a seed."""
    bodies = [node for node in ast.parse(script.content).body if getattr(node, "name", None) == function]
    seeds = []
    for call in (node for body in bodies for node in ast.walk(body) if isinstance(node, ast.Call)):
        if ast.unparse(call.func).endswith(SEEDING):
            seeds += call.args
        seeds += [keyword.value for keyword in call.keywords if keyword.arg in SEEDING]
    return any(isinstance(seed, ast.Constant) or (isinstance(seed, ast.Name) and seed.id.isupper()) for seed in seeds)
