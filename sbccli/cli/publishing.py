"""Writing a report, and printing its summary. Plots are drawn if there is an executor to draw them."""

from collections.abc import Sequence
from pathlib import Path

from sbccli.analysis.advice import notes
from sbccli.analysis.assessment import Assessment
from sbccli.analysis.calibration import Row
from sbccli.analysis.tables import calibration_tables
from sbccli.analysis.widening import Widening
from sbccli.engine.executor import Executor, Lost
from sbccli.engine.store import Store
from sbccli.experiment.files import shown_path
from sbccli.report import directory
from sbccli.report.figures import Figure, figures
from sbccli.report.narrative import narrate
from sbccli.report.page import Images, Section, calibration_page, markdown_summary
from sbccli.report.summary_json import summary_json
from sbccli.report.terminal import show_summary, warn
from sbccli.report.widening import narrate_widening, widening_figures, widening_tables


def publish(
    assessment: Assessment,
    folder: Path,
    store: Store,
    painter: Executor | None,
    shown: Sequence[Row],
    *,
    folded: bool = False,
    widening: Widening | None = None,
) -> None:
    narrative = narrate(assessment, notes(assessment, store))
    directory.write_tables(folder, calibration_tables(assessment))
    directory.write_summaries(
        folder, markdown_summary(assessment.record.experiment, narrative), summary_json(assessment, narrative)
    )
    images = drawn(folder, figures(assessment, shown, folded=folded), painter) if painter else []
    extra = [_widening_section(widening, folder, painter)] if widening else []
    directory.write_page(folder, calibration_page(assessment, Section(narrative, images), shown, extra))
    show_summary(narrative, shown_path(folder / directory.PAGE))


def publish_widening(widening: Widening, folder: Path, store: Store, painter: Executor | None) -> None:
    """Add to the run's report, whose own tables and plots stay as they are."""
    assessment, section = widening.assessment, _widening_section(widening, folder, painter)
    images = directory.plots_on_disk(folder, lambda: figures(assessment, assessment.rows, folded=False))
    calibration = Section(narrate(assessment, notes(assessment, store)), images)
    directory.write_page(folder, calibration_page(assessment, calibration, assessment.rows, [section]))
    show_summary(section.narrative, shown_path(folder / directory.PAGE))


def _widening_section(widening: Widening, folder: Path, painter: Executor | None) -> Section:
    directory.write_tables(folder, widening_tables(widening))
    directory.clear_plots(folder, ["widen_coverage"])
    return Section(narrate_widening(widening), drawn(folder, widening_figures(widening), painter) if painter else [])


def drawn(folder: Path, wanted: Sequence[Figure], painter: Executor) -> Images:
    results, images = directory.write_plots(folder, wanted, painter), []
    for figure in wanted:
        if isinstance(image := results[figure.name], Lost):
            warn(f"the plot {figure.name} could not be drawn: {image.reason}")
        else:
            images.append((figure, image))
    return images
