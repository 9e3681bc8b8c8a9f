"""`sbc check`."""

from typing import Annotated

import typer

import sbccli
from sbccli.cli.options import Data, ExperimentPath, NSims, Scenarios, Seed, Settings, VerdictExit, screen
from sbccli.errors import Exit
from sbccli.readings.registry import READINGS

_COMMANDS = "|".join(name for name, entry in READINGS.items() if entry.takes_experiment)


def check(
    file: ExperimentPath,
    data: Data = None,
    n_sims: NSims = None,
    seed: Seed = None,
    settings: Settings = None,
    scenarios: Scenarios = None,
    command: Annotated[
        str | None,
        typer.Option("--for", metavar=_COMMANDS, help="The command to check it for.  [default: the likeliest]"),
    ] = None,
) -> None:
    """Find everything that can be found wrong before the first fit."""
    result = sbccli.check(
        file, data=data, command=command, n_sims=n_sims, seed=seed, set=settings, scenarios=scenarios, progress=True
    )
    result.show(screen())
    raise VerdictExit(Exit.PASS if result.ok else Exit.FAIL)
