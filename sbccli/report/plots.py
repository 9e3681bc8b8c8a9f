"""Drawing a figure with plotnine, which is slow to import and so is loaded only where a plot is made."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
import pandas as pd
import plotnine as p9

from sbccli.errors import printable
from sbccli.report.figures import Figure

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = {"pass": "#0072B2", "fail": "#D55E00", "inconclusive": "#CC79A7"}
CHAINS = ("#0072B2", "#56B4E9", "#009E73", "#CC79A7")
BAND, GUIDE = "#CFCFCF", "#555555"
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


def _intervals(data: pd.DataFrame) -> list[Any]:
    data["quantity"] = data["quantity"].map(_literal)
    data["quantity"] = pd.Categorical(data["quantity"], data["quantity"].unique()[::-1])
    return [
        p9.geom_vline(xintercept=0, color=GUIDE, size=0.3),
        p9.geom_segment(p9.aes("lower", "quantity", xend="upper", yend="quantity", color="status"), size=0.5),
        p9.geom_point(p9.aes("value", "quantity", color="status"), size=1.5),
        *([p9.geom_point(p9.aes("mark", "quantity"), marks, shape="|", size=4)] if len(marks := _marked(data)) else []),
    ]


def _marked(data: pd.DataFrame) -> pd.DataFrame:
    return data.dropna(subset="mark") if "mark" in data else data[:0]


def _distribution(data: pd.DataFrame) -> list[Any]:
    data["floor"], marks = 0, _marked(data).drop_duplicates("panel")
    return [
        p9.geom_rect(p9.aes(xmin="left", xmax="right", ymin="floor", ymax="share"), fill=COLOURS["pass"], alpha=0.7),
        *([p9.geom_vline(p9.aes(xintercept="mark"), marks, size=0.5)] if len(marks) else []),
    ]


def _points() -> Any:
    return p9.geom_point(p9.aes("x", "y", color="status"), size=1.2, stroke=0, alpha=0.7)


def _scores(data: pd.DataFrame) -> list[Any]:
    return [p9.geom_hline(yintercept=[-2, 0, 2], color=GUIDE, size=0.3), _points()]


def _divergent(data: pd.DataFrame) -> list[Any]:
    found = data[data["status"] == "fail"]
    return [p9.geom_point(p9.aes("x", "y"), found, color=COLOURS["fail"], size=1.5, stroke=0)] if len(found) else []


def _trace(data: pd.DataFrame) -> list[Any]:
    data["shade"] = [CHAINS[chain % len(CHAINS)] for chain in data["chain"]]
    marks = _marked(data).drop_duplicates("panel")
    return [
        p9.geom_path(p9.aes("x", "y", group="chain", color="shade"), size=0.25, alpha=0.8),
        p9.scale_color_identity(),
        *_divergent(data),
        *([p9.geom_hline(p9.aes(yintercept="mark"), marks, size=0.6)] if len(marks) else []),
    ]


def _pairs(data: pd.DataFrame) -> list[Any]:
    marks = data.dropna(subset=["true_x", "mark"]).drop_duplicates("panel")
    truth = [p9.geom_point(p9.aes("true_x", "mark"), marks, shape="X", size=3)] if len(marks) else []
    return [_points(), *_divergent(data), *truth]


def _failed_fits(data: pd.DataFrame) -> list[Any]:
    return [*_two_series(data, "x", "y"), p9.expand_limits(y=0)]


def _two_series(data: pd.DataFrame, x: str, y: str) -> list[Any]:
    data["series"] = pd.Categorical(data["series"], data["series"].unique())
    return [
        p9.geom_line(p9.aes(x, y, color="series"), size=0.3),
        p9.geom_segment(p9.aes(x, "lower", xend=x, yend="upper", color="series"), size=0.5),
        p9.geom_point(p9.aes(x, y, color="series", shape="series"), size=1.5),
        p9.scale_color_manual([COLOURS["fail"], COLOURS["pass"]]),
    ]


def _widening(data: pd.DataFrame) -> list[Any]:
    return [
        p9.geom_abline(color=GUIDE, size=0.3),
        *_two_series(data, "level", "coverage"),
        p9.scale_x_continuous(limits=(0.45, 1), breaks=[0.5, 0.8, 0.95]),
        p9.scale_y_continuous(limits=(0, 1), breaks=[0, 0.5, 0.8, 0.95]),
    ]


LAYERS: dict[str, Callable[[pd.DataFrame], list[Any]]] = {
    "distribution": _distribution,
    "contraction": lambda data: [*_scores(data), p9.expand_limits(x=[0, 1])],
    "scores": _scores,
    "failed_fits": _failed_fits,
    "trace": _trace,
    "pairs": _pairs,
    "widening": _widening,
    "intervals": _intervals,
    "histogram": _histogram,
    "ecdf": _ecdf,
    "difference": _difference,
    "coverage": _coverage,
    "estimates": _estimates,
}
WITH_OWN_COLOURS = ("trace", "failed_fits", "widening")
SCALES: dict[str, Any] = {
    "histogram": "free_y",
    "difference": "free_y",
    "estimates": "free",
    "distribution": "free",
    "scores": "free_x",
    "failed_fits": "free_x",
    "trace": "free_y",
    "pairs": "free",
}


def _literal(text: str) -> str:
    """Matplotlib would read what lies between two dollar signs as a formula."""
    return printable(text).replace("$", r"\$")


def as_ggplot(figure: Figure) -> p9.ggplot:
    titles, columns = list(map(_literal, figure.panels.titles)), figure.panels.columns
    blocks = [{**block, "panel": str(at)} for at, block in enumerate(figure.panels.blocks) if block]
    data = pd.concat(map(pd.DataFrame, blocks), ignore_index=True)
    data["panel"] = pd.Categorical(data["panel"], [str(at) for at in range(len(titles))])
    rows, width = math.ceil(len(titles) / columns), max(8.0, 2.3 * columns)
    height = min(2.8 if rows < 5 else 1.6, 0.75 * width / columns)
    if figure.panels.kind == "intervals":
        height = 0.5 + 0.2 * data["quantity"].nunique()
    height += 0.15 * max(title.count("\n") for title in titles)
    labeller: Any = dict(zip(data["panel"].cat.categories, (title or " " for title in titles), strict=True)).get
    scales = SCALES.get(figure.panels.kind, "fixed")
    layers = LAYERS[figure.panels.kind](data)
    if figure.panels.kind not in WITH_OWN_COLOURS:
        layers.append(p9.scale_color_manual(COLOURS, guide=None))
    return (
        p9.ggplot(data)
        + layers
        + p9.facet_wrap("panel", ncol=columns, scales=scales, drop=False, labeller=labeller)
        + p9.scale_fill_manual(COLOURS, guide=None)
        + p9.labs(
            title=_literal(figure.title),
            x=figure.axes[0],
            y=figure.axes[1],
            caption=textwrap.fill(f"{figure.caption} {figure.panels.left_out}".strip(), int(14 * width)),
        )
        + p9.theme_bw(base_size=10)
        + p9.theme(
            figure_size=(width, 1.1 + rows * height),
            legend_position="top",
            legend_title=p9.element_blank(),
            panel_grid=p9.element_blank(),
            axis_ticks_minor=p9.element_blank(),
            strip_background=p9.element_rect(fill="#F2F2F2") if any(titles) else p9.element_blank(),
            plot_caption=p9.element_text(ha="left", color=GUIDE, size=8),
        )
    )


def as_png(figure: Figure) -> bytes:
    """For a worker, whose settings may be changed."""
    warnings.simplefilter("ignore")
    matplotlib.use("agg")
    image = io.BytesIO()
    as_ggplot(figure).save(image, format="png", dpi=110, verbose=False, limitsize=False)
    return image.getvalue()
