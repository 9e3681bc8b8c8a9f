"""Writing the files of a report."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from sbccli.report.figures import Figure
from sbccli.report.page import Images
from sbccli.report.tables import Table, write_csv
from sbccli.workers.base import Executor, Lost

PAGE = "report.html"
PLOTS = "plots"


def write_tables(folder: Path, tables: Mapping[str, Table]) -> None:
    for name, table in tables.items():
        partial = folder / f".{name}.csv.partial"
        try:
            write_csv(partial, table)
            partial.replace(folder / f"{name}.csv")
        finally:
            partial.unlink(missing_ok=True)


def _draw(figure: Figure) -> bytes | Lost:
    from sbccli.report.plots import as_png

    try:
        return as_png(figure)
    except Exception as error:  # Extreme values can defeat a plot, and that must not cost the verdict.
        return Lost(f"{type(error).__name__}: {error}")


def write_plots(folder: Path, figures: Sequence[Figure], executor: Executor, warn: Callable[[str], None]) -> Images:
    results = {figure.name: image for figure, image in filter(None, executor.run(_draw, figures, lambda _: math.inf))}
    images = []
    for figure in figures:
        if isinstance(image := results[figure.name], Lost):
            warn(f"the plot {figure.name} could not be drawn: {image.reason}")
        else:
            folder.mkdir(exist_ok=True)
            (folder / f"{figure.name}.png").write_bytes(image)
            images.append((figure, image))
    return images
