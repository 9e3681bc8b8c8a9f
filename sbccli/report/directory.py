"""Writing the files of a report."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sbccli.analysis.assessment import Assessment
from sbccli.analysis.calibration import Row
from sbccli.analysis.tables import calibration_tables
from sbccli.engine.executor import Executor, Lost
from sbccli.report.csv_files import write_csv
from sbccli.report.figures import FIGURE_NAMES, Figure
from sbccli.report.narrative import Narrative
from sbccli.report.page import html_page, markdown_summary
from sbccli.report.summary_json import summary_json

PAGE = "report.html"
PLOTS = "plots"
_TABLES = ("summary", "arms", "compare", "pit", "fits", "histogram", "ecdf", "coverage")


def clear_report(folder: Path) -> None:
    """Remove what an earlier run derived, so that its verdict is never taken for this run's. Other files stay."""
    names = ["summary.json", "summary.md", PAGE, *(f"{name}.csv" for name in _TABLES)]
    for name in (*names, *(f"{PLOTS}/{name}.png" for name in FIGURE_NAMES)):
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        (folder / PLOTS).rmdir()


def write_tables(folder: Path, assessment: Assessment, narrative: Narrative) -> None:
    for name, table in calibration_tables(assessment).items():
        partial = folder / f".{name}.csv.partial"
        try:
            write_csv(partial, table)
            partial.replace(folder / f"{name}.csv")
        finally:
            partial.unlink(missing_ok=True)
    (folder / "summary.md").write_text(markdown_summary(assessment, narrative), encoding="utf-8")
    (folder / "summary.json").write_text(summary_json(assessment, narrative), encoding="utf-8")


def _draw(figure: Figure) -> bytes | Lost:
    from sbccli.report.plots import draw

    try:
        return draw(figure)
    except Exception as error:  # Extreme values can defeat a plot, and that must not cost the verdict.
        return Lost(f"{type(error).__name__}: {error}")


def write_plots(folder: Path, figures: Sequence[Figure], executor: Executor) -> dict[str, bytes | Lost]:
    results = executor.run(_draw, figures, lambda _: math.inf)
    images = {figure.name: image for figure, image in filter(None, results)}
    for name, image in images.items():
        if isinstance(image, bytes):
            (folder / PLOTS).mkdir(exist_ok=True)
            (folder / PLOTS / f"{name}.png").write_bytes(image)
    return images


def write_page(
    folder: Path,
    assessment: Assessment,
    narrative: Narrative,
    rows: Sequence[Row],
    images: Sequence[tuple[Figure, bytes]],
) -> None:
    (folder / PAGE).write_text(html_page(assessment, narrative, rows, images), encoding="utf-8")
