"""CmdStan notes which data file it fitted, and that can prove a fit to be of another dataset."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from sbccli.errors import InputError, Location
from sbccli.experiment.data import Data
from sbccli.experiment.files import read_file, shown_path
from sbccli.fitters.files.draws_file import DrawsFile
from sbccli.values import Values, is_plain

# A program that passes the data on may round them, as R's jsonlite does to four decimals.
TOLERANCE = 1e-4


def data_file_of(draws: DrawsFile) -> str:
    return draws.settings.get("file", "")


def require_own_name(path: str, data_file: str, sim: int, sims_by_name: Mapping[str, int]) -> None:
    """`sims_by_name` has the names that the data files of the simulations are known to have."""
    if (fitted := sims_by_name.get(os.path.basename(data_file), sim)) != sim:
        raise Location(shown_path(path)).error(
            f"it stands for simulation {sim}, but CmdStan fitted it to {data_file}, the data of simulation {fitted}",
            "give each fit the number of its dataset",
        )


def require_own_data(draws: DrawsFile, sim: int, data: Values, sims_by_name: Mapping[str, int]) -> None:
    path, where = data_file_of(draws), Location(draws.file.shown)
    if sims_by_name.get(os.path.basename(path)) != sim:
        return
    if name := first_difference(data, _written(Path(path))):
        raise where.error(
            f"CmdStan fitted it to {path}, which has another `{name}` than simulation {sim} of this experiment",
            "put back the seed, data and simulator that the file was written with, or simulate and fit again",
        )


def _written(path: Path) -> Values:
    try:
        return Data.of_file(read_file(path, Location(str(path))), Location(str(path))).values
    except InputError:
        # The path is as seen from wherever CmdStan ran.
        return {}


def first_difference(data: Values, written: Values) -> str | None:
    """Among the names that both have."""
    for name, ours in data.items():
        if name in written and is_plain(ours) and is_plain(theirs := written[name]) and ours.dtype.kind != "c":
            if ours.size != theirs.size:
                return name
            if not np.allclose(ours.ravel(), theirs.ravel(), TOLERANCE, TOLERANCE, equal_nan=True):
                return name
    return None
