"""`sbc widen`."""

from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sbccli.cli.options import PLOTTING, Arms, Baseline, NoPlots, ReportPath, RunNumber, Scenarios
from sbccli.cli.stored import calibration_in, chosen_run, require_arms, stored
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
    arm: Arms = None,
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
    """Find how much wider a run's posteriors must be to cover, and apply that to real draws. It fits nothing."""
    from sbccli.engine.pool import LocalPool

    if not apply and (more_draws or to):
        raise InputError("widening draws needs --apply\nFix: write `sbc widen REPORT --apply DRAWS.csv`")
    with LocalPool(0 if no_plots else 1, PLOTTING) as pool, stored(folder) as store:
        from sbccli.analysis import widening
        from sbccli.analysis.widenable import WidenOptions
        from sbccli.cli.publishing import publish, publish_answer
        from sbccli.experiment.files import shown_path
        from sbccli.report import widened_draws
        from sbccli.report.shown import WIDENED, switch_to
        from sbccli.report.terminal import out, show_columns
        from sbccli.report.widening import widening_answer
        from sbccli.report.wording import by_variable

        run, painter = chosen_run(store, folder, number), None if no_plots else pool
        record = calibration_in(run, folder, baseline)
        require_arms(record, "--arm", arm or [])
        files = widened_draws.read_draws([*(apply or []), *(more_draws or [])])
        options = WidenOptions(rule.value, arm or [], scenarios or [], allow_approximate, baseline)
        found = widening.widen(store, record, options)
        applied = widened_draws.apply(found, files, to, same_model=same_model) if files else None
        if switch_to(run, folder, store):
            publish(found.assessment, run.number, folder, store, painter, found.assessment.rows)
        publish_answer(widening_answer(found), record.experiment, {}, folder, store, painter)
        store.set_note(WIDENED, asdict(options))
    if applied:
        widened_draws.write_applied(applied)
        out.print()
        show_columns(
            [
                (
                    "Widened",
                    by_variable(applied.widened) + f", by the factors of {applied.arm}" * record.has_arms,
                ),
                *(("Left as they were", f"{by_variable(cells)}: {why}") for why, cells in applied.left.items()),
                *(("Written", shown_path(path)) for path in list(applied.contents)[: len(files)]),
            ]
        )
