"""`sbc report`."""

from typing import TYPE_CHECKING, Annotated

import typer

from sbccli.cli.options import PLOTTING, Arms, Baseline, NoPlots, ReportPath, Scenarios, Workers
from sbccli.cli.stored import WIDENED, require_arms, run_in, stored
from sbccli.errors import InputError, Location, listing, suggest

if TYPE_CHECKING:
    from sbccli.analysis.assessment import Assessment
    from sbccli.analysis.calibration import Row


def report(
    folder: ReportPath,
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

    with LocalPool(0 if no_plots else workers or usable_cores(), PLOTTING) as pool, stored(folder) as store:
        from sbccli.analysis.assessment import assess
        from sbccli.analysis.widenable import WidenOptions
        from sbccli.analysis.widening import widen
        from sbccli.cli.answering import FROM_FITS
        from sbccli.cli.publishing import publish, publish_answer
        from sbccli.report.directory import clear_report
        from sbccli.report.widening import widening_answer

        painter, others = None if no_plots else pool, [found for found in map(store.record, FROM_FITS) if found]
        record = None if others and store.record() is None else run_in(store, folder, baseline)
        if record:
            require_arms(record, "--arm", arm or [])
            widening = widen(store, record, WidenOptions(**options)) if (options := store.note(WIDENED)) else None
            assessment = (
                widening.assessment
                if widening and widening.assessment.record.baseline == record.baseline
                else assess(store, record)
            )
            shown = _chosen(assessment, scenarios or [], arm or [], quantity or [])
        for other in others:
            publish_answer(
                FROM_FITS[other.command](store, other), other.experiment, other.versions, folder, store, painter
            )
        if record:
            clear_report(folder, "run", "widen")
            publish(assessment, folder, store, painter, shown, folded=folded)
            if widening:
                publish_answer(widening_answer(widening), record.experiment, {}, folder, store, painter)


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
