"""A loaded experiment: plain frozen records, with every file read and every expression parsed."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sbccli.errors import Location
from sbccli.experiment.data import Data
from sbccli.experiment.files import SourceFile
from sbccli.experiment.selection import Selection
from sbccli.expressions.entry import Entry
from sbccli.expressions.expression import Expression
from sbccli.values import Values

DEFAULT = "default"


@dataclass(frozen=True)
class StanSource:
    file: SourceFile
    include_paths: tuple[Path, ...]
    where: Location


@dataclass(frozen=True)
class SimulatorSpec:
    where: Location
    covariates: tuple[Entry, ...] = ()
    prior: tuple[Entry, ...] = ()
    likelihood: tuple[Entry, ...] = ()
    python: SourceFile | None = None
    stan: StanSource | None = None

    @property
    def entries(self) -> tuple[Entry, ...]:
        return (*self.covariates, *self.prior, *self.likelihood)


@dataclass(frozen=True)
class FitSpec:
    method: str = "nuts"
    effort: str = "auto"
    draws: int = 100
    timeout: float = 3600
    inits: float | Values = 2
    options: dict[str, Any] = field(default_factory=dict)
    """Only those that the user gave, under cmdstanpy's names."""


@dataclass(frozen=True)
class Arm:
    """One way to fit a scenario's datasets."""

    name: str
    model: StanSource
    fit: FitSpec


@dataclass(frozen=True)
class Scenario:
    """One source of datasets."""

    name: str
    data: Data
    simulator: SimulatorSpec
    arms: tuple[Arm, ...]


@dataclass(frozen=True)
class Experiment:
    file: SourceFile
    resolved: dict[str, Any]
    """The file's content after the command line's changes."""
    named_paths: dict[tuple[str | int, ...], Path]
    """Each key of `resolved` that holds a path, and what it points to."""
    files: tuple[SourceFile, ...]
    places: dict[str, Location]
    """Where each top-level key is written."""
    scenarios: tuple[Scenario, ...]
    n_sims: int
    seed: int
    alpha: float
    level: float
    bins: int | None
    selection: Selection
    derived: dict[str, Expression]
    log_lik: str
    accept: Expression | None
    flat_prior: tuple[str, ...]
