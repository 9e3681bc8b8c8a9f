"""`sbc simulate`."""

from pathlib import Path
from typing import Annotated

import typer

import sbccli
from sbccli.cli.options import Data, ExperimentPath, ForCommand, NSims, Scenarios, Seed, Settings, Workers, screen


def simulate(
    file: ExperimentPath,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for data_SIM.json and truth_SIM.json.")],
    data: Data = None,
    n_sims: NSims = None,
    seed: Seed = None,
    workers: Workers = None,
    settings: Settings = None,
    scenarios: Scenarios = None,
    arm: Annotated[str | None, typer.Option(metavar="NAME", help="Write this arm's data, if the arms' differ.")] = None,
    command: ForCommand = None,
) -> None:
    """Write the datasets of a run as files, to be fitted elsewhere."""
    written = sbccli.simulate(
        file,
        out,
        arm=arm,
        command=command,
        workers=workers,
        data=data,
        n_sims=n_sims,
        seed=seed,
        set=settings,
        scenarios=scenarios,
        progress=True,
    )
    written.show(screen())
