"""`sbc report`, and any reading that adds to a report and has no options."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

import sbccli
from sbccli.cli.options import (
    Arms,
    Baseline,
    NoPlots,
    PlotFormat,
    PlotSize,
    Quantities,
    ReportPath,
    RunNumber,
    Scenarios,
    Workers,
    screen,
)


def report(
    folder: ReportPath,
    list_runs: Annotated[bool, typer.Option("--list", help="List the folder's runs, and write nothing.")] = False,
    number: RunNumber = None,
    arms: Arms = None,
    quantities: Quantities = None,
    scenarios: Scenarios = None,
    baseline: Baseline = None,
    folded: Annotated[
        bool, typer.Option("--folded", help="Draw the histogram and the ECDF of the folded PIT.")
    ] = False,
    without_divergent: Annotated[
        bool, typer.Option("--without-divergent", help="Score again without the fits that had divergences.")
    ] = False,
    workers: Workers = None,
    no_plots: NoPlots = False,
    format: PlotFormat = "png",
    size: PlotSize = None,
) -> None:
    """Rebuild the tables and plots of a run without fitting."""
    if list_runs:
        return _list_runs(folder)
    sbccli.load(folder, run=number).report(
        quantities=quantities,
        arms=arms,
        scenarios=scenarios,
        baseline=baseline,
        folded=folded,
        without_divergent=without_divergent,
        workers=workers,
        plots=not no_plots,
        format=format,
        size=size,
        progress=True,
    )


def _list_runs(folder: Path) -> None:
    from sbccli.api.stored_runs import list_runs

    rows = [["run", "last started", "command", "experiment", "fits", "verdict", "changes from the run above"]]
    for run in list_runs(folder):
        number, fits = f"{run['run']} *" if run["shown"] else str(run["run"]), f"{run['fits']:,} of {run['planned']:,}"
        rows.append([number, run["started"], run["command"], run["experiment"], fits, run["verdict"], run["changes"]])
    screen().columns(rows)
    screen().print(f"\n* is in the report now. To show another: sbc report {shlex.quote(str(folder))} --run K")


def adding_command_for(name: str) -> Callable[..., None]:
    def command(folder: ReportPath, number: RunNumber = None, no_plots: NoPlots = False) -> None:
        sbccli.load(folder, run=number).read(name, plots=not no_plots, progress=True)

    return command
