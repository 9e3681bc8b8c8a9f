"""Drawing a figure with plotnine, which is slow to import and so is loaded only by the workers that draw."""

import io
import math
import warnings
from typing import Any

import matplotlib
import pandas as pd
import plotnine as p9

from sbccli.report.figures import Figure

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = {"pass": "#0072B2", "fail": "#D55E00"}
BAND, GUIDE = "#CFCFCF", "#555555"
MOST_COLUMNS = 5
UNIT_AXIS: dict[str, Any] = {"breaks": [0, 0.5, 1], "labels": ["0", "0.5", "1"]}


def _histogram(data: pd.DataFrame) -> list[Any]:
    data["floor"] = 0
    limits = data.drop_duplicates("panel")
    bars = p9.aes(xmin="left", xmax="right", ymin="floor", ymax="count", fill="status")
    return [
        p9.geom_rect(p9.aes(ymin="lower", ymax="upper"), limits, xmin=0, xmax=1, fill=BAND),
        # The band shows through the bars.
        p9.geom_rect(bars, alpha=0.55, color="white", size=0.2),
        p9.geom_hline(p9.aes(yintercept="expected"), limits, color=GUIDE, size=0.3),
        p9.scale_x_continuous(**UNIT_AXIS),
    ]


def _ecdf(data: pd.DataFrame) -> list[Any]:
    return [
        p9.geom_ribbon(p9.aes("u", ymin="lower", ymax="upper"), fill=BAND),
        p9.geom_path(p9.aes("u", "ecdf", color="status"), size=0.7),
        p9.scale_x_continuous(**UNIT_AXIS),
    ]


def _difference(data: pd.DataFrame) -> list[Any]:
    for column in ("ecdf", "lower", "upper"):
        data[column] -= data["u"]
    return _ecdf(data)


def _coverage(data: pd.DataFrame) -> list[Any]:
    return [
        p9.geom_abline(color=GUIDE, size=0.3),
        p9.geom_segment(p9.aes("level", "lower", xend="level", yend="upper", color="status"), size=0.5),
        p9.geom_point(p9.aes("level", "coverage", color="status"), size=1),
        p9.scale_x_continuous(limits=(0, 1), **UNIT_AXIS),
        p9.scale_y_continuous(limits=(0, 1), **UNIT_AXIS),
    ]


def _estimates(data: pd.DataFrame) -> list[Any]:
    data["lower"], data["upper"] = data["mean"] - 2 * data["sd"], data["mean"] + 2 * data["sd"]
    return [
        p9.geom_segment(p9.aes("truth", "lower", xend="truth", yend="upper"), color=BAND, size=0.3),
        p9.geom_point(p9.aes("truth", "mean", color="status"), size=0.9, stroke=0, alpha=0.7),
        p9.geom_abline(color=GUIDE, size=0.3),
    ]


LAYERS = {
    "histogram": _histogram,
    "ecdf": _ecdf,
    "difference": _difference,
    "coverage": _coverage,
    "estimates": _estimates,
}
SCALES: dict[str, Any] = {"histogram": "free_y", "difference": "free_y", "estimates": "free"}


def draw(figure: Figure) -> bytes:
    """As PNG."""
    matplotlib.use("agg")
    matplotlib.rcParams["text.parse_math"] = False
    data = pd.concat([pd.DataFrame(panel) for panel in figure.panels], ignore_index=True)
    data["panel"] = pd.Categorical(data["panel"], [panel["panel"] for panel in figure.panels])
    count = len(figure.panels)
    rows = math.ceil(count / MOST_COLUMNS)
    columns = math.ceil(count / rows)
    width = max(7.0, 2.3 * columns)
    layers = LAYERS[figure.kind](data)
    plot = (
        p9.ggplot(data)
        + layers
        + p9.facet_wrap("panel", ncol=columns, scales=SCALES.get(figure.kind, "fixed"))
        + p9.scale_color_manual(COLOURS, guide=None)
        + p9.scale_fill_manual(COLOURS, guide=None)
        + p9.labs(title=figure.title, x=figure.x_label, y=figure.y_label, caption=figure.caption)
        + p9.theme_bw(base_size=10)
        + p9.theme(
            figure_size=(width, 1.1 + rows * min(2.8, 0.75 * width / columns)),
            panel_grid=p9.element_blank(),
            axis_ticks_minor=p9.element_blank(),
            strip_background=p9.element_rect(fill="#F2F2F2"),
            plot_caption=p9.element_text(ha="left", color=GUIDE, size=8),
        )
    )
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        plot.save(image, format="png", dpi=110, verbose=False)
    return image.getvalue()
