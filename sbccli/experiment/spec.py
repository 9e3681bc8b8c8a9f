"""A loaded experiment: plain frozen records, with every file read and every expression parsed."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final, Literal

from sbccli.errors import Location
from sbccli.experiment.data import Data
from sbccli.experiment.file_patterns import FilePattern
from sbccli.experiment.files import SourceFile
from sbccli.experiment.needs import Needs
from sbccli.experiment.selection import Selection
from sbccli.expressions.entry import Entry
from sbccli.expressions.expression import Expression
from sbccli.values import Values

DEFAULT = "default"
CODE = "code"
PYTHON = "python"
FILES = "files"
POSTERIOR = "posterior"
STANLI, CMDSTAN = "stanli", "cmdstan"
FROM_PATHFINDER: Final = "pathfinder"
type Inits = float | Values | Literal["pathfinder"]


@dataclass(frozen=True)
class PythonFunction:
    file: SourceFile
    name: str
    where: Location

    def __str__(self) -> str:
        return f"{self.file.path.name}:{self.name}"


type FitOrigin = PythonFunction | FilePattern
"""What messages name in place of a Stan program."""


@dataclass(frozen=True)
class StanSource:
    file: SourceFile
    include_paths: tuple[Path, ...]
    where: Location
    is_derived: bool = False
    """sbc wrote it, from a model of the user's."""


@dataclass(frozen=True)
class SimulatorSpec:
    where: Location
    covariates: tuple[Entry, ...] = ()
    prior: tuple[Entry, ...] = ()
    likelihood: tuple[Entry, ...] = ()
    python: SourceFile | None = None
    stan: StanSource | None = None
    replicate: dict[str, str] = field(default_factory=dict)
    model: StanSource | None = None
    """For `from_model`. In posterior mode, each arm's own takes its place."""
    files: FilePattern | None = None

    @property
    def entries(self) -> tuple[Entry, ...]:
        return (*self.covariates, *self.prior, *self.likelihood)

    @property
    def likelihood_steps(self) -> set[str]:
        """The entries of `likelihood` that another of them reads."""
        return {name for entry in self.likelihood for name in entry.names} & {entry.name for entry in self.likelihood}


@dataclass(frozen=True)
class PoolSpec:
    where: Location
    stacked: tuple[str, ...]
    sizes: dict[str, tuple[str, ...]]
    """Each count to add up, with the stacked variables that it counts."""
    renamed: dict[str, str]
    groups: dict[str, str]
    fresh: tuple[str, ...]
    python: PythonFunction | None
    replaces: bool = False
    """For `truth: posterior_mean`: the replicate stands alone."""
    is_derived: bool = False
    """The pooled program is derived from the model."""


@dataclass(frozen=True)
class LinearSpec:
    where: Location
    numbers: dict[str, Expression]
    names: tuple[str, ...]
    python: PythonFunction | None


@dataclass(frozen=True)
class DesignSpec:
    where: Location
    places: dict[str, Location]
    level: float
    gaps: dict[str, float]
    linear: LinearSpec | None
    decision: tuple[dict[str, float], float] | None
    """The contrast and the threshold."""
    experiment: tuple[dict[str, float], float] | None
    """The contrast and its standard error."""


@dataclass(frozen=True)
class FitSpec:
    method: str = "nuts"
    effort: str = "auto"
    """Empty unless the method is NUTS."""
    draws: int = 100
    timeout: float = 3600
    inits: Inits = 2
    options: dict[str, Any] = field(default_factory=dict)
    """Only those that the user gave, under cmdstanpy's names."""
    python: PythonFunction | None = None
    engine: str = STANLI
    base: FitSpec | None = None
    """The code test gives no posterior, nor do files for the observed data, so this fit supplies their truths."""
    files: FilePattern | None = None
    """The method is FILES also without them, if the datasets are only to be written."""


@dataclass(frozen=True)
class Arm:
    """One way to fit a scenario's datasets."""

    name: str
    where: Location
    model: StanSource | None
    fit: FitSpec
    data: Data
    """The scenario's, with the arm's changes."""
    own_data: dict[str, Location]
    """The names that the arm sets or deletes."""
    refit_model: StanSource | None
    """For the pooled data, if `model` will not do."""
    allow_mismatch: bool
    unused_data: dict[str, Location]


@dataclass(frozen=True)
class Scenario:
    """One source of datasets."""

    name: str
    data: Data
    simulator: SimulatorSpec
    arms: tuple[Arm, ...]
    pool: PoolSpec | None
    """None in prior mode."""
    design: DesignSpec

    @property
    def every_data(self) -> list[Data]:
        return [self.data, *(arm.data for arm in self.arms)]

    @property
    def stan_sources(self) -> list[StanSource]:
        """Those that run. An arm that Python fits may name a model that it has no use for."""
        arms = [arm for arm in self.arms if self.simulator.replicate or not arm.fit.python]
        of_arms = [source for arm in arms for source in (arm.model, arm.refit_model)]
        return [source for source in (self.simulator.stan, self.simulator.model, *of_arms) if source]

    @property
    def engine(self) -> str:
        """That of a Stan simulator, whose datasets all the arms share."""
        return CMDSTAN if {arm.fit.engine for arm in self.arms} == {CMDSTAN} else STANLI

    @property
    def timeout(self) -> float:
        return max((arm.fit.timeout for arm in self.arms), default=FitSpec.timeout)


@dataclass(frozen=True)
class Experiment:
    file: SourceFile
    resolved: dict[str, Any]
    """The file's content after the command line's changes."""
    named_paths: dict[tuple[str | int, ...], Path]
    """Each key of `resolved` that holds a path, and what it points to."""
    named_patterns: dict[tuple[str | int, ...], str]
    """Likewise for patterns of many files, which are not read along with the experiment."""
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
    split_by: dict[str, Expression]
    log_lik: str
    accept: Expression | None
    flat_prior: tuple[str, ...]
    baseline: str | None
    mode: str
    truth_from: str | None
    needs: Needs

    @property
    def expressions(self) -> list[Expression]:
        """Those outside the simulator."""
        return [*self.derived.values(), *self.split_by.values(), *filter(None, [self.accept])]

    @property
    def needs_fits(self) -> bool:
        return bool(self.scenarios[0].arms)
