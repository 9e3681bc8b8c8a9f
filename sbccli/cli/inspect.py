"""`sbc inspect`."""

from typing import Annotated

import typer

import sbccli
from sbccli.cli.options import Arms, NoPlots, Quantities, ReportPath, RunNumber, Scenarios, screen


def inspect(
    folder: ReportPath,
    sim: Annotated[int | None, typer.Argument(metavar="[SIM]", min=1, help="The simulation to replay.")] = None,
    chains: Annotated[
        bool, typer.Option("--chains", help="Replay with several chains; without SIM, where they disagree most.")
    ] = False,
    number: RunNumber = None,
    arms: Arms = None,
    scenarios: Scenarios = None,
    quantities: Quantities = None,
    no_plots: NoPlots = False,
) -> None:
    """List the worst simulations of a run; or replay one, and leave its data, output, log and plots."""
    found = sbccli.load(folder, run=number).inspect(
        sim, chains=chains, arms=arms, scenarios=scenarios, quantities=quantities, plots=not no_plots, progress=True
    )
    found.show(screen())
