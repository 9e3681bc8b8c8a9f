"""`fit.files`: reading a fit in place of making it."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from sbccli.errors import InputError, Location, listing
from sbccli.experiment.file_patterns import FilePattern
from sbccli.experiment.files import read_file
from sbccli.fitters.base import WHOLE, Diagnostics, Fit, Fitter, Request, Status
from sbccli.fitters.diagnostics import STAN_TREEDEPTH, of_chains, of_resampled, rows_at_random
from sbccli.fitters.files.chains import Chains, read_chains
from sbccli.fitters.files.columns import DIVERGENT, LP, TREEDEPTH, model_variables
from sbccli.fitters.files.draws_file import DrawsFile
from sbccli.fitters.files.own_data import data_file_of, require_own_data
from sbccli.stan.rounding import without_rounding
from sbccli.stats.thinning import kept_rows, mixing
from sbccli.values import Array, Values, describe_shape

INDEPENDENT_METHODS = ("meanfield", "fullrank", "laplace")
# The ESS of fewer draws is too noisy to judge a table by, and it may be thinned already. The run as a whole shows
# whether such draws are correlated.
FEWEST_TO_JUDGE = 300


@dataclass(frozen=True)
class FileFitter(Fitter):
    origin: FilePattern
    draws: int
    paths: dict[int, list[str]] = field(default_factory=dict, repr=False)
    """By simulation. They are text, which a cluster leaves as it is."""
    sims_by_data_file: dict[str, int] = field(default_factory=dict, repr=False)
    expected: frozenset[str] = frozenset()
    """The variables that every fit must have."""
    parameter_types: dict[str, str] = field(default_factory=dict)
    """Of the model, if there is one."""

    def can_fit(self, sim: int) -> bool:
        return sim in self.paths

    def fit(self, request: Request) -> Fit:
        """Raises InputError if the files are proved to be of another dataset."""
        try:
            files = self.files_of(request.sim)
            fit = self._fit(files, request)
        except InputError as error:
            # The file may yet be completed or mended.
            return Fit(Diagnostics(Status.FAILED, str(error).replace("\nFix:", ";"), retry_on_resume=True))
        require_own_data(files[0], request.sim, request.data, self.sims_by_data_file)
        return fit

    def files_of(self, sim: int) -> list[DrawsFile]:
        if sim not in self.paths:
            raise self.origin.where.error(f"simulation {sim} has no file")
        files = [DrawsFile(read_file(Path(path), self.origin.where)) for path in self.paths[sim]]
        # Laplace's search for the mode leaves a file beside its draws.
        return [draws for draws in files if not draws.is_of_optimiser] or files

    def _fit(self, files: Sequence[DrawsFile], request: Request) -> Fit:
        first, where = files[0], Location(files[0].file.shown)
        method, chains = first.method, _chains_of(files, {*request.wanted, *self.parameter_types})
        if lacking := [name for name in sorted(self.expected - chains.variables.keys()) if _has_cells(name, request)]:
            raise where.error(f"it lacks `{lacking[0]}`, which other fits have")
        if not chains.variables.keys() & request.wanted:
            found, defined = listing(model_variables(first.columns)), listing(sorted(request.wanted))
            raise where.error(
                f"it has {found}, but the simulator defines {defined}",
                "give the truths the names that the fits have",
            )
        table = np.concatenate(chains.tables)
        if len(table) < self.draws:
            raise where.error(
                f"it has {len(table):,} draws, and {self.draws:,} are to be ranked",
                "lower `fit.draws`, or sample longer",
            )
        if np.isnan(table[:, chains.columns_of(request.wanted)]).all():
            raise where.error("all its draws are missing values")
        if method == "pathfinder":
            kept = table[rows_at_random(len(table), self.draws, request.seed)]
            diagnostics = of_resampled(kept)
        else:
            kept = table[kept_rows(len(table), self.draws)]
            diagnostics = (
                Diagnostics(Status.OK) if method in INDEPENDENT_METHODS else self._judged(first, chains, request)
            )
        posterior = {
            name: without_rounding(values, self.parameter_types.get(name, ""))
            for name, values in _shaped(chains, kept, request.wanted, request, where).items()
        }
        traced = chains.tables if request.replay_log else []
        return Fit(
            diagnostics,
            {WHOLE: posterior},
            [_shaped(chains, chain, {DIVERGENT, *request.wanted}, request, where) for chain in traced],
        )

    def _judged(self, draws: DrawsFile, chains: Chains, request: Request) -> Diagnostics:
        lengths, variables = sorted({len(chain) for chain in chains.tables}), chains.variables
        if len(lengths) > 1:
            raise Location(draws.file.shown).error(
                f"the chains have from {lengths[0]:,} to {lengths[-1]:,} draws, so one may be cut off"
            )
        parameters = [name for name in self.parameter_types if name in variables]
        columns = chains.columns_of([LP, *(parameters or sorted(request.wanted))])
        stacked = np.stack([chain.T[columns] for chain in chains.tables], axis=1)
        total = stacked[0].size
        found = of_chains(mixing(stacked), total, self.draws, request.ess_margin)
        # The data can settle a discrete parameter, and then its draws are not stuck.
        is_settled = draws.method is None and found.ess == 1 and (stacked == np.round(stacked[:, :1, :1])).all()
        if is_settled or (total < FEWEST_TO_JUDGE and draws.method is None):
            found = replace(found, status=Status.OK, message="", ess_for_rule=math.nan)
        if DIVERGENT in variables:
            found = replace(found, divergences=int((_column(chains, DIVERGENT) > 0).sum()))
        if TREEDEPTH in variables:
            depths = _column(chains, TREEDEPTH)
            # A table does not say what the limit was.
            deepest = draws.count("max_depth") or max(STAN_TREEDEPTH, depths.max())
            found = replace(found, treedepth_hits=int((depths >= deepest).sum()))
        return found


def _chains_of(files: Sequence[DrawsFile], wanted: Collection[str]) -> Chains:
    first, *others = files
    variables, tables = read_chains(first, wanted)
    for draws in others:
        where, more = Location(draws.file.shown), read_chains(draws, wanted).tables
        if (draws.columns, draws.method, data_file_of(draws)) != (first.columns, first.method, data_file_of(first)):
            raise where.error(f"it is not of the same fit as {first.file.shown}", "remove it, or narrow the pattern")
        if more and any(np.array_equal(more[0], table) for table in tables):
            raise where.error("it repeats the draws of another chain", "give each chain its own id or seed")
        tables += more
    return Chains(variables, tables)


def _column(chains: Chains, name: str) -> Array:
    return np.concatenate([chains.variables[name].values_in(chain) for chain in chains.tables])


def _has_cells(name: str, request: Request) -> bool:
    return 0 not in request.shapes.get(name, ())


def _shaped(chains: Chains, table: Array, names: Collection[str], request: Request, where: Location) -> Values:
    found = {name: variable.values_in(table) for name, variable in chains.variables.items() if name in names}
    for name in found.keys() & request.shapes.keys():
        shape, true = found[name].shape[1:], request.shapes[name]
        # R does not tell a number from a vector of length one.
        if [length for length in shape if length != 1] != [length for length in true if length != 1]:
            raise where.error(f"`{name}` is {describe_shape(shape)} here, but its truth is {describe_shape(true)}")
        found[name] = found[name].reshape(len(table), *true)
    return found
