"""`sbc inspect`."""

from typing import Annotated

import typer

from sbccli.cli.options import Arms, NoPlots, ReportPath, RunNumber, Scenarios


def inspect(
    folder: ReportPath,
    sim: Annotated[int | None, typer.Argument(metavar="[SIM]", min=1, help="The simulation to replay.")] = None,
    number: RunNumber = None,
    arm: Arms = None,
    scenarios: Scenarios = None,
    quantity: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Plot this name or glob first; may be repeated.")
    ] = None,
    no_plots: NoPlots = False,
) -> None:
    """List the worst simulations of a run; or replay one, and leave its data, output, log and plots."""
    from sbccli.cli.replaying import inspect_run

    inspect_run(folder, number, sim, arm or [], scenarios or [], quantity or [], plots=not no_plots)
