"""What a run would have caught, and in which of its quantities."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from sbccli.readings.calibration.rank_tests import Row
from sbccli.stats.power import LARGEST_MISSED_SHIFT, MAX_DRAWS, Detectable, detectable

# The claim is for the least-ranked quantity that it covers, so it leaves out those that would weaken it much.
MIN_SHARE_OF_RANKS = 0.8
# Ties among whole numbers cost power until a posterior spans several of them.
SMALLEST_SD_OF_COUNTS = 2.0

_detectable = cache(detectable)


@dataclass(frozen=True)
class Power:
    detectable: Detectable
    n: int
    """The fewest simulations that ranked a quantity which the claim covers."""
    seldom_ranked: list[Row]
    discrete: list[Row]
    """The claim covers neither of these."""
    is_for_any: bool


def _informative(row: Row) -> int:
    """A truth that ties with every draw has a PIT of pure noise."""
    return int((row.series.is_tied == 0).sum())


def _is_discrete(row: Row) -> bool:
    series = row.series.defined
    has_few_values = len(np.unique(series.truth)) < len(series.truth) / 2 and series.truth.min() < series.truth.max()
    is_whole = bool((np.floor(series.truth) == series.truth).all())
    if row.kind == "rank" or not len(series.sim) or not (is_whole or has_few_values):
        return False
    return bool(np.median(series.sd) < SMALLEST_SD_OF_COUNTS * np.diff(np.unique(series.truth)).min(initial=1))


def _draws(rows: Sequence[Row]) -> int:
    return int(min(np.fmin.reduce(row.series.max_rank, initial=MAX_DRAWS) for row in rows))


def power_of(tested: Sequence[Row], n_tests: int, alpha: float) -> Power:
    whole = [row for row in tested if row.subset == "all"]
    is_discrete = [_is_discrete(row) for row in whole]
    counted = [(row, _informative(row)) for row, flag in zip(whole, is_discrete, strict=True) if not flag]
    least = MIN_SHARE_OF_RANKS * max((count for _, count in counted), default=0)
    covered = [(row, count) for row, count in counted if count >= least]
    n = min((count for _, count in covered), default=0)
    return Power(
        _detectable(n, _draws([row for row, _ in covered] or whole), n_tests, alpha),
        n,
        [row for row, count in counted if count < least],
        [row for row, flag in zip(whole, is_discrete, strict=True) if flag],
        bool(covered),
    )


def has_too_few_ranks(rows: Sequence[Row], n_tests: int, alpha: float) -> bool:
    """Even in the best-ranked of an arm's quantities."""
    best = max(rows, key=lambda row: row.n)
    shift = _detectable(best.n, _draws([best]), n_tests, alpha).shift
    return shift is None or shift > LARGEST_MISSED_SHIFT
