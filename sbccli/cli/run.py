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
    Scenarios,
    Seed,
    Settings,
    Workers,
    all_settings,
)
from sbccli.errors import Exit


class VerdictExit(BaseException):
    """Carries the verdict past typer, so that its exit code cannot be confused with one of typer's own."""

    def __init__(self, exit_code: Exit) -> None:
        self.exit_code = exit_code


def run(
    file: ExperimentPath,
    out: Out = None,
    n_sims: NSims = None,
    seed: Seed = None,
    workers: Workers = None,
    settings: Settings = None,
    scenarios: Scenarios = None,
    no_plots: NoPlots = False,
    fresh: Fresh = False,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop as soon as a failure is beyond doubt.")] = False,
) -> None:
    """Run an experiment: is the posterior calibrated? Running it again resumes."""
    from sbccli.engine.pool import LocalPool, usable_cores

    folder = out or Path("reports", file.stem)
    # The workers load their libraries while this process loads its own and checks the experiment.
    with LocalPool(workers or usable_cores()) as pool:
        from sbccli.cli.calibrate import calibrate
        from sbccli.engine.folder import check_usable, open_folder

        check_usable(folder)
        plan = checked_plan(file, all_settings(settings, n_sims, seed, scenarios))
        with open_folder(folder, fresh=fresh) as store:
            verdict = calibrate(plan, folder, store, pool, plots=not no_plots, fail_fast=fail_fast)
    raise VerdictExit(Exit[verdict.name])
