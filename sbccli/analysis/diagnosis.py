"""Saying in words how the posterior of a failed quantity is wrong."""

import math

import numpy as np

from sbccli.analysis.results import Series
from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.stats.fault_size import fault_size
from sbccli.stats.uniformity import normal_scores, score_tests

STANDARD_ERRORS = 3
P_OF_THREE_ERRORS = 0.0027
SMALLEST_FACTOR = 1.03


def diagnose(quantity: str, series: Series) -> str:
    """A shift comes before a fault of width, and the shape is blamed only when neither explains the failure."""
    scores, n = normal_scores(series.pit), len(series.pit)
    is_beyond = ((series.rank == 0) | (series.rank == series.max_rank)) & (series.is_tied == 0)
    size = fault_size(series.pit, is_beyond, series.z)
    mean, spread = float(scores.mean()), float(scores.std(ddof=1)) if n > 1 else 1.0
    p_mean, p_var = score_tests(series.pit)
    faults = []

    # p_mean alone would invent a shift for a posterior that is only too narrow.
    is_shifted = abs(mean) > STANDARD_ERRORS * spread / math.sqrt(n)
    # Truths that are all beyond the draws have bunched scores, whatever the width.
    is_saturated = is_shifted and is_beyond.mean() > 0.5
    is_narrow = size.scale > SMALLEST_FACTOR and (spread > 1 or is_saturated)
    is_wide = size.scale < 1 / SMALLEST_FACTOR and spread < 1
    width_is_off = p_var < P_OF_THREE_ERRORS and not is_saturated
    width_is_off |= is_saturated and size.scale > 0 and abs(math.log(size.scale)) > max(0.4, 4 / math.sqrt(n))
    if not is_shifted and not width_is_off:
        # With few quantities, a test can reject at less than three standard errors.
        is_shifted, width_is_off = p_mean < min(p_var, 0.02) and spread < 1.25, p_var <= min(p_mean, 0.02)

    if is_shifted:
        amount = f", by about {_rounded(abs(size.shift))} sd" if size.shift * mean > 0 else ""
        faults.append(f"sits too {'low' if mean > 0 else 'high'}{amount}")
        if quantity == JOINT_LOG_LIK:
            return f"{faults[0]}: the draws explain the data {'worse' if mean > 0 else 'better'} than the truth does"
    if width_is_off and (is_narrow or is_wide):
        factor = f", by about {_rounded(size.scale if is_narrow else 1 / size.scale)}x" if size.scale > 0 else ""
        faults.append(f"too {'narrow' if is_narrow else 'wide'}{factor}")
    expected = float(np.mean(2 / (series.max_rank + 1)))
    if not faults and is_beyond.sum() > n * expected + STANDARD_ERRORS * math.sqrt(n * expected):
        faults.append(
            f"misses a tail: {is_beyond.mean():.1%} of truths lie beyond all draws, where {expected:.1%} should"
        )
    return "; ".join(faults) or "has the wrong shape (see the ECDF difference)"


def _rounded(size: float) -> str:
    """Two digits, or three where those would read as no fault."""
    return f"{float(f'{size:.2g}'):g}" if abs(size - 1) > 0.15 else f"{size:.3g}"
