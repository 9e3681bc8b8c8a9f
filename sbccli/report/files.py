"""Writing the files of a report."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from sbccli.report.figures import Figure
from sbccli.report.page import Images
from sbccli.report.plot_style import PlotStyle
from sbccli.report.tables import Table, write_csv
from sbccli.workers.base import Executor, Lost

PAGE = "report.html"
PLOTS = "plots"


def write_tables(folder: Path, tables: Mapping[str, Table]) -> None:
    for name, table in tables.items():
        unfinished = folder / f".{name}.csv.partial"
        try:
            write_csv(unfinished, table)
            unfinished.replace(folder / f"{name}.csv")
        finally:
            unfinished.unlink(missing_ok=True)


@dataclass(frozen=True)
class Plotter:
    executor: Executor
    style: PlotStyle = field(default_factory=PlotStyle)

    def write(self, folder: Path, figures: Sequence[Figure], warn: Callable[[str], None]) -> Images:
        drawn = filter(None, self.executor.run(partial(_draw, self.style), figures, lambda _: math.inf))
        results, images = {figure.name: image for figure, image in drawn}, []
        for figure in figures:
            if isinstance(image := results[figure.name], Lost):
                warn(f"the plot {figure.name} could not be drawn: {image.reason}")
            else:
                for_page, for_file = image
                folder.mkdir(exist_ok=True)
                (folder / f"{figure.name}.{self.style.format}").write_bytes(for_file)
                images.append((figure, for_page))
        return images


def _draw(style: PlotStyle, figure: Figure) -> tuple[bytes, bytes] | Lost:
    from sbccli.report.plots import draw

    try:
        return draw(figure, style)
    except Exception as error:  # Extreme values can defeat a plot, and that must not cost the verdict.
        return Lost(f"{type(error).__name__}: {error}")
