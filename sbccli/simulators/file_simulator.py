"""Datasets that were simulated elsewhere, each with its truths."""

from dataclasses import dataclass, field
from pathlib import Path

from numpy.random import Generator

from sbccli.errors import InputError, Location, SimulationError
from sbccli.experiment.data import Data, read_json, unboxed
from sbccli.experiment.dataset_files import DatasetFiles
from sbccli.experiment.files import read_file
from sbccli.simulators.base import Density, FitView, NoDensityError
from sbccli.stan.declarations import Declared
from sbccli.stan.rounding import without_rounding
from sbccli.stats.rounding import Rounding
from sbccli.values import Values

# One file may hold the truths and the data as two objects. The second pair is what R's package SBC calls them.
HALVES = (("truth", "data"), ("variables", "generated"))
NO_DENSITY = "datasets from files come without a density"


@dataclass(frozen=True)
class FileSimulator:
    files: tuple[DatasetFiles, ...] = field(repr=False)
    where: Location
    declared: dict[str, Declared]
    """The plain variables of the models that are fitted."""
    dimensions: dict[str, int]
    names: frozenset[str] = frozenset()
    """What every dataset must have."""
    example: int = 1
    rounding: Rounding | None = None

    def read(self, sim: int) -> tuple[Values, Values]:
        """The truths, if the files set them apart, and all else. Raises SimulationError."""
        try:
            truth, rest = self._halves(self.files[sim - 1])
            if lacking := sorted(self.names - truth.values.keys() - rest.values.keys()):
                truth.require_numbers(lacking)
                rest.require_numbers(lacking)
                raise Location(self.files[sim - 1].shown).error(f"it lacks `{lacking[0]}`, which other files have")
        except InputError as error:
            # The file may yet be completed or mended.
            raise SimulationError(error.problem.partition("\n")[0], is_transient=True) from None
        return self._as_declared(truth), self._as_declared(rest)

    def _halves(self, files: DatasetFiles) -> tuple[Data, Data]:
        file = read_file(Path(files.path), self.where)
        if files.truth:
            return Data.of_file(read_file(Path(files.truth), self.where), self.where), Data.of_file(file, self.where)
        if file.path.suffix.lower() != ".json":
            return Data(), Data.of_file(file, self.where)
        content = read_json(file)
        for truth, data in HALVES:
            if isinstance(content.get(truth), dict) and isinstance(content.get(data), dict):
                return Data.of_content(unboxed(content[truth]), file), Data.of_content(unboxed(content[data]), file)
        return Data(), Data.of_content(unboxed(content), file)

    def _as_declared(self, data: Data) -> Values:
        data.read_as_declared(self.dimensions)
        values = dict(sorted(data.values.items()))
        if self.rounding:
            for name in values.keys() & self.declared.keys():
                error = float(self.rounding.largest_error(values[name]).max(initial=0))
                values[name] = without_rounding(values[name], self.declared[name].type, error)
        return values

    def prior(self, rng: Generator) -> Values:
        """Of one file, as is `likelihood`. They show the checks which names there are."""
        return self.read(self.example)[0]

    def likelihood(self, rng: Generator, params: Values) -> Values:
        return self.read(self.example)[1]

    def log_likelihood(self, view: FitView) -> Density:
        raise NoDensityError(NO_DENSITY)

    def log_joint(self, view: FitView) -> Density:
        raise NoDensityError(NO_DENSITY)
