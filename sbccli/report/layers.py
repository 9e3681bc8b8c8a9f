"""The plotnine layers of each kind of panel."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import plotnine as p9

from sbccli.errors import printable

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = {"pass": "#0072B2", "fail": "#D55E00", "inconclusive": "#CC79A7"}
CHAINS = ("#0072B2", "#56B4E9", "#009E73", "#CC79A7")
BAND, OUTER_BAND, GUIDE = "#C8C8C8", "#E8E8E8", "#555555"
UNIT_AXIS: dict[str, Any] = {"breaks": [0, 0.5, 1], "labels": ["0", "0.5", "1"]}


def _is_alone(data: pd.DataFrame) -> pd.Series:
    """For each row, whether its panel has no other element."""
    return data.groupby("panel", observed=True)["element"].transform("nunique") == 1


def _lines(data: pd.DataFrame, x: str, y: str) -> list[Any]:
    """Each element is a line, the fainter the more there are. Those that do not pass lie on top."""
    count = data.groupby(["panel", "status"], observed=True)["element"].transform("nunique")
    data["opacity"] = (1.5 / count**0.5).clip(0.12, 1)
    data["thickness"] = _is_alone(data).map({True: 0.7, False: 0.35})
    mapping = p9.aes(x, y, group="element", color="status", alpha="opacity", size="thickness")
    parts = [data[data["status"] == status] for status in ("pass", "inconclusive", "fail")]
    return [
        *(p9.geom_path(mapping, part) for part in parts if len(part)),
        p9.scale_alpha_identity(),
        p9.scale_size_identity(),
    ]


def _alone_and_overlaid(data: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    is_alone = _is_alone(data)
    return data[is_alone].copy(), data[~is_alone].copy()


def _histogram(data: pd.DataFrame, bands: pd.DataFrame) -> list[Any]:
    alone, overlaid = _alone_and_overlaid(data.assign(floor=0))
    overlaid["middle"] = (overlaid["left"] + overlaid["right"]) / 2
    bars = p9.aes(xmin="left", xmax="right", ymin="floor", ymax="count", fill="status")
    return [
        p9.geom_rect(p9.aes(ymin="outer_lower", ymax="outer_upper"), bands, xmin=0, xmax=1, fill=OUTER_BAND),
        p9.geom_rect(p9.aes(ymin="lower", ymax="upper"), bands, xmin=0, xmax=1, fill=BAND),
        # The band shows through the bars.
        *([p9.geom_rect(bars, alone, alpha=0.55, color="white", size=0.2)] if len(alone) else []),
        *_lines(overlaid, "middle", "count"),
        p9.geom_hline(p9.aes(yintercept="expected"), bands, color=GUIDE, size=0.3),
        p9.scale_x_continuous(**UNIT_AXIS),
    ]


def _ecdf(data: pd.DataFrame, bands: pd.DataFrame) -> list[Any]:
    return [
        p9.geom_ribbon(p9.aes("u", ymin="outer_lower", ymax="outer_upper"), bands, fill=OUTER_BAND),
        p9.geom_ribbon(p9.aes("u", ymin="lower", ymax="upper"), bands, fill=BAND),
        *_lines(data, "u", "ecdf"),
        p9.scale_x_continuous(**UNIT_AXIS),
    ]


def _difference(data: pd.DataFrame, bands: pd.DataFrame) -> list[Any]:
    data["ecdf"] -= data["u"]
    for column in ("lower", "upper", "outer_lower", "outer_upper"):
        bands[column] -= bands["u"]
    return _ecdf(data, bands)


def _coverage(data: pd.DataFrame) -> list[Any]:
    alone, overlaid = _alone_and_overlaid(data)
    bars = [
        p9.geom_segment(p9.aes("level", "lower", xend="level", yend="upper", color="status"), alone, size=0.5),
        p9.geom_point(p9.aes("level", "coverage", color="status"), alone, size=1),
    ]
    return [
        *_lines(overlaid, "level", "coverage"),
        p9.geom_abline(color=GUIDE, size=0.3),
        *(bars if len(alone) else []),
        p9.scale_x_continuous(limits=(0, 1), **UNIT_AXIS),
        p9.scale_y_continuous(limits=(0, 1), **UNIT_AXIS),
    ]


def _estimates(data: pd.DataFrame) -> list[Any]:
    return [
        p9.geom_segment(p9.aes("truth", "lower", xend="truth", yend="upper"), color=BAND, size=0.3),
        p9.geom_point(p9.aes("truth", "mean", color="status"), size=1.1, stroke=0, alpha=0.8),
        p9.geom_abline(color=GUIDE, size=0.3),
    ]


def _intervals(data: pd.DataFrame) -> list[Any]:
    data["quantity"] = data["quantity"].map(literal)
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


def _contraction(data: pd.DataFrame) -> list[Any]:
    return [*_scores(data), p9.expand_limits(x=[0, 1]), p9.scale_x_continuous(breaks=[-1, 0, 1])]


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


LAYERS: dict[str, Callable[..., list[Any]]] = {
    "distribution": _distribution,
    "contraction": _contraction,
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
"""Each takes the panels' data, and their bands if they have any."""
WITH_OWN_COLOURS = ("trace", "failed_fits", "widening")


def literal(text: str) -> str:
    """Matplotlib would read what lies between two dollar signs as a formula."""
    return printable(text).replace("$", r"\$")
