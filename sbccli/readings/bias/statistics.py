"""The bias, RMSE and coverage of each posterior mean."""

import math
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
from scipy import special

from sbccli.readings.calibration.assessment import Assessment
from sbccli.scoring.results import ArmResults
from sbccli.stats.coverage import hits
from sbccli.stats.widening import LEVELS
from sbccli.values import Array

NAN = math.nan
STANDARD_ERRORS = 3


@dataclass
class Bias:
    """A row of bias.csv: its columns in order, then keyword-only fields that are not written."""

    scenario: str
    arm: str
    quantity: str
    n: int
    truth_mean: float
    estimate_mean: float
    bias: float
    bias_se: float
    relative_bias: float
    rmse: float
    sd_mean: float
    coverage_50: float
    coverage_80: float
    coverage_90: float
    coverage_95: float
    is_fixed: bool = field(kw_only=True)
    errors: Array = field(kw_only=True, repr=False)
    is_clear: bool = field(default=False, kw_only=True)

    @property
    def is_judged(self) -> bool:
        """Not from one simulation, nor from a fit that gives only a rank."""
        return math.isfinite(self.bias_se)


def clear_beyond(count: int, alpha: float, n: float = math.inf) -> float:
    """In standard errors. Among hundreds of estimates, some would be three off by chance."""
    return float(-special.stdtrit(n - 1, min(special.ndtr(-STANDARD_ERRORS), alpha / 2 / max(1, count))))


def biases(assessment: Assessment) -> list[Bias]:
    arms = [health.results for health in assessment.health]
    found = [_bias(results, cell) for results in arms for cell in results.cells if results.is_estimated(cell)]
    limit = cache(partial(clear_beyond, len(found), assessment.record.alpha))
    return [replace(one, is_clear=bool(abs(one.bias) > limit(one.n) * one.bias_se)) for one in found]


def _bias(results: ArmResults, cell: str) -> Bias:
    series = results.series(cell).defined
    n, coverage = len(series.sim), (hits(series.pit, LEVELS) / len(series.sim)).tolist()

    def standard_error(values: Array) -> float:
        return float(values.std(ddof=1)) / math.sqrt(n) if n > 1 else NAN

    with np.errstate(all="ignore"):
        errors = np.where(series.is_tied, 0, series.mean - series.truth)
        truth, bias = float(series.truth.mean()), float(errors.mean())
        # A share of a mean truth that could as well be zero says nothing.
        relative = bias / truth if abs(truth) > STANDARD_ERRORS * standard_error(series.truth) else NAN
        sizes = bias, standard_error(errors), relative, float(np.sqrt(np.mean(errors**2))), float(series.sd.mean())
        estimate = float(series.mean.mean())
    is_fixed = bool(series.truth.min() == series.truth.max())
    return Bias(*results.key, cell, n, truth, estimate, *sizes, *coverage, is_fixed=is_fixed, errors=errors)
