"""Whether posteriors belong to other simulations than their truths, or have their random numbers in common.

Arrays have the axes simulation and quantity, and no NaN.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sbccli.values import Array

MIN_SIMULATIONS = 10
FALSE_ALARMS = 1e-4
STANDARD_ERRORS, LARGEST_SHARE = 3, 0.4
RIVALS = 19
# Where the pairing is right, its distance is expected to lead the rivals' like a Beta(this, 1).
LEAD = 0.2
SHARED_CORRELATION = 0.5


class Stretch(NamedTuple):
    """Of rows, both included."""

    first: int
    last: int
    evidence: float


def as_ranks(values: Array) -> Array:
    """Centred, with an sd of 1 unless they are constant."""
    ordered = np.sort(values, axis=0).T
    ranks = [
        np.searchsorted(own, column) + np.searchsorted(own, column, "right")
        for own, column in zip(ordered, values.T, strict=True)
    ]
    centred = np.array(ranks, dtype=float).T - len(values)
    return centred / np.maximum(centred.std(axis=0), 1e-12)


def claimed_correlations(truth: Array, mean: Array, sd: Array) -> Array:
    """How a calibrated posterior's mean would correlate with the truth.

    The means' spread gives that against the whole posterior's spread and against the truths'. Misnumbering changes
    neither, while a posterior that is too narrow inflates the first, so it is the smaller one.
    """
    # Quartiles, for heavy tails.
    of_means, of_truths = (np.subtract(*np.quantile(values, [0.75, 0.25], axis=0)) / 1.349 for values in (mean, truth))
    whole = np.maximum(np.hypot(of_means, np.median(sd, axis=0)), of_truths)
    return of_means / np.maximum(whole, 1e-300)


def are_unrelated(truth: Array, mean: Array, claimed: Array) -> bool:
    """Whether the means, as ranks, do not follow the truths as their spread claims. A flipped sign follows them."""
    if len(truth) < MIN_SIMULATIONS or not claimed.any():
        return False
    weights = claimed**2 / (claimed**2).sum()
    found, expected = weights @ np.abs((truth * mean).mean(axis=0)), weights @ claimed
    noise = STANDARD_ERRORS / math.sqrt(len(truth))
    return bool(found < min(noise, LARGEST_SHARE * expected, expected - noise))


def matching_stretch(truth: Array, mean: Array, claimed: Array, partner: Array, rng: Generator) -> Stretch | None:
    """The rows in which each mean is closer to the truth of its `partner` than chance allows; -1 stands for none.

    Truths are independent, so if the fits are of their own datasets, a partner is just like any other row.
    """
    count = len(truth)
    rows = np.flatnonzero((partner >= 0) & (partner != np.arange(count)))
    if len(rows) < MIN_SIMULATIONS // 2 or count < MIN_SIMULATIONS:
        return None
    weights = claimed**2 / (1.1 - claimed**2)
    distance = (mean[rows] - truth[partner[rows]]) ** 2 @ weights
    rivals = ((rows + rng.integers(1, count, len(rows))) % count for _ in range(RIVALS))
    closer = sum((mean[rows] - truth[rival]) ** 2 @ weights <= distance for rival in rivals)
    chances = np.diff(np.linspace(0, 1, RIVALS + 2) ** LEAD) * (RIVALS + 1)
    sums = np.concatenate([[0], np.cumsum(np.log(chances[closer]))])
    last = int((sums - np.minimum.accumulate(sums)).argmax())
    first = int(sums[: last + 1].argmin())
    evidence = float(sums[last] - sums[first])
    if evidence < math.log(count / FALSE_ALARMS):
        return None
    # It reaches to either end, unless the rows there clearly speak against that.
    first = 0 if sums[first] > math.log(FALSE_ALARMS) else first
    last = len(rows) if sums[-1] - sums[last] > math.log(FALSE_ALARMS) else last
    return Stretch(int(rows[first]), int(rows[last - 1]), evidence)


def share_random_numbers(fits: Sequence[Mapping[str, Array]]) -> bool:
    """Whether the draws of each fit follow those of the next, as under one seed. Each has some quantities' draws."""
    medians = []
    for first, second in itertools.pairwise(fits):
        ranks = [as_ranks(np.column_stack([first[name], second[name]])) for name in first.keys() & second.keys()]
        medians.append(np.median([pair.prod(axis=1).mean() for pair in ranks]) if ranks else 0)
    return len(medians) > 1 and bool(min(medians) > SHARED_CORRELATION)
