"""The two rules against published and independent values."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sbccli import Discrete, Mixture, Normal
from sbccli.stats import widening
from sbccli.stats.coverage import jeffreys_interval
from sbccli.stats.widening import LEVELS, Covering, Scale
from tests.support import REFERENCE


def covering_of(truth, mean, ends):
    return Covering.of(truth - mean, *np.split(ends - mean, 2))


def test_the_planted_population():
    """Quantiles of z stand in for infinitely many simulations of infinitely many draws."""
    expected, n = REFERENCE["widen.planted_population"]["value"], 400_000
    z = stats.norm.ppf((np.arange(n) + 0.5) / n, scale=math.sqrt(5))
    covering = covering_of(z, 0, Normal(np.zeros(n), 1).quantile(widening.interval_ends(LEVELS)[:, None]))
    assert widening.z_rule(z) == pytest.approx(expected["k"], abs=1e-4)
    assert widening.grid_rule(covering) == pytest.approx(expected["k"], rel=0.003)
    assert covering.hits(1) / n == pytest.approx(expected["coverage"], abs=1e-5)
    assert covering.hits(2.31) / n == pytest.approx(expected["coverage_after_2_31"], abs=1e-5)
    parts = widening.decomposition(z / math.sqrt(5) / 2, np.full(n, 0.5), np.zeros(n), np.ones(n))
    assert parts == pytest.approx((expected["k_width"], expected["k_location"]), abs=1e-4)


def test_jeffreys():
    entry = REFERENCE["widen.jeffreys"]
    found = np.transpose(jeffreys_interval(*np.transpose(entry["inputs"]["hits_n"])))
    assert found == pytest.approx(np.array(entry["value"]), abs=entry["abs_tol"])


def test_quantiles_are_type_6():
    draws, p = np.sort(np.random.default_rng(1).normal(size=(39, 3)), axis=0), widening.interval_ends(LEVELS)
    assert widening.sample_quantiles(draws, p) == pytest.approx(np.quantile(draws, p, axis=0, method="weibull"))


@pytest.mark.parametrize("n", [300, 6000])
def test_the_bootstrap_agrees_with_scipys(n):
    z = np.random.default_rng(n).standard_t(8, n)
    theirs = stats.bootstrap([z], np.std, n_resamples=2000, method="percentile", rng=1).confidence_interval
    assert widening.z_rule_interval(z) == pytest.approx(tuple(theirs), abs=0.12 * (theirs.high - theirs.low))


small = st.integers(-4, 4)


@given(small, small, small, st.sampled_from([0.25, 0.5, 1, 2, 4]))
def test_covering_is_the_widened_interval_even_when_it_lacks_the_mean(error, first, second, k):
    lower, upper = sorted([first, second])
    covering = Covering.of(np.array([float(error)]), np.array([[float(lower)]]), np.array([[float(upper)]]))
    assert covering.hits(k).item() == (k * lower <= error <= k * upper)


def test_held_out_simulations_do_not_choose_their_own_factor():
    z = np.array([0.1] * 9 + [50])
    covering = covering_of(z, 0, np.array([[-1.0] * 10, [1.0] * 10]))
    assert covering.hits(z.max()).item() == 10
    assert widening.held_out_hits(covering, lambda others: z[others].max()).item() == 9


@given(
    st.sampled_from([Scale(), Scale(0), Scale(-3), Scale(upper=2), Scale(0, 1), Scale(-1, 7)]),
    st.floats(-1e6, 1e6) | st.floats(-10, 10),
)
def test_scales_stay_inside_their_bounds_and_invert(scale, u):
    x = scale.bounded(np.array([u]))
    assert scale.lower < x.item() < scale.upper
    assert abs(u) > 10 or scale.free(x).item() == pytest.approx(u, abs=1e-8)


def test_quantiles_and_moments_of_predictives():
    p, mixture = np.array([0.025, 0.3, 0.9]), Mixture([0.3, 0.7], [-1, 2], [0.5, 1.5])
    theirs = stats.Mixture([stats.Normal(mu=-1, sigma=0.5), stats.Normal(mu=2, sigma=1.5)], weights=[0.3, 0.7])
    assert mixture.quantile(p) == pytest.approx(theirs.icdf(p))
    assert mixture.moments() == pytest.approx((theirs.mean(), theirs.standard_deviation()))
    counts, order = stats.binom(5, 0.4), np.array([3, 0, 5, 1, 4, 2])
    assert Discrete(order, counts.pmf(order)).quantile(p).tolist() == counts.ppf(p).tolist()
    assert Discrete(order, counts.pmf(order)).moments() == pytest.approx((counts.mean(), counts.std()))
