"""Writing a report, and printing its summary. Plots are drawn if there is an executor to draw them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sbccli.analysis.advice import notes
from sbccli.analysis.assessment import Assessment
from sbccli.analysis.calibration import Row
from sbccli.analysis.tables import calibration_tables
from sbccli.engine.executor import Executor, Lost
from sbccli.engine.store import Store
from sbccli.experiment.files import shown_path
from sbccli.report import directory, page
from sbccli.report.answers import Answer
from sbccli.report.figures import Figure, figures
from sbccli.report.narrative import narrate
from sbccli.report.page import Images
from sbccli.report.shown import shows_a_run
from sbccli.report.splits import split_figures
from sbccli.report.summary_json import answer_json, summary_json
from sbccli.report.terminal import show_summary, warn


def publish(
    assessment: Assessment,
    number: int,
    folder: Path,
    store: Store,
    painter: Executor | None,
    shown: Sequence[Row],
    *,
    folded: bool = False,
) -> None:
    record, narrative = assessment.record, narrate(assessment, notes(assessment, store))
    store.set_verdict(number, assessment.verdict)
    if (count := len(store.runs())) > 1:
        which = f"{number} of {count} in this folder; `sbc report --list` shows the others"
        narrative = replace(narrative, facts=[*narrative.facts, ("Run", which)])
    directory.write_tables(folder, calibration_tables(assessment))
    directory.write_summaries(
        folder, page.markdown_summary(record.experiment, narrative), summary_json(assessment, narrative, number)
    )
    wanted = figures(assessment, shown, folded=folded) if painter else []
    images = drawn(folder, wanted[:1] + split_figures(assessment, shown) + wanted[1:], painter) if painter else []
    subtitle = f"{record.mode} simulation-based calibration, seed {record.seed}"
    words = page.section(narrative, "run", record.experiment, subtitle, [], {})
    directory.update_page(folder, {"run": words, page.DETAILS: page.details(assessment, shown, images)})
    show_summary(narrative, shown_path(folder / directory.PAGE))


def publish_answer(
    answer: Answer, experiment: str, versions: Mapping[str, str], folder: Path, store: Store, painter: Executor | None
) -> None:
    """In a run's folder it is added to the report, whose own files stay as they are."""
    narrative = answer.narrative
    directory.clear_report(folder, narrative.verdict)
    directory.write_tables(folder, answer.tables)
    if not shows_a_run(store):
        directory.write_tables(folder, {"fits": answer.fits} if answer.fits else {})
        directory.write_summaries(
            folder, page.markdown_summary(experiment, narrative), answer_json(narrative, experiment, versions)
        )
    # The words do not wait for the plots.
    show_summary(narrative, shown_path(folder / directory.PAGE))
    images = drawn(folder, answer.figures(), painter) if painter else []
    directory.update_page(
        folder,
        {narrative.verdict: page.section(narrative, narrative.verdict, experiment, answer.subtitle, images, versions)},
    )


def drawn(folder: Path, wanted: Sequence[Figure], painter: Executor, subfolder: str = directory.PLOTS) -> Images:
    results, images = directory.write_plots(folder, wanted, painter, subfolder), []
    for figure in wanted:
        if isinstance(image := results[figure.name], Lost):
            warn(f"the plot {figure.name} could not be drawn: {image.reason}")
        else:
            images.append((figure, image))
    return images
