"""From one file of draws to its chains."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from sbccli.errors import Location
from sbccli.fitters.files.columns import DIVERGENT, LP, TREEDEPTH, Variable, variables_in
from sbccli.fitters.files.draws_file import DrawsFile
from sbccli.fitters.files.long_table import is_long, widened
from sbccli.values import Array

# As R's posterior, ArviZ and cmdstanpy call them.
CHAIN_COLUMNS = (".chain", "chain", "chain__")
ITERATION_COLUMNS = (".iteration", "draw", "iter__")
_CHAIN_AND_DRAW = re.compile(r'"\(([0-9]+), [0-9]+\)"')


class Chains(NamedTuple):
    variables: dict[str, Variable]
    """Those that were read, with their columns in `tables`."""
    tables: list[Array]

    def columns_of(self, names: Iterable[str]) -> list[int]:
        return [column for name in names if name in self.variables for column in self.variables[name].columns.flat]


def read_chains(draws: DrawsFile, wanted: Collection[str]) -> Chains:
    """Of the `wanted` variables those that it has, and the sampler's own."""
    where = Location(draws.file.shown)
    draws.require_whole()
    if ".log_weight" in draws.columns:
        raise where.error("its draws have weights", "resample them first, as with `posterior::resample_draws`")
    if len(draws.draw_lines) < 2:
        raise where.error("it has fewer than two draws")
    variables = _chosen(variables_in(draws.columns), {*wanted, LP, DIVERGENT, TREEDEPTH}, where)
    keys = _chain_and_iteration(draws.columns)
    columns = sorted({*keys, *(column for found in variables.values() for column in found.columns.flat)})
    if not columns:
        return Chains({}, [])
    table = draws.numbers(columns)
    variables = {name: one._replace(columns=np.searchsorted(columns, one.columns)) for name, one in variables.items()}
    places = table[:, np.searchsorted(columns, keys)] if keys else _chains_in_row_names(draws)
    if len(keys) == 2 and is_long(places):
        variables, table, places = widened(draws, variables, table, places)
    elif draws.cells.count("") > 1:
        # ArviZ adds a row without a posterior for each further draw of another group, such as the prior.
        has_posterior = ~np.isnan(table[:, Chains(variables, []).columns_of(wanted)]).all(axis=1)
        table, places = table[has_posterior], places[has_posterior]
    order = np.lexsort(places.T[::-1])
    starts = np.flatnonzero(np.diff(places[order, 0])) + 1
    return Chains(variables, np.split(table[order], starts))


def _chosen(every: dict[str, Variable | None], names: Collection[str], where: Location) -> dict[str, Variable]:
    chosen = {}
    for name, variable in every.items():
        if name in names:
            if variable is None:
                raise where.error(
                    f"some columns of `{name}` are missing, are there twice, or do not show their index",
                    "write each element once; in ArviZ, leave `include_index` on",
                )
            chosen[name] = variable
    return chosen


def _chain_and_iteration(columns: tuple[str, ...]) -> list[int]:
    """The places of these two columns. Iterations count only within chains."""
    chain = [columns.index(name) for name in CHAIN_COLUMNS if name in columns]
    iteration = [columns.index(name) for name in ITERATION_COLUMNS if name in columns]
    return [chain[0], *iteration[:1]] if chain else []


def _chains_in_row_names(draws: DrawsFile) -> Array:
    """ArviZ may name its rows `(chain, draw)`. Any other file is one chain."""
    if not _CHAIN_AND_DRAW.match(draws.lines[draws.draw_lines[0]]):
        return np.zeros((len(draws.draw_lines), 1))
    names = (_CHAIN_AND_DRAW.match(draws.lines[at]) for at in draws.draw_lines)
    return np.array([[int(name[1]) if name else -1] for name in names])
