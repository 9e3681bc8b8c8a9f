"""`sbc ensemble`: quantiles of numbers, and shares of conditions."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from sbccli.engine.worlds import Worlds
from sbccli.stats.coverage import jeffreys_interval
from sbccli.values import Array

NAN = math.nan
QUANTILES = (0.01, 0.05, 0.5, 0.95, 0.99)


@dataclass
class Summary:
    """A row of ensemble.csv: its columns in order, then what stays inside."""

    scenario: str
    quantity: str
    n: int
    mean: float = NAN
    lower: float = NAN
    upper: float = NAN
    q01: float = NAN
    q05: float = NAN
    q50: float = NAN
    q95: float = NAN
    q99: float = NAN
    is_condition: bool = field(default=False, kw_only=True)
    undefined: int = field(default=0, kw_only=True)
    values: Array = field(kw_only=True, repr=False)


def summarise(worlds: Worlds) -> list[Summary]:
    return [_summary(worlds, cell, np.concatenate(worlds.cells.pop(cell))) for cell in list(worlds.cells)]


def _summary(worlds: Worlds, cell: str, every: Array) -> Summary:
    values = every[~np.isnan(every)]
    summary = Summary(worlds.scenario, cell, len(values), undefined=len(every) - len(values), values=values)
    if not len(values):
        return summary
    with np.errstate(all="ignore"):
        summary.mean = float(values.mean())
        summary.is_condition = cell in worlds.whole and bool(np.isin(values, (0, 1)).all())
        if summary.is_condition:
            summary.lower, summary.upper = map(float, jeffreys_interval(values.sum(), len(values)))
            return summary
        if len(values) > 1:
            reach = float(special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / math.sqrt(len(values)))
            summary.lower, summary.upper = summary.mean - reach, summary.mean + reach
    summary.q01, summary.q05, summary.q50, summary.q95, summary.q99 = np.quantile(
        values, QUANTILES, method="inverted_cdf"
    ).tolist()
    return summary
