"""`sbc widen`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import sbccli
from sbccli.cli.options import Arms, Baseline, NoPlots, ReportPath, RunNumber, Scenarios, screen
from sbccli.errors import InputError


class Rule(StrEnum):
    Z = "z"
    GRID = "grid"


def widen(
    folder: ReportPath,
    more_draws: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    apply: Annotated[
        list[Path] | None,
        typer.Option(metavar="DRAWS.csv...", help="Widen these draws: one fit, in a file or several."),
    ] = None,
    to: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the widened draws go.  [default: widened/ beside them]")
    ] = None,
    rule: Annotated[Rule, typer.Option(help="Which factor is applied, and has its coverage measured.")] = Rule.Z,
    number: RunNumber = None,
    arms: Arms = None,
    scenarios: Scenarios = None,
    baseline: Baseline = None,
    allow_approximate: Annotated[
        bool, typer.Option("--allow-approximate", help="Accept truths from an approximate fit, which under-corrects.")
    ] = False,
    same_model: Annotated[
        bool, typer.Option("--same-model", help="The draws are of the calibrated model, whatever their names suggest.")
    ] = False,
    no_plots: NoPlots = False,
) -> None:
    if more_draws and not apply:
        raise InputError("widening draws needs --apply", "write `sbc widen REPORT --apply DRAWS.csv`")
    result = sbccli.load(folder, run=number).widen(
        rule=rule.value,
        apply=[*(apply or []), *(more_draws or [])],
        to=to,
        arms=arms,
        scenarios=scenarios,
        baseline=baseline,
        allow_approximate=allow_approximate,
        same_model=same_model,
        plots=not no_plots,
        progress=True,
    )
    if result.applied:
        screen().print()
        screen().columns(result.applied.facts())
