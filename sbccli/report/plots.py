"""Drawing a figure with plotnine, which is slow to import and so is loaded only where a plot is made."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import pandas as pd
import plotnine as p9

from sbccli.report.figures import MAX_COLUMNS, Figure, Panels
from sbccli.report.layers import COLOURS, GUIDE, LAYERS, WITH_OWN_COLOURS, literal
from sbccli.report.plot_style import PlotStyle
from sbccli.report.tables import Columns

PAGE_DPI, PRINT_DPI = 110, 300
# In inches.
NARROWEST_FIGURE, PANEL_WIDTH, NARROWEST_PANEL = 8.0, 2.3, 1.3
# Of a letter, as a share of the font's size.
LETTER_WIDTH = 0.56
SCALES: dict[str, Any] = {
    "estimates": "free",
    "distribution": "free",
    "scores": "free_x",
    "failed_fits": "free_x",
    "trace": "free_y",
    "pairs": "free",
}
"""Other kinds share their axes."""


def _frame(blocks: Sequence[Columns | None], count: int) -> pd.DataFrame:
    frames = [pd.DataFrame({**block, "panel": str(at)}) for at, block in enumerate(blocks) if block]
    data = pd.concat(frames, ignore_index=True)
    data["panel"] = pd.Categorical(data["panel"], [str(at) for at in range(count)])
    return data


def _columns(panels: Panels, style: PlotStyle) -> int:
    if panels.columns:
        return panels.columns
    # A single long row would be too small on a page.
    most = MAX_COLUMNS if len(panels.titles) > MAX_COLUMNS else MAX_COLUMNS - 1
    if style.width:
        most = min(most, max(1, int(style.width / NARROWEST_PANEL)))
    return math.ceil(len(panels.titles) / math.ceil(len(panels.titles) / most))


def _wrapped(text: str, inches: float, points: float) -> str:
    letters = max(8, int(inches * 72 / (LETTER_WIDTH * points)))
    return literal("\n".join(textwrap.fill(line, letters) for line in text.split("\n")))


def _scales(panels: Panels, bands: list[pd.DataFrame]) -> Any:
    # Counts of different numbers of simulations are not on one scale.
    if panels.kind == "histogram" and bands[0]["expected"].max() > 2.5 * bands[0]["expected"].min():
        return "free_y"
    return SCALES.get(panels.kind, "fixed")


def as_ggplot(figure: Figure, style: PlotStyle | None = None) -> p9.ggplot:
    panels, style = figure.panels, style or PlotStyle()
    count, columns = len(panels.titles), _columns(panels, style)
    data, bands = _frame(panels.blocks, count), [_frame(panels.bands, count)] if panels.bands else []
    rows, width = math.ceil(count / columns), style.width or max(NARROWEST_FIGURE, PANEL_WIDTH * columns)
    # A figure of a given size is printed at that size, where journals ask for smaller letters than a screen does.
    points = 10 if width >= NARROWEST_FIGURE else 8
    titles = [_wrapped(title, (width - 0.7) / columns - 0.1, 0.8 * points) for title in panels.titles]
    caption = _wrapped(f"{figure.caption} {panels.left_out}".strip(), width - 0.6, 0.8 * points)
    height = min(2.8 if rows < 5 else 1.6, 0.75 * width / columns)
    if panels.kind == "intervals":
        height = 0.5 + 0.2 * data["quantity"].nunique()
    more_lines = max(title.count("\n") for title in titles)
    height += 0.015 * points * more_lines
    # Strips of one height keep the panels of a row level.
    strips = [(title or " ") + "\n " * (more_lines - title.count("\n")) for title in titles]
    labeller: Any = dict(zip(data["panel"].cat.categories, strips, strict=True)).get
    layers = LAYERS[panels.kind](data, *bands)
    if panels.kind not in WITH_OWN_COLOURS:
        layers.append(p9.scale_color_manual(COLOURS, guide=None))
    return (
        p9.ggplot(data)
        + layers
        + p9.facet_wrap("panel", ncol=columns, scales=_scales(panels, bands), drop=False, labeller=labeller)
        + p9.scale_fill_manual(COLOURS, guide=None)
        + p9.labs(
            title=_wrapped(figure.title, width - 0.3, 1.2 * points),
            x=_wrapped(figure.axes[0], width - 0.3, points),
            y=figure.axes[1],
            caption=caption,
        )
        + p9.theme_bw(base_size=points)
        + p9.theme(
            figure_size=(width, style.height or 1.0 + 0.012 * points * caption.count("\n") + rows * height),
            legend_position="top",
            legend_title=p9.element_blank(),
            panel_grid=p9.element_blank(),
            axis_ticks_minor=p9.element_blank(),
            strip_background=p9.element_rect(fill="#F2F2F2") if any(titles) else p9.element_blank(),
            plot_caption=p9.element_text(ha="left", color=GUIDE, size=0.8 * points),
        )
    )


def draw(figure: Figure, style: PlotStyle) -> tuple[bytes, bytes]:
    """A PNG for the page, and the file. It is for a worker, whose settings may be changed."""
    warnings.simplefilter("ignore")
    matplotlib.use("agg")
    drawing = (as_ggplot(figure, style) + p9.theme(dpi=PAGE_DPI)).draw()

    def saved(format: str, dpi: int) -> bytes:
        # Text stays text, as publishers ask.
        with matplotlib.rc_context({"pdf.fonttype": 42, "svg.fonttype": "none"}):
            drawing.savefig(image := io.BytesIO(), format=format, dpi=dpi)
        return image.getvalue()

    for_page = saved("png", PAGE_DPI)
    return for_page, for_page if style == PlotStyle() else saved(style.format, PRINT_DPI)
