"""Options that several commands share."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sbccli.api.arguments import MAX_WORKERS
from sbccli.readings.registry import READINGS
from sbccli.report.plot_style import FORMATS

if TYPE_CHECKING:
    from sbccli.report.terminal import Screen

ExperimentPath = Annotated[
    Path, typer.Argument(metavar="FILE", help="The experiment, in YAML; or a Stan program, with --data.")
]
Data = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The observed data of a Stan program, as JSON, a table or an R dump."),
]
Budget = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Choose n_sims so that the fits take about this long, as in 10m or 8h."),
]
ReportPath = Annotated[Path, typer.Argument(metavar="REPORT", help="The report folder of a run.")]
RunNumber = Annotated[
    int | None,
    typer.Option("--run", metavar="K", help="This run of the folder; see `sbc report --list`.  [default: the latest]"),
]
Quantities = Annotated[
    list[str] | None, typer.Option("--quantity", metavar="NAME", help="Show this name or glob; may be repeated.")
]
Arms = Annotated[list[str] | None, typer.Option("--arm", metavar="NAME", help="Only this arm; may be repeated.")]
Baseline = Annotated[str | None, typer.Option(metavar="NAME", help="Compare the other arms with this one.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The report folder.  [default: reports/<file stem>]")]
NSims = Annotated[int | None, typer.Option(metavar="N", help="Replaces the file's n_sims.")]
Seed = Annotated[int | None, typer.Option(metavar="N", help="Replaces the file's seed.")]
Workers = Annotated[
    int | None, typer.Option(min=1, max=MAX_WORKERS, metavar="N", help="Processes.  [default: the usable cores]")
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
_COMMANDS = "|".join(name for name, entry in READINGS.items() if entry.takes_experiment)
ForCommand = Annotated[
    str | None, typer.Option("--for", metavar=_COMMANDS, help="The command that it is for.  [default: the likeliest]")
]
NoPlots = Annotated[bool, typer.Option("--no-plots", help="Write the tables and the page, but draw nothing.")]
PlotFormat = Annotated[str, typer.Option("--format", metavar="|".join(FORMATS), help="Of the files in plots/.")]
PlotSize = Annotated[
    str | None, typer.Option("--size", metavar="W[xH]", help="Of each plot, in inches, or as in 17cm or 170x120mm.")
]
Fresh = Annotated[bool, typer.Option("--fresh", help="Discard all runs in the report folder, and start again.")]


class VerdictExit(BaseException):
    """Carries the verdict past typer, so that its exit code cannot be confused with one of typer's own."""

    def __init__(self, exit_code: int) -> None:
        self.exit_code = exit_code


def screen() -> Screen:
    from sbccli.report.terminal import Screen

    return Screen(sys.stdout)
