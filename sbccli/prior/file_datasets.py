"""`simulator.files`: each file is one simulation."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sbccli.checks.context import CheckContext
from sbccli.errors import InputError, SimulationError
from sbccli.experiment.dataset_files import dataset_files, require_distinct_numbers
from sbccli.experiment.file_patterns import FilePattern
from sbccli.experiment.spec import Scenario
from sbccli.prior.datasets import PriorSource
from sbccli.runner.datasets import Dataset
from sbccli.simulators.file_simulator import FileSimulator
from sbccli.stats.rounding import Rounding, rounding_of
from sbccli.values import Values, is_plain, shapes_of

MIN_FILES, MAX_FILES, MAX_NUMBERS = 5, 300, 300_000
# Fewer numbers or places are more likely a grid of values than rounding.
MIN_NUMBERS, FEWEST_PLACES, FEW_DECIMALS = 20, 3, 6
# Of a variable's values. Ties make up for any rounding in ranks, but a density at a bound is far from that beside it.
MAX_ROUNDED_AWAY = 0.003


@dataclass(frozen=True)
class FileSource(PriorSource):
    simulator: FileSimulator

    @property
    def size(self) -> int:
        return len(self.simulator.files)

    @property
    def rounding(self) -> Rounding | None:
        return self.simulator.rounding

    def draw(self, sim: int, purpose: str = "dataset", truth: Values | None = None) -> Dataset:
        """There are no others, so pilots use the first datasets too. All that they keep is a metric or step size."""
        truths, rest = self.simulator.read(sim if purpose == "dataset" else (sim - 1) % self.size + 1)
        return Dataset(rest | truths)


def file_source(context: CheckContext, scenario: Scenario) -> FileSource:
    experiment, pattern = context.experiment, scenario.simulator.files
    assert pattern
    files = dataset_files(pattern)
    if not files:
        raise pattern.where.error(f"no file matches `{pattern}`", "paths start from the experiment's folder")
    require_distinct_numbers(pattern, files)
    if experiment.n_sims > len(files):
        raise experiment.places["n_sims"].error(
            f"it is {experiment.n_sims:,}, but `{pattern}` has only {len(files):,} datasets, and each is used once",
            "remove `n_sims` to use them all",
        )
    if experiment.n_sims < len(files):
        context.warnings.append(f"only the first {experiment.n_sims:,} of {len(files):,} in `{pattern}` are used")
    interfaces = [context.describe(source).interface for source in scenario.stan_sources]
    declared = {
        name: one for found in interfaces for name, one in (found.inputs | found.outputs).items() if one.is_plain
    }
    dimensions = {name: one.dimensions for name, one in declared.items()}
    simulator = FileSimulator(tuple(files), pattern.where, declared, dimensions)
    first = _first_datasets(simulator)
    simulator = _like_most(simulator, first)
    if overridden := sorted(simulator.names & scenario.data.overrides.keys()):
        raise scenario.data.overrides[overridden[0]].error("the files have their own, so this would change nothing")
    if (rounding := simulator.rounding) and rounding.is_decimal and rounding.places <= FEW_DECIMALS:
        data = {name for found in interfaces for name in found.inputs}
        _require_kept_off_bounds(pattern, rounding, list(first.values()), data)
        context.warnings.append(
            f"the numbers in `{pattern}` are rounded to {rounding.places} decimals, so a truth ties with any draw "
            "that rounds to it. In R's jsonlite, `digits = NA` keeps them whole"
        )
    return FileSource(scenario.name, experiment.seed, scenario.data, simulator, None)


def _first_datasets(simulator: FileSimulator) -> dict[int, Values]:
    found: dict[int, Values] = {}
    problems, numbers = [], 0
    for sim in range(1, len(simulator.files) + 1):
        try:
            truths, rest = simulator.read(sim)
        except SimulationError as error:
            problems.append(str(error))
            continue
        if truths or rest:
            found[sim] = rest | truths
            numbers += sum(map(math.prod, shapes_of(found[sim]).values()))
        if len(found) >= (MIN_FILES if numbers > MAX_NUMBERS else MAX_FILES):
            break
    if not found:
        raise InputError(problems[0]) if problems else simulator.where.error("its files hold no numbers")
    return found


def _like_most(simulator: FileSimulator, first: Mapping[int, Values]) -> FileSimulator:
    """With what most of the first files have in common, so that a faulty one costs only its own simulation."""
    ((names, _),) = Counter(frozenset(values) for values in first.values()).most_common(1)
    example = next(sim for sim, values in first.items() if values.keys() == names)
    # R writes a vector of length one as a number.
    vectors = {
        name: 1
        for values in first.values()
        for name, shape in shapes_of(values).items()
        if len(shape) == 1 and shape != (1,)
    }
    reals = [
        value for values in first.values() for value in values.values() if is_plain(value) and value.dtype.kind == "f"
    ]
    rounding = rounding_of(np.concatenate([[], *(value.ravel()[:2] for value in reals)]), MIN_NUMBERS)
    return replace(
        simulator,
        dimensions=vectors | simulator.dimensions,
        names=names,
        example=example,
        rounding=rounding if rounding and rounding.places >= FEWEST_PLACES else None,
    )


def _require_kept_off_bounds(
    pattern: FilePattern, rounding: Rounding, datasets: Sequence[Values], data: Collection[str]
) -> None:
    unit = 10.0**-rounding.places
    for name in sorted(shapes_of(datasets[0]).keys() - set(data)):
        own = [values[name].real for values in datasets if name in values and is_plain(values[name])]
        if len({value.shape for value in own}) == 1:
            # A cell that never changes, as in a correlation matrix, was not rounded to its value.
            own = [np.array(own)[:, np.ptp(own, axis=0) > 0]]
        cells = np.concatenate([value.ravel() for value in own])
        lost = np.abs(cells) < unit / 2
        if len(cells) and 0 <= cells.min() <= cells.max() <= 1:
            lost |= cells == 1
        if (cells != np.round(cells)).any() and lost.sum() > max(1, MAX_ROUNDED_AWAY * len(cells)):
            raise pattern.where.error(
                f"the numbers in `{pattern}` are rounded to {rounding.places} decimals, which is too coarse for "
                f"`{name}`: {lost.mean():.1%} of its values cannot be told from 0 or 1, and a correct fit could fail",
                "write all the digits; in R's jsonlite, with `digits = NA`",
            )
