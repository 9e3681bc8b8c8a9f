"""`sbc run`."""

from pathlib import Path
from typing import Annotated

import typer

from sbccli.cli.check import checked_plan
from sbccli.cli.options import (
    ExperimentPath,
    Fresh,
    NoPlots,
    NSims,
    Out,
    Request,
    Scenarios,
    Scheduler,
    Seed,
    Settings,
    Workers,
    all_settings,
)
from sbccli.errors import Exit


def run(
    file: ExperimentPath,
    out: Out = None,
    n_sims: NSims = None,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    settings: Settings = None,
    scenarios: Scenarios = None,
    no_plots: NoPlots = False,
    fresh: Fresh = False,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop as soon as a failure is beyond doubt.")] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the verdict as JUnit XML.")] = None,
) -> None:
    """Run an experiment: is the posterior calibrated? Running it again resumes."""
    request = Request(
        "run", file, out, all_settings(settings, n_sims, seed, scenarios), workers, scheduler, not no_plots, fresh
    )
    with request.executors() as (executor, painter):
        from sbccli.cli.fitting import calibrate
        from sbccli.engine.folder import check_usable, open_folder
        from sbccli.experiment.load import load_experiment
        from sbccli.report.junit import clear_junit

        if junit:
            clear_junit(junit)
        check_usable(request.folder)
        plan = checked_plan(load_experiment(file, request.settings))
        with open_folder(request.folder, fresh=fresh) as store:
            verdict = calibrate(plan, request.folder, store, executor, painter, fail_fast=fail_fast, junit=junit)
    request.finish(Exit[verdict.name])
