"""`sbc run`, and the other commands that take an experiment."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from sbccli.api.arguments import Options
from sbccli.api.commands import execute
from sbccli.cli.options import (
    Budget,
    Data,
    ExperimentPath,
    Fresh,
    NoPlots,
    NSims,
    Out,
    PlotFormat,
    PlotSize,
    Scenarios,
    Scheduler,
    Seed,
    Settings,
    VerdictExit,
    Workers,
)
from sbccli.cli.signals import terminal
from sbccli.readings.registry import MAIN

ExperimentOrReport = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="The experiment, in YAML; a Stan program; or a run's report folder, to reuse its fits."
    ),
]


def run(
    file: ExperimentPath,
    data: Data = None,
    out: Out = None,
    n_sims: NSims = None,
    budget: Budget = None,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    settings: Settings = None,
    scenarios: Scenarios = None,
    no_plots: NoPlots = False,
    format: PlotFormat = "png",
    size: PlotSize = None,
    fresh: Fresh = False,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop as soon as a failure is beyond doubt.")] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the verdict as JUnit XML.")] = None,
) -> None:
    command = command_for(MAIN, fail_fast=fail_fast, junit=junit)
    command(
        file, data, out, n_sims, budget, seed, workers, scheduler, settings, scenarios, no_plots, format, size, fresh
    )


def command_for(name: str, **own_options: object) -> Callable[..., None]:
    def command(
        file: ExperimentOrReport,
        data: Data = None,
        out: Out = None,
        n_sims: NSims = None,
        budget: Budget = None,
        seed: Seed = None,
        workers: Workers = None,
        scheduler: Scheduler = None,
        settings: Settings = None,
        scenarios: Scenarios = None,
        no_plots: NoPlots = False,
        format: PlotFormat = "png",
        size: PlotSize = None,
        fresh: Fresh = False,
    ) -> None:
        if scheduler is not None:
            # What matters of Dask's troubles is said in our own words.
            logging.disable()
            warnings.filterwarnings("ignore", module="distributed")
        options: Options = {"out": out, "n_sims": n_sims, "seed": seed, "workers": workers, "scheduler": scheduler}
        options |= {"set": settings, "scenarios": scenarios, "plots": not no_plots, "fresh": fresh}
        options |= {"data": data, "budget": budget, "format": format, "size": size, "progress": terminal()}
        raise VerdictExit(execute(name, file, own_options, **options).exit_code)

    return command
