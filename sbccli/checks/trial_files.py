"""Reading the first fits from files before the run: nothing else tells which quantities they have."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from sbccli.checks.trial_fit import TrialFit
from sbccli.errors import InputError, SimulationError, listing
from sbccli.experiment.spec import FILES
from sbccli.fitters.base import WHOLE, Diagnostics, Fit, Request, Status
from sbccli.fitters.files.columns import model_variables
from sbccli.fitters.files.fitter import FileFitter
from sbccli.runner.datasets import Dataset, Source
from sbccli.stats.rounding import rounding_of
from sbccli.values import shapes_of

FITS_COMPARED, MAX_TRIES = 3, 50
NO_FILES_YET = TrialFit(Fit(Diagnostics(Status.OK), {WHOLE: {}}), frozenset(), (), {}, [], 0.0, FILES)


def try_files(
    fitter: FileFitter, source: Source, must_agree: Callable[[str], bool], also: Collection[str] = ()
) -> tuple[Dataset, TrialFit]:
    """The variables with a truth, and `also` those. It gives a fit that has the same ones as most.

    `must_agree` tells whether a variable has to have the shape of its truth.
    """
    problems: list[str] = []

    def attempt(sim: int) -> tuple[Dataset, TrialFit] | None:
        try:
            dataset, start = source.draw(sim), time.perf_counter()
        except SimulationError as error:
            problems.append(str(error))
            return None
        shapes = {name: shape for name, shape in shapes_of(dataset.values).items() if must_agree(name)}
        fit = fitter.fit(Request({}, 0, {*dataset.values, *also}, sim=sim, shapes=shapes))
        if not fit.posteriors:
            problems.append(fit.diagnostics.message)
            return None
        return dataset, _described(replace(NO_FILES_YET, fit=fit, seconds=time.perf_counter() - start), fitter, sim)

    found = list(itertools.islice(filter(None, map(attempt, sorted(fitter.paths)[:MAX_TRIES])), FITS_COMPARED))
    if not found:
        raise InputError(f"{fitter.origin.where}: none of the first {len(problems)} fits can be used: {problems[0]}")
    names = [frozenset(trial.fit.posteriors[WHOLE]) for _, trial in found]
    counts = Counter(names)
    dataset, trial = found[names.index(max(counts, key=lambda own: (counts[own], len(own))))]
    # The first has paid for imports.
    return dataset, replace(trial, seconds=min(other.seconds for _, other in found))


def _described(trial: TrialFit, fitter: FileFitter, sim: int) -> TrialFit:
    draws, posterior = fitter.files_of(sim)[0], trial.fit.posteriors[WHOLE]
    # These are as the file has them, before a simplex is made to sum to one.
    numbers = draws.numbers([at for at, cell in enumerate(draws.cells) if cell.partition("[")[0] in posterior])
    return replace(
        trial,
        method=draws.method or FILES,
        rounding=rounding_of(np.ravel(numbers)),
        without_truth=[name for name in model_variables(draws.columns) if name not in posterior],
    )


def not_in_files(fitter: FileFitter, names: Collection[str]) -> list[str]:
    """A warning, if there are such truths."""
    return [f"`{fitter.origin}` has no draws of {listing(names)}, which is therefore not tested"] if names else []
