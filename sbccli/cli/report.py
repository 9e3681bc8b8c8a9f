"""`sbc report`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sbccli.cli.options import PLOTTING, Arms, Baseline, NoPlots, ReportPath, RunNumber, Scenarios, Workers
from sbccli.cli.stored import calibration_in, chosen_run, require_arms, stored
from sbccli.errors import InputError, Location, listing, suggest

if TYPE_CHECKING:
    from sbccli.analysis.assessment import Assessment
    from sbccli.analysis.calibration import Row


def report(
    folder: ReportPath,
    list_runs: Annotated[bool, typer.Option("--list", help="List the directory's runs, and write nothing.")] = False,
    number: RunNumber = None,
    arm: Arms = None,
    quantity: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Show only this name or glob; may be repeated.")
    ] = None,
    scenarios: Scenarios = None,
    baseline: Baseline = None,
    folded: Annotated[
        bool, typer.Option("--folded", help="Draw the histogram and the ECDF of the folded PIT.")
    ] = False,
    workers: Workers = None,
    no_plots: NoPlots = False,
) -> None:
    """Rebuild the tables and plots of a run without fitting. What is shown never changes the verdict."""
    from sbccli.engine.pool import LocalPool, usable_cores

    if list_runs:
        return _list_runs(folder)
    with LocalPool(0 if no_plots else workers or usable_cores(), PLOTTING) as pool, stored(folder) as store:
        from sbccli.analysis.assessment import assess
        from sbccli.analysis.widenable import WidenOptions
        from sbccli.analysis.widening import widen
        from sbccli.cli.answering import FROM_FITS
        from sbccli.cli.publishing import publish, publish_answer
        from sbccli.report.directory import clear_report
        from sbccli.report.shown import WIDENED, shown_runs, switch_to
        from sbccli.report.widening import widening_answer

        painter, run = None if no_plots else pool, chosen_run(store, folder, number)
        record = calibration_in(run, folder, baseline) if run.record.command == "run" else None
        if record:
            require_arms(record, "--arm", arm or [])
            options = store.note(WIDENED) if shown_runs(store).get("run", run).number == run.number else None
            widening = widen(store, record, WidenOptions(**options)) if options else None
            assessment = (
                widening.assessment
                if widening and widening.assessment.record.baseline == record.baseline
                else assess(store, record)
            )
            rows = _chosen(assessment, scenarios or [], arm or [], quantity or [])
        switch_to(run, folder, store)
        for command, other in shown_runs(store).items():
            if command in FROM_FITS:
                answer = FROM_FITS[command](store, other.record)
                publish_answer(answer, other.record.experiment, other.record.versions, folder, store, painter)
        if record:
            clear_report(folder, "run", "widen")
            publish(assessment, run.number, folder, store, painter, rows, folded=folded)
            if widening:
                publish_answer(widening_answer(widening), record.experiment, {}, folder, store, painter)


def _list_runs(folder: Path) -> None:
    from sbccli.engine.changes import changes, summarised
    from sbccli.report.shown import shown_runs
    from sbccli.report.terminal import out, show_columns

    rows = [("run", "last started", "command", "experiment", "fits", "verdict", "changes from the run above")]
    with stored(folder) as store:
        chosen_run(store, folder, None)
        runs = sorted(store.runs(), key=lambda run: run.number)
        shown = {run.number for run in shown_runs(store).values()}
        for above, run in zip([None, *runs], runs, strict=False):
            record, fits = run.record, {arm.fingerprint for _, arm in run.record.arms()}
            done = sum(store.count(key, record.n_sims) for key in fits)
            rows.append(
                (
                    f"{run.number} *" if run.number in shown else str(run.number),
                    run.started,
                    record.command,
                    record.experiment,
                    f"{done:,} of {len(fits) * record.n_sims:,}",
                    run.verdict,
                    summarised(changes(above.record, record, store, folder)) if above else "",
                )
            )
    show_columns(rows)
    out.print(f"\n* is in the report now. To show another: sbc report {shlex.quote(str(folder))} --run K")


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
