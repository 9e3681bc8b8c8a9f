"""Quantiles of numbers, and probabilities of conditions, under the prior."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from sbccli.experiment.spec import DEFAULT
from sbccli.readings.ensemble.prior_draws import PriorDraws
from sbccli.stats.coverage import jeffreys_interval
from sbccli.values import Array

NAN = math.nan
QUANTILES = (0.01, 0.05, 0.5, 0.95, 0.99)


@dataclass
class Marginal:
    """A row of ensemble.csv: its columns in order, then keyword-only fields that are not written."""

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
    arm: str = field(default=DEFAULT, kw_only=True)
    is_condition: bool = field(default=False, kw_only=True)
    undefined: int = field(default=0, kw_only=True)
    values: Array = field(kw_only=True, repr=False)


def summarise(draws: PriorDraws) -> list[Marginal]:
    return [_marginal(draws, cell, np.concatenate(draws.cells.pop(cell))) for cell in list(draws.cells)]


def _marginal(draws: PriorDraws, cell: str, every: Array) -> Marginal:
    values = every[~np.isnan(every)]
    marginal = Marginal(draws.scenario, cell, len(values), undefined=len(every) - len(values), values=values)
    if not len(values):
        return marginal
    with np.errstate(all="ignore"):
        marginal.mean = float(values.mean())
        marginal.is_condition = cell in draws.whole and bool(np.isin(values, (0, 1)).all())
        if marginal.is_condition:
            marginal.lower, marginal.upper = map(float, jeffreys_interval(values.sum(), len(values)))
            return marginal
        if len(values) > 1:
            reach = float(special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / math.sqrt(len(values)))
            marginal.lower, marginal.upper = marginal.mean - reach, marginal.mean + reach
    marginal.q01, marginal.q05, marginal.q50, marginal.q95, marginal.q99 = np.quantile(
        values, QUANTILES, method="inverted_cdf"
    ).tolist()
    return marginal
