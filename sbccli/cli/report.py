"""`sbc report`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sbccli.cli.options import NoPlots, Scenarios, Workers
from sbccli.errors import InputError, Location, listing, suggest

if TYPE_CHECKING:
    from sbccli.analysis.assessment import Assessment
    from sbccli.analysis.calibration import Row
    from sbccli.engine.record import RunRecord


def report(
    folder: Annotated[Path, typer.Argument(metavar="REPORT", help="The report directory of a run.")],
    arm: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Show only this arm; may be repeated.")] = None,
    quantity: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Show only this name or glob; may be repeated.")
    ] = None,
    scenarios: Scenarios = None,
    baseline: Annotated[str | None, typer.Option(metavar="NAME", help="Compare the other arms with this one.")] = None,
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
            require_arms(record, "--arm", arm or [])
            if baseline is not None:
                require_arms(record, "--baseline", [baseline])
                record = replace(record, baseline=baseline)
            assessment = assess(store, record)
            shown = _chosen(assessment, scenarios or [], arm or [], quantity or [])
            clear_report(folder)
            publish(assessment, folder, store, None if no_plots else pool, shown, folded=folded)


def require_arms(record: "RunRecord", option: str, names: list[str]) -> None:
    known = dict.fromkeys(arm.name for _, arm in record.arms())
    for name in names:
        if name not in known:
            fix = suggest(name, known, f"choose from {listing(known)}")
            raise InputError(f"{option}: the run has no arm `{name}`\nFix: {fix}")


def _chosen(assessment: "Assessment", scenarios: list[str], arms: list[str], patterns: list[str]) -> list["Row"]:
    from sbccli.experiment.selection import chosen_scenarios, matches, unmatched
    from sbccli.values import variable_of

    known = [scenario.name for scenario in assessment.record.scenarios]
    in_view = set(chosen_scenarios(scenarios, known, Location("--scenario")))
    rows = [row for row in assessment.rows if row.scenario in in_view]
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
