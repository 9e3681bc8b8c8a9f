"""What short chains can show, against chains that are simulated in another way."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, special

from sbccli.stats.metric import shared_metric, step_size_under
from sbccli.stats.short_chains import departure, would_show_shift

STEPS = 15


def code_test(rng, starts, correlation):
    """The PIT of each start, and the sd of its two chains, for a standard normal posterior."""
    pits, sds = [], []
    for start in starts:
        before = rng.integers(STEPS + 1)
        noises = np.split(rng.normal(0, np.sqrt(1 - correlation**2), STEPS), [before])
        chains = [signal.lfilter([1], [1, -correlation], np.append(start, noise))[1:] for noise in noises]
        states = np.concatenate(chains)
        pits.append(((states < start).sum() + rng.random()) / (STEPS + 1))
        sds.append(states.std(ddof=1))
    return np.array(pits), np.array(sds)


@pytest.mark.parametrize("correlation", [0, 0.6, 0.9])
@pytest.mark.parametrize(("shift", "scale"), [(0.5, 1), (0, 1.6)])
def test_it_expects_what_a_mistake_gives_and_more_than_a_poor_sampler_does(correlation, shift, scale):
    rng, moves = np.random.default_rng(1), np.ones(2000)
    scores = rng.normal(shift, scale, 2000)
    pits, sds = code_test(rng, scores, correlation)
    mistake = departure(special.ndtr(scores), sds, moves, pits, STEPS)
    assert mistake.found == pytest.approx(mistake.expected, rel=0.2, abs=3) and not mistake.falls_short
    pits, sds = code_test(rng, rng.normal(size=2000), correlation)
    assert departure(special.ndtr(scores), sds, moves, pits, STEPS).falls_short


def test_chains_that_stick_just_where_the_fault_is_clear_nothing():
    rng = np.random.default_rng(1)
    fit_pits, moves = np.append(np.full(100, 0.999), rng.random(900)), np.append(np.zeros(100), np.ones(900))
    assert not departure(fit_pits, moves, moves, rng.random(1000), STEPS).falls_short


@pytest.mark.parametrize("count", [20, 5000])
def test_whether_slow_chains_would_show_a_shift(count):
    rng = np.random.default_rng(1)
    pits, sds = code_test(rng, rng.normal(2, 1, 5000), 0.997)
    has_shown = special.ndtri(pits).mean() * np.sqrt(count) > 3
    assert would_show_shift(2, np.median(sds), count, STEPS) == has_shown == (count == 5000)


@given(st.integers(0, 1000), st.integers(1, 5), st.floats(0.01, 100))
def test_metrics_that_differ_by_a_factor(seed, size, factor):
    root = np.random.default_rng(seed).normal(size=(size, size + 3))
    for metric in (root @ root.T, np.diag(root @ root.T)):
        assert shared_metric([metric * factor, metric / factor]) == pytest.approx(metric, rel=1e-6, abs=1e-9)
        assert step_size_under(metric * factor, metric, 0.3) == pytest.approx(0.3 / np.sqrt(factor))
