"""Writing the files of a report."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sbccli.analysis.tables import Table
from sbccli.engine.executor import Executor, Lost
from sbccli.report.csv_files import write_csv
from sbccli.report.figures import FIGURE_NAMES, Figure
from sbccli.report.page import Images

PAGE = "report.html"
PLOTS = "plots"
_TABLES = ("summary", "arms", "compare", "pit", "fits", "histogram", "ecdf", "coverage", "widen", "widen_coverage")


def clear_report(folder: Path) -> None:
    """Remove what an earlier run derived, so that its verdict is never taken for this run's. Other files stay."""
    for name in ("summary.json", "summary.md", PAGE, *(f"{name}.csv" for name in _TABLES)):
        (folder / name).unlink(missing_ok=True)
    clear_plots(folder, FIGURE_NAMES)


def clear_plots(folder: Path, names: Sequence[str]) -> None:
    for name in names:
        (folder / PLOTS / f"{name}.png").unlink(missing_ok=True)
    with suppress(OSError):
        (folder / PLOTS).rmdir()


def write_tables(folder: Path, tables: Mapping[str, Table]) -> None:
    for name, table in tables.items():
        partial = folder / f".{name}.csv.partial"
        try:
            write_csv(partial, table)
            partial.replace(folder / f"{name}.csv")
        finally:
            partial.unlink(missing_ok=True)


def write_summaries(folder: Path, markdown: str, json: str) -> None:
    (folder / "summary.md").write_text(markdown, encoding="utf-8")
    (folder / "summary.json").write_text(json, encoding="utf-8")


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


def plots_on_disk(folder: Path, figures: Callable[[], Sequence[Figure]]) -> Images:
    paths = (
        [(figure, folder / PLOTS / f"{figure.name}.png") for figure in figures()] if (folder / PLOTS).is_dir() else []
    )
    return [(figure, path.read_bytes()) for figure, path in paths if path.is_file()]


def write_page(folder: Path, html: str) -> None:
    (folder / PAGE).write_text(html, encoding="utf-8")
