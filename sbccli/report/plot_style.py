"""`--format` and `--size`. This module is quick to import."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sbccli.errors import Location, require_known

FORMATS = ("png", "svg", "pdf")
SMALLEST, LARGEST = 2.0, 30.0
_IN_AN_INCH = {"in": 1.0, "cm": 2.54, "mm": 25.4}
_LENGTH = r"([0-9]*\.?[0-9]+)(in|cm|mm)?"

type Size = str | float | Sequence[float]


@dataclass(frozen=True)
class PlotStyle:
    format: str = "png"
    width: float | None = None
    height: float | None = None
    """In inches. Without them, the panels decide."""


def plot_style(format: str, size: Size | None) -> PlotStyle:
    format = str(format).lower().removeprefix(".")
    require_known(format, FORMATS, "format", Location("--format"))
    return PlotStyle(format) if size is None else PlotStyle(format, *_inches(size))


def _inches(size: Size) -> list[float]:
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    if not (match := re.fullmatch(f"{_LENGTH}(?:[x\N{MULTIPLICATION SIGN}]{_LENGTH})?", text.lower().replace(" ", ""))):
        raise Location("--size").error(f"`{text}` is not a size", "write a width as in 7 or 17cm, or both as in 7x5")
    width, width_unit, height, height_unit = match.groups()
    lengths = [(width, width_unit or height_unit), (height, height_unit or width_unit)]
    inches = [float(length) / _IN_AN_INCH[unit or "in"] for length, unit in lengths if length]
    if not all(SMALLEST <= length <= LARGEST for length in inches):
        raise Location("--size").error(
            f"a side must be from {SMALLEST:g} to {LARGEST:g} inches, and `{text}` is not",
            "a number without `cm` or `mm` is in inches",
        )
    return inches
