"""The arguments that the API's functions share. This module is quick to import, so that workers can start early."""

import math
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, TypedDict

from sbccli.errors import InputError, listing, suggest_key
from sbccli.report.plot_style import Size
from sbccli.report.progress import Progress
from sbccli.workers.local import usable_cores

MAX_WORKERS = 4096
_TIME = r"([0-9]*\.?[0-9]+)(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?)"
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
type PathLike = str | os.PathLike[str]
type Names = str | Sequence[str] | None
type ExperimentLike = PathLike | Mapping[str, Any]

UNNAMED = "experiment"
"""What an experiment is called if it is given as a dict."""


class Changes(TypedDict, total=False):
    """To the experiment."""

    n_sims: int | None
    seed: int | None
    set: Mapping[str, Any] | Names
    scenarios: Names
    data: Any


class Options(Changes, total=False):
    out: PathLike | None
    budget: str | float | None
    workers: int | None
    scheduler: str | None
    plots: bool
    format: str
    size: Size | None
    fresh: bool
    progress: bool | Progress


def as_names(names: Names) -> list[str]:
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(map(str, names))


def as_progress(progress: bool | Progress) -> Progress:
    if isinstance(progress, Progress):
        return progress
    if not progress:
        return Progress()
    from sbccli.report.terminal import Terminal

    return Terminal()


def as_whole(name: str, value: Any) -> int:
    """A row of a DataFrame gives it as one of NumPy's integers, or as a float."""
    if not isinstance(value, Real) or value % 1:
        raise InputError(f"`{name}` must be a whole number, not {value!r}")
    return int(float(value))


def as_seconds(budget: str | float) -> float:
    """A number is seconds, and a text must have its units."""
    text = f"{budget:f}s" if isinstance(budget, Real) else str(budget).lower().replace(" ", "")
    if re.fullmatch(f"({_TIME})+", text):
        seconds = sum(float(number) * _SECONDS_IN[unit[0]] for number, unit in re.findall(_TIME, text))
        if 0 < seconds < math.inf:
            return seconds
    raise InputError(f"--budget: `{budget}` is not a length of time", "write it with its unit, as in 90s, 10m or 1h30m")


def worker_count(workers: int | None) -> int:
    if workers is None:
        return usable_cores()
    if not 1 <= as_whole("workers", workers) <= MAX_WORKERS:
        raise InputError(f"`workers` must be from 1 to {MAX_WORKERS:,}, not {workers}")
    return int(workers)


def require_keywords(function: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            fix = suggest_key(name, known, f"it takes {listing(known, 20)}; change other keys with `set`")
            raise TypeError(f"sbccli.{function}() has no keyword `{name}`: {fix}")
