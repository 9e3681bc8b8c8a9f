"""`simulator.files`: each file is one simulation."""

import itertools
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from sbccli.checks.context import CheckContext
from sbccli.errors import InputError, SimulationError
from sbccli.experiment.dataset_files import dataset_files, require_distinct_numbers
from sbccli.experiment.spec import Scenario
from sbccli.prior.datasets import PriorSource
from sbccli.runner.datasets import Dataset
from sbccli.simulators.file_simulator import FileSimulator
from sbccli.stats.rounding import Rounding, rounding_of
from sbccli.values import Values, is_plain

FILES_LOOKED_AT, NUMBERS_OF_EACH = 30, 2
FEW_DECIMALS = 6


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
    simulator = _after_first_files(FileSimulator(tuple(files), pattern.where, declared))
    if overridden := sorted(simulator.names & scenario.data.overrides.keys()):
        raise scenario.data.overrides[overridden[0]].error("the files have their own, so this would change nothing")
    if (rounding := simulator.rounding) and rounding.is_decimal and rounding.places <= FEW_DECIMALS:
        context.warnings.append(
            f"the numbers in `{pattern}` are rounded to {rounding.places} decimals, so a truth ties with any draw "
            "that rounds to it. In R's jsonlite, `digits = NA` keeps them whole"
        )
    return FileSource(scenario.name, experiment.seed, scenario.data, simulator, None)


def _after_first_files(simulator: FileSimulator) -> FileSimulator:
    """With what most of those have in common, so that a faulty first file costs only its own simulation."""
    problems: list[str] = []

    def read(sim: int) -> tuple[int, Values]:
        try:
            truths, rest = simulator.read(sim)
        except SimulationError as error:
            problems.append(str(error))
            return sim, {}
        return sim, rest | truths

    every = map(read, range(1, len(simulator.files) + 1))
    first = dict(itertools.islice(((sim, values) for sim, values in every if values), FILES_LOOKED_AT))
    if not first:
        raise InputError(problems[0]) if problems else simulator.where.error("its files hold no numbers")
    ((names, _),) = Counter(frozenset(values) for values in first.values()).most_common(1)
    example = next(sim for sim, values in first.items() if values.keys() == names)
    # Only a few of each variable, since long data may be rounded while the truths are not.
    numbers = [
        value.ravel()[:NUMBERS_OF_EACH]
        for values in first.values()
        for value in values.values()
        if is_plain(value) and value.dtype.kind == "f"
    ]
    return replace(simulator, names=names, example=example, rounding=rounding_of(np.concatenate([[], *numbers])))
