"""Writing the files of a report."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sbccli.analysis.tables import Table
from sbccli.engine.executor import Executor, Lost
from sbccli.report.csv_files import write_csv
from sbccli.report.figures import Figure
from sbccli.report.page import DETAILS, page_with

PAGE = "report.html"
PLOTS = "plots"
# What each command writes besides its part of the page: tables, then plots.
OUTPUTS = {
    "run": (
        "summary arms compare splits pit fits histogram ecdf coverage",
        "ecdf_difference ecdf_difference_folded rank_histogram coverage estimate_vs_truth ecdf compare "
        "split_by split_by_fits",
    ),
    "widen": ("widen widen_coverage", "widen_coverage"),
    "design": (
        "design design_summary design_worlds decision",
        "design_widths design_width_distribution design_contraction",
    ),
    "bias": ("bias", "bias bias_errors"),
    "ensemble": ("ensemble", "ensemble ensemble_conditions"),
}


def clear_report(folder: Path, *commands: str, summaries: bool = False) -> None:
    """Remove what these commands derived earlier, so that an old answer is never taken for a new one."""
    names = ["summary.json", "summary.md", "fits.csv"] * summaries
    for tables, plots in map(OUTPUTS.__getitem__, commands):
        names += [f"{name}.csv" for name in tables.split()] + [f"{PLOTS}/{name}.png" for name in plots.split()]
    for name in names:
        (folder / name).unlink(missing_ok=True)
    update_page(folder, dict.fromkeys([*commands, *[DETAILS] * ("run" in commands)], ""))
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


def write_plots(folder: Path, figures: Sequence[Figure], executor: Executor, subfolder: str) -> dict[str, bytes | Lost]:
    results = executor.run(_draw, figures, lambda _: math.inf)
    images = {figure.name: image for figure, image in filter(None, results)}
    for name, image in images.items():
        if isinstance(image, bytes):
            (folder / subfolder).mkdir(exist_ok=True)
            (folder / subfolder / f"{name}.png").write_bytes(image)
    return images


def update_page(folder: Path, sections: Mapping[str, str]) -> None:
    """Replace these commands' parts of the page, and keep the others'."""
    path = folder / PAGE
    html = page_with(path.read_text(encoding="utf-8", errors="replace") if path.exists() else "", sections)
    if html:
        path.write_text(html, encoding="utf-8")
    else:
        path.unlink(missing_ok=True)
