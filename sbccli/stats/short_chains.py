"""What the short chains of the code test can show, by a first-order autoregression in place of the real chain."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from sbccli.stats.pit import pit_from_position, position
from sbccli.stats.thinning import sticking
from sbccli.stats.uniformity import normal_scores
from sbccli.values import Array

CHAINS_SIMULATED, CHAINS_TO_MATCH = 10_000, 300
CORRELATIONS = 1 - np.geomspace(1, 1e-6, 37)
SHARE_OF_RANDOM_WALK = 0.85
STANDARD_ERRORS = 2.5
# About 80% power, with a few quantities.
ERRORS_TO_SHOW = 3.5


class Departure(NamedTuple):
    """Of the code test's normal scores from the standard normal, in standard errors."""

    expected: float
    found: float

    @property
    def falls_short(self) -> bool:
        return min(self.expected, self.expected - self.found) >= STANDARD_ERRORS and self.found < self.expected / 2


@cache
def sticking_of_slow_chains(steps: int) -> float:
    """From here on, a chain is hard to tell from a random walk, which has not begun to cross its posterior."""
    walks = np.random.default_rng(0).normal(size=(steps, CHAINS_SIMULATED)).cumsum(axis=0)
    return SHARE_OF_RANDOM_WALK * float(np.nanmean(sticking(walks)[..., 0]))


def departure(fit_pits: Array, spreads: Array, moves: Array, chain_pits: Array, steps: int) -> Departure:
    """What the code test should show if the ordinary fits are right about the model's posterior, and what it shows.

    The first three arrays have one quantity in the simulations that both share: the truth's PIT in the fit, the chains'
    sd over the fit's, and the share of their steps that moved. `chain_pits` has all those of the code test. The mean or
    the mean square of the scores is used, whichever should show more.
    """
    rng, starts, count = np.random.default_rng(0), normal_scores(fit_pits), len(chain_pits)
    correlation = _correlation_for(spreads, starts, moves, steps)
    repeats = -(-CHAINS_SIMULATED // len(starts))
    starts = np.tile(starts, repeats)
    place = position(_chains(starts, np.tile(moves, repeats), correlation, steps), starts)
    expected = _moments(normal_scores(pit_from_position(place, steps, rng.random(len(starts))))) * np.sqrt(count)
    found, larger = _moments(normal_scores(chain_pits)) * np.sqrt(count), np.abs(expected).argmax()
    return Departure(float(abs(expected[larger])), float(found[larger] * np.sign(expected[larger])))


def would_show_shift(shift: float, spread: float, count: int, steps: int) -> bool:
    """In `count` simulations whose chains spread over this share of the posterior's sd."""
    pits = special.ndtr(shift + special.ndtri(np.linspace(0.01, 0.99, 99)))
    predicted = departure(pits, np.full(len(pits), spread), np.ones(len(pits)), np.full(count, 0.5), steps)
    return predicted.expected >= ERRORS_TO_SHOW


def _moments(scores: Array) -> Array:
    """Each has mean 0 and variance 1 for one standard normal score."""
    return np.array([scores.mean(), (np.mean(scores**2) - 1) / np.sqrt(2)])


def _correlation_for(spreads: Array, starts: Array, moves: Array, steps: int) -> float:
    """The smallest at which the simulated chains typically spread no further than the real ones."""
    usable = np.flatnonzero(np.isfinite(spreads) & (moves > 0))
    if not len(usable):
        return 1.0
    some, typical = np.resize(usable, CHAINS_TO_MATCH), np.median(spreads[usable])
    for correlation in CORRELATIONS:
        if np.median(_chains(starts[some], moves[some], correlation, steps).std(axis=0, ddof=1)) <= typical:
            return float(correlation)
    return 1.0


def _chains(starts: Array, moves: Array, correlation: float, steps: int) -> Array:
    """The states around each start, for a standard normal posterior. Axes: step, start."""
    rng = np.random.default_rng(1)
    turn, state, states = rng.integers(steps + 1, size=len(starts)), starts, []
    for step in range(steps):
        state = np.where(step == turn, starts, state)
        moved = correlation * state + np.sqrt(1 - correlation**2) * rng.normal(size=len(starts))
        state = np.where(rng.random(len(starts)) < moves, moved, state)
        states.append(state)
    return np.array(states)
