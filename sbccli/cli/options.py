"""Options that several commands share."""

import importlib.util
import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from sbccli.errors import Exit, InputError

if TYPE_CHECKING:
    from sbccli.engine.executor import Executor

PLOTTING = "sbccli.report.plots"

ExperimentPath = Annotated[Path, typer.Argument(metavar="FILE", help="The experiment, in YAML.")]
ReportPath = Annotated[Path, typer.Argument(metavar="REPORT", help="The report directory of a run.")]
RunNumber = Annotated[
    int | None,
    typer.Option(
        "--run", metavar="K", help="This run of the directory; see `sbc report --list`.  [default: the latest]"
    ),
]
Arms = Annotated[list[str] | None, typer.Option("--arm", metavar="NAME", help="Only this arm; may be repeated.")]
Baseline = Annotated[str | None, typer.Option(metavar="NAME", help="Compare the other arms with this one.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The report directory.  [default: reports/<file stem>]")]
NSims = Annotated[int | None, typer.Option(metavar="N", help="Replaces the file's n_sims.")]
Seed = Annotated[int | None, typer.Option(metavar="N", help="Replaces the file's seed.")]
Workers = Annotated[
    int | None, typer.Option(min=1, max=4096, metavar="N", help="Processes.  [default: the usable cores]")
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in fit.adapt_delta=0.99.")
]
Scenarios = Annotated[
    list[str] | None,
    typer.Option("--scenario", metavar="NAME", help="Only this scenario, glob or axis=label; may be repeated."),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Fit on this Dask cluster, as in tcp://host:8786.")
]
NoPlots = Annotated[bool, typer.Option("--no-plots", help="Write the tables and the page, but draw nothing.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Discard all runs in the report directory, and start again.")]


def all_settings(
    settings: list[str] | None, n_sims: int | None, seed: int | None, scenarios: list[str] | None
) -> list[str]:
    shorthands = {
        "n_sims": n_sims,
        "seed": seed,
        "scenarios": json.dumps(scenarios, ensure_ascii=False) if scenarios else None,
    }
    return [*(settings or []), *(f"{key}={value}" for key, value in shorthands.items() if value is not None)]


class VerdictExit(BaseException):
    """Carries the verdict past typer, so that its exit code cannot be confused with one of typer's own."""

    def __init__(self, exit_code: Exit) -> None:
        self.exit_code = exit_code


@dataclass(frozen=True)
class Request:
    """A looping command with its options."""

    command: str
    file: Path
    out: Path | None
    settings: list[str]
    workers: int | None
    scheduler: str | None
    plots: bool
    fresh: bool = False

    @property
    def experiment(self) -> Path:
        """A report directory stands for the copy of its experiment."""
        if self.command not in ("design", "bias") or not self.file.is_dir():
            return self.file
        if self.out or not (self.file / "inputs" / "experiment.yaml").is_file():
            raise InputError(
                f"{self.file} is a folder\nFix: give an experiment file, or the directory of a run without --out"
            )
        return self.file / "inputs" / "experiment.yaml"

    @property
    def folder(self) -> Path:
        return self.file if self.experiment != self.file else self.out or Path("reports", self.file.stem)

    @contextmanager
    def executors(self) -> Iterator[tuple["Executor", "Executor | None"]]:
        """For the fits, and for the plots if they are wanted."""
        from sbccli.engine.pool import LocalPool, usable_cores

        if self.scheduler is None:
            # Its workers load their libraries while this process loads its own and checks the experiment.
            with LocalPool(self.workers or usable_cores()) as pool:
                yield pool, pool if self.plots else None
            return
        if not self.scheduler.strip():
            raise InputError("--scheduler: the address is empty\nFix: write it as in tcp://host:8786")
        if not importlib.util.find_spec("distributed"):
            raise InputError("--scheduler needs Dask\nFix: pip install 'sbccli[dask]'")
        from sbccli.engine.cluster.executor import Cluster
        from sbccli.report.terminal import say

        with (
            Cluster(self.scheduler, say) as cluster,
            closing(LocalPool(self.workers or usable_cores(), PLOTTING)) as pool,
        ):
            yield cluster, pool if self.plots else None

    def finish(self, code: Exit) -> NoReturn:
        raise VerdictExit(code)
