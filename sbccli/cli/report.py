"""`sbc report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sbccli.cli.options import NoPlots, Workers
from sbccli.errors import InputError, listing, suggest

if TYPE_CHECKING:
    from sbccli.analysis.calibration import Row


def report(
    folder: Annotated[Path, typer.Argument(metavar="REPORT", help="The report directory of a run.")],
    arm: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Show only this arm; may be repeated.")] = None,
    quantity: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Show only this name or glob; may be repeated.")
    ] = None,
    folded: Annotated[
        bool, typer.Option("--folded", help="Draw the histogram and the ECDF of the folded PIT.")
    ] = False,
    workers: Workers = None,
    no_plots: NoPlots = False,
) -> None:
    """Rebuild the tables and plots of a run without fitting. What is shown never changes the verdict."""
    from sbccli.engine.pool import LocalPool, usable_cores

    with LocalPool(0 if no_plots else workers or usable_cores()) as pool:
        from sbccli.analysis.assessment import assess
        from sbccli.cli.calibrate import publish
        from sbccli.engine.folder import STORE, open_folder
        from sbccli.report.directory import clear_report

        no_run = InputError(
            f"{folder} holds no run\nFix: give the directory that `sbc run` wrote, such as reports/<name>"
        )
        if not (folder / STORE).is_file():
            raise no_run
        with open_folder(folder) as store:
            record = store.record()
            if record is None:
                raise no_run
            assessment = assess(store, record)
            shown = _chosen(assessment.rows, arm or [], quantity or [])
            clear_report(folder)
            publish(assessment, folder, store, None if no_plots else pool, shown, folded=folded)


def _chosen(rows: list["Row"], arms: list[str], patterns: list[str]) -> list["Row"]:
    from sbccli.experiment.selection import matches, unmatched
    from sbccli.values import variable_of

    known_arms = dict.fromkeys(row.arm for row in rows)
    for name in arms:
        if name not in known_arms:
            fix = suggest(name, known_arms, f"choose from {listing(known_arms)}")
            raise InputError(f"--arm: the run has no arm `{name}`\nFix: {fix}")
    cells = [row.quantity for row in rows]
    for pattern in unmatched(patterns, cells):
        names = dict.fromkeys(map(variable_of, cells))
        raise InputError(
            f"--quantity: `{pattern}` matches nothing\nFix: {suggest(pattern, names, f'choose from {listing(names)}')}"
        )
    return [
        row
        for row in rows
        if (not arms or row.arm in arms)
        and (not patterns or any(matches(pattern, row.quantity) for pattern in patterns))
    ]
