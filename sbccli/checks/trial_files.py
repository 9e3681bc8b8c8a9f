"""Reading the first fits from files before the run, to learn their shapes, their method and their digits."""

import itertools
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sbccli.checks.file_headers import MAX_TRIES, usual_variables, without_cells
from sbccli.checks.trial_fit import TrialFit
from sbccli.errors import InputError, SimulationError, listing
from sbccli.experiment.spec import FILES
from sbccli.fitters.base import WHOLE, Diagnostics, Fit, Request, Status
from sbccli.fitters.files.fitter import FileFitter
from sbccli.runner.datasets import Dataset, Source
from sbccli.stats.pairing import share_random_numbers
from sbccli.stats.rounding import Rounding, rounding_of
from sbccli.values import Array, Values, cell_columns, shapes_of

FITS_COMPARED, MIN_NUMBERS = 3, 3
# In units of the last digit that is written.
SMALLEST_SD = 2
NO_FILES_YET = TrialFit(Fit(Diagnostics(Status.OK), {WHOLE: {}}), frozenset(), (), {}, [], 0.0, FILES)


class _Read(NamedTuple):
    sim: int
    dataset: Dataset
    posterior: Values
    seconds: float


def try_files(
    fitter: FileFitter, source: Source, must_agree: Callable[[str], bool], also: Collection[str] = ()
) -> tuple[Dataset, TrialFit]:
    """One fit with the variables that most have: those with a truth, and `also` these.

    `must_agree` tells whether a variable has to have the shape of its truth.
    """
    problems: list[str] = []
    usual, sims, anywhere = usual_variables(fitter, source)

    def attempt(sim: int) -> _Read | None:
        try:
            dataset, start = source.draw(sim), time.perf_counter()
        except SimulationError as error:
            problems.append(str(error))
            return None
        shapes = {name: shape for name, shape in shapes_of(dataset.values).items() if must_agree(name)}
        data = dataset.values if source.draws_alone(sim) else {}
        fit = fitter.fit(Request(data, 0, {*dataset.values, *also}, sim=sim, shapes=shapes))
        if not fit.posteriors:
            problems.append(fit.diagnostics.message)
            return None
        return _Read(sim, dataset, fit.posteriors[WHOLE], time.perf_counter() - start)

    found = list(itertools.islice(filter(None, map(attempt, sims[:MAX_TRIES])), FITS_COMPARED))
    if not found:
        raise InputError(f"{fitter.origin.where}: none of the first {len(problems)} fits can be used: {problems[0]}")
    sim, dataset, posterior, _ = found[0]
    written = np.concatenate([_as_written(fitter, one.sim, posterior) for one in found])
    rounding = rounding_of(written, MIN_NUMBERS)
    # Large numbers may have been rounded to whole ones.
    if coarsest := Rounding(0, is_decimal=True) if (written == np.round(written)).all() else rounding:
        scored = {name: draws for name, draws in posterior.items() if must_agree(name)}
        _require_fine_enough(fitter, coarsest, dataset, scored)
    empty = {name: np.zeros((fitter.draws, *dataset.values[name].shape)) for name in usual & without_cells(dataset)}
    return dataset, replace(
        NO_FILES_YET,
        fit=Fit(Diagnostics(Status.OK), {WHOLE: posterior | empty}),
        seconds=min(one.seconds for one in found),
        method=fitter.files_of(sim)[0].method or FILES,
        rounding=rounding,
        without_truth=sorted(anywhere - dataset.values.keys() - posterior.keys()),
        shares_seed=share_random_numbers([_first_cells(one.posterior) for one in found]),
    )


def _as_written(fitter: FileFitter, sim: int, names: Collection[str]) -> Array:
    """Before a simplex is made to sum to one."""
    draws = fitter.files_of(sim)[0]
    return draws.numbers([at for at, cell in enumerate(draws.cells) if cell.partition("[")[0] in names]).ravel()


def _first_cells(posterior: Values) -> dict[str, Array]:
    return {
        name: cell_columns(draws)[:, 0] for name, draws in posterior.items() if draws.dtype != object and draws.size
    }


def _require_fine_enough(fitter: FileFitter, rounding: Rounding, dataset: Dataset, posterior: Values) -> None:
    for name in sorted(posterior.keys() & shapes_of(dataset.values).keys()):
        truth, sd = dataset.values[name].real, posterior[name].real.std(axis=0)
        with np.errstate(all="ignore"):
            unit = 2 * rounding.largest_error(truth)
            # A truth that needs no more digits than the draws have may be discrete.
            is_finer = np.abs(truth / unit - np.round(truth / unit)) > 1e-3
        if (is_finer & (np.ptp(posterior[name].real, axis=0) > 0) & (sd < SMALLEST_SD * unit)).any():
            raise fitter.origin.where.error(
                f"the draws have {rounding.places} {'decimals' if rounding.is_decimal else 'digits'}, which is too "
                f"coarse for the posterior of `{name}`, so a correct fit could fail",
                "write more digits, as with CmdStan's `sig_figs`, or list it under `exclude`",
            )


def not_in_files(fitter: FileFitter, names: Collection[str]) -> list[str]:
    """A warning, if there are such truths."""
    return [f"all or most of `{fitter.origin}` lack {listing(names)}, which is therefore not tested"] if names else []
