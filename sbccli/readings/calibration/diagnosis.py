"""Saying in words how the posterior of a failed quantity is wrong. Ranks name the fault; z-scores size it."""

import math
from typing import NamedTuple

import numpy as np

from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.scoring.results import Series
from sbccli.stats.uniformity import normal_scores, score_tests
from sbccli.values import Array

STANDARD_ERRORS = 3
P_OF_THREE_ERRORS = 0.0027
SMALLEST_FACTOR = 1.03
FORMULA_TAIL = 0.005
# An outlier lies this many robust sd out. They are named if they inflate the sd of z by the factor.
OUTLYING, INFLATION = 5, 1.2
IQR_OF_NORMAL = 1.349
MIN_TO_DESCRIBE = 10


class Diagnosis(NamedTuple):
    text: str
    is_too_narrow: bool = False


def diagnose(quantity: str, series: Series, *, is_code_test: bool = False) -> Diagnosis:
    """Fits that are NaN or far off are named apart, or a few would set the size of a fault that the rest lack."""
    n, rest, apart = len(series.pit), series.defined, []
    if len(rest.pit) < n:
        apart.append(f"is NaN, at the truth or a draw, in {n - len(rest.pit):,} of {n:,} simulations")
    if (is_outlier := _outliers(rest.z)).any():
        furthest = _rounded(np.abs(rest.z[is_outlier]).max())
        apart.append(f"misses the truth by far in {is_outlier.sum():,} of {n:,} simulations, by up to {furthest} sd")
        rest = rest.among(~is_outlier)
    if not apart:
        return _fault(quantity, series, is_rejected=True, is_code_test=is_code_test)
    text, is_narrow = _fault(quantity, rest, is_rejected=False) if len(rest.pit) >= MIN_TO_DESCRIBE else ("", False)
    return Diagnosis(f"{text}; apart from that, it {' and '.join(apart)}" if text else "; ".join(apart), is_narrow)


def _outliers(z: Array) -> Array:
    finite, none = z[np.isfinite(z)], np.zeros(len(z), dtype=bool)
    if len(finite) < MIN_TO_DESCRIBE:
        return none
    lower, median, upper = np.quantile(finite, [0.25, 0.5, 0.75])
    is_outlier = np.isfinite(z) & (np.abs(z - median) > OUTLYING * max(1, (upper - lower) / IQR_OF_NORMAL))
    with np.errstate(over="ignore"):
        return is_outlier if finite.std() > INFLATION * z[np.isfinite(z) & ~is_outlier].std() else none


def _fault(quantity: str, series: Series, *, is_rejected: bool, is_code_test: bool = False) -> Diagnosis:
    """A shift comes before a fault of width, and the shape is blamed only when neither explains a rejection."""
    scores, n = normal_scores(series.pit), len(series.pit)
    mean, spread = float(scores.mean()), float(scores.std(ddof=1)) if n > 1 else 1.0
    p_mean, p_var = score_tests(series.pit)
    # A predictive has no draws to lie beyond, so its outermost percent stands in.
    tail = np.where(np.isnan(series.max_rank), FORMULA_TAIL, 1 / (series.max_rank + 1))
    is_beyond = (np.minimum(series.pit, 1 - series.pit) < tail) & (series.is_tied == 0)
    shift, scale = _sizes(series)

    # p_mean alone would invent a shift for a posterior that is only too narrow.
    is_shifted = abs(mean) > STANDARD_ERRORS * spread / math.sqrt(n)
    if is_shifted and is_code_test:
        # Among so few states, a shift alone changes the spread of the scores.
        is_narrow = is_wide = False
    elif is_shifted and is_beyond.mean() > 0.5:
        # Truths that are all beyond the draws have bunched scores, whatever the width.
        is_narrow, is_wide = scale > math.exp(max(0.4, 4 / math.sqrt(n))), False
    else:
        width_is_off = p_var < P_OF_THREE_ERRORS
        if is_rejected and not is_shifted and not width_is_off:
            # With few quantities, a test can reject at less than three standard errors.
            width_is_off = p_var <= min(p_mean, 0.02)
        is_narrow, is_wide = width_is_off and spread > 1, width_is_off and spread < 1

    faults = []
    if is_shifted:
        amount = f", by about {_rounded(abs(shift))} sd" if shift * mean > 0 else ""
        faults.append(f"sits too {'low' if mean > 0 else 'high'}{amount}")
        if quantity == JOINT_LOG_LIK:
            how = "worse" if mean > 0 else "better"
            return Diagnosis(f"{faults[0]}: the draws explain the data {how} than the truth does")
    if is_narrow or is_wide:
        factor = scale if is_narrow else 1 / scale
        amount = f", by about {factor:.2f}x" if factor < 1.15 else f", by about {_rounded(factor)}x"
        faults.append(f"too {'narrow' if is_narrow else 'wide'}{amount if factor > SMALLEST_FACTOR else ''}")
    if _runs_against_truth(series):
        faults.append("falls as the truth rises, as with a flipped sign or an inverse")
    if faults or not is_rejected:
        return Diagnosis("; ".join(faults), is_narrow)
    expected = float(np.mean(2 * tail))
    if is_beyond.sum() > n * expected + STANDARD_ERRORS * math.sqrt(n * expected):
        place = "in its outermost 1%" if np.isnan(series.max_rank).all() else "beyond all draws"
        return Diagnosis(f"misses a tail: {is_beyond.mean():.1%} of truths lie {place}, where {expected:.1%} should")
    shift_too = f" or sits slightly too {'low' if mean > 0 else 'high'}" if p_mean < 0.02 else ""
    return Diagnosis(f"has the wrong shape{shift_too} (see the ECDF difference)")


def _sizes(series: Series) -> tuple[float, float]:
    """The mean and sd of z; NaN if many fits have no z, as for a discrete quantity."""
    z = series.z[np.isfinite(series.z)]
    if len(z) < max(2, 0.9 * len(series.z)) or z.std() == 0:
        return math.nan, math.nan
    return float(z.mean()), float(z.std(ddof=1))


def _runs_against_truth(series: Series) -> bool:
    """A calibrated posterior's mean never has a negative covariance with the truth."""
    if len(series.pit) < 10 or not (series.truth.max() > series.truth.min() and series.mean.max() > series.mean.min()):
        return False
    truth, mean = (np.searchsorted(np.sort(values), values) for values in (series.truth, series.mean))
    return bool(np.corrcoef(truth, mean)[0, 1] < -(STANDARD_ERRORS + 1) / math.sqrt(len(series.pit)))


def _rounded(size: float) -> str:
    return f"{float(f'{size:.2g}'):g}"
