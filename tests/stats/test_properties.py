import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import signal, special, stats

from sbccli.stats import band, crps, histogram, pit, power, thinning, uniformity
from sbccli.stats.convergence import convergence
from sbccli.stats.predictives import Discrete, Mixture, Normal, Rank
from tests.stats.test_reference_values import quantity_p_values, simulated_pit

seeds = st.integers(0, 2**32)


@given(arrays(float, st.integers(3, 12), elements=st.sampled_from([-np.inf, -1.5, 0.0, 1.0, 2.0, 1e9, np.inf])))
def test_pit_intervals_of_exchangeable_values_tile_the_unit_interval(values):
    """Whichever of the values is the truth, with whatever ties, the PIT is uniform on average."""
    count, grid = len(values) - 1, np.linspace(0, 1, 23)
    places = [pit.position(np.delete(values, at)[:, None], values[at, None]) for at in range(len(values))]
    ends = np.array([[pit.pit_from_position(place, count, v)[0] for v in (0, 1)] for place in places])
    cdf = np.clip((grid[:, None] - ends[:, 0]) / (ends[:, 1] - ends[:, 0]), 0, 1).mean(axis=1)
    assert cdf == pytest.approx(grid, abs=1e-12)


@pytest.mark.parametrize(
    ("draws", "truth", "ties"),
    [
        ([1 + 2e-16, 1 - 2e-16, 1 + 5e-14], 1.0, 3),
        ([0.0, 2e-16, -1e-16], 5e-17, 3),
        ([0.1 * 3, 0.1, 0.5], 0.3, 1),
        ([1e-15, 2e-15, 3e-15], 2.5e-15, 0),
        ([1e9 + 1e-4, 1e9 - 1, 1e9 + 1], 1e9, 0),
    ],
)
def test_rounding_is_a_tie_and_a_small_scale_is_not(draws, truth, ties):
    assert pit.position(np.array(draws)[:, None], np.array([truth])).ties[0] == ties


@pytest.mark.parametrize(("truth", "below", "ties"), [(2.0, 1, 0), (np.inf, 1, 1), (np.nan, 2, 2)])
def test_nan_ranks_above_infinity_and_ties_with_itself(truth, below, ties):
    place = pit.position(np.array([[1.0], [np.nan], [np.inf], [np.nan]]), np.array([truth]))
    assert (place.below[0], place.ties[0]) == (below, ties)


@given(arrays(float, st.integers(2, 20), elements=st.floats(-100, 100)), st.floats(-100, 100))
def test_crps_equals_its_double_sum(draws, truth):
    pairs = np.abs(draws[:, None] - draws).sum() / (2 * len(draws) * (len(draws) - 1))
    found = crps.crps_of_draws(draws[:, None], np.array([truth]))[0]
    assert found == pytest.approx(np.abs(draws - truth).mean() - pairs, abs=1e-9)


@given(arrays(float, st.integers(1, 30), elements=st.floats(0, 1)))
def test_holm_lies_between_no_correction_and_bonferroni(p):
    adjusted = uniformity.holm(p)
    assert (adjusted >= p).all() and (adjusted <= np.minimum(1, len(p) * p)).all()
    assert (np.diff(adjusted[np.argsort(p)]) >= 0).all()


@given(seeds, st.sampled_from([1, 2, 7, 40]), st.floats(0.6, 1.8))
def test_leaving_the_drawn_band_is_the_same_as_a_small_p_value(seed, n, bend):
    u = np.sort(np.random.default_rng(seed).random(n) ** bend)
    points = np.concatenate([u, np.nextafter(u, 0)])
    lower, upper = band.ecdf_limits(n, 0.9, points)
    ecdf = np.searchsorted(u, points, side="right") / n
    assert ((ecdf < lower) | (ecdf > upper)).any() == (band.p_value(n, band.local_p_values(u).min()) < 0.1)
    assert uniformity.ks_distance(u) == pytest.approx(stats.kstest(u, "uniform").statistic)


@pytest.mark.parametrize("n", [3, 20, 300])
def test_interpolated_band_p_values_match_the_direct_ones(n):
    gammas = np.concatenate([np.geomspace(2e-10, 0.19, 60), [0, 1e-30, 0.5, 1]])
    assert band.p_values(n, gammas) == pytest.approx([band.p_value(n, gamma) for gamma in gammas], rel=1e-4)


@pytest.mark.parametrize(("n", "bins"), [(30, 6), (200, 20), (5000, 64)])
def test_histogram_band_holds_all_bins_at_once(n, bins):
    counts = np.random.default_rng(0).multinomial(n, np.full(bins, 1 / bins), 20_000)
    lower, upper = histogram.count_limits(n, bins, 0.95)
    assert 0.945 < ((counts >= lower) & (counts <= upper)).all(axis=1).mean() < 0.99


@pytest.mark.parametrize(("chains", "length"), [(1, 400), (4, 250), (2, 101), (1, 12)])
@pytest.mark.parametrize("correlation", [-0.5, 0, 0.7, 0.99])
def test_ess_and_rhat_match_arviz(chains, length, correlation):
    rng = np.random.default_rng(0)
    draws = signal.lfilter([1], [1, -correlation], rng.standard_t(4, (6, chains, length)))
    draws[:3] = np.round(draws[:3], 1)
    result = convergence(draws)
    assert result.ess_bulk == pytest.approx(array_stats.ess(draws, method="bulk"), rel=1e-8)
    if length % 2 == 0 and length > 20:
        assert result.ess_tail == pytest.approx(array_stats.ess(draws, method="tail", prob=(0.05, 0.95)), rel=1e-8)
    if chains > 1 and length % 2 == 0:
        assert result.rhat == pytest.approx(array_stats.rhat(draws), rel=1e-8)


def test_constants_are_left_out_of_mixing_and_a_stuck_chain_has_one_draw():
    moving = np.random.default_rng(0).normal(size=(1, 1, 400))
    wobbling = 1 + 2e-16 * np.sign(np.cumsum(moving, axis=-1))
    assert thinning.mixing(np.concatenate([moving, wobbling, 0 * moving])) == thinning.mixing(moving)
    assert thinning.mixing(wobbling).ess == 1


def test_the_ess_rule():
    assert [thinning.ess_margin(sim) for sim in (1, 500, 501, 2000, 2001)] == [1, 1, 1.5, 1.5, 2]
    assert thinning.is_enough(400, 100, 100, 1) and not thinning.is_enough(400, 99, 100, 1)
    # 450 draws still allow only every fourth.
    assert not thinning.is_enough(450, 110, 100, 1)
    assert list(thinning.kept_rows(11, 3)) == [2, 5, 8]


@pytest.mark.parametrize(("n", "n_tests"), [(50, 1), (200, 19), (1000, 5)])
def test_detectable_faults_are_caught_with_the_stated_power(n, n_tests):
    rng, found = np.random.default_rng(0), power.detectable(n, 100, n_tests, 0.05)
    for shift, scale in ((found.shift, 1), (0, found.too_narrow), (0, 1 / found.too_wide)):
        caught = quantity_p_values(simulated_pit(rng, rng.normal(shift, scale, (1500, n)))) < 0.05 / n_tests
        assert 0.77 < caught.mean() < 0.88


def test_a_tiny_run_can_detect_nothing():
    assert power.detectable(1, 100, 3, 0.05) == (None, None, None)


def test_predictives_work_on_arrays():
    truth = np.array([0.0, 1.0])
    assert Normal([0, 0], 1).pit(truth, None) == pytest.approx(special.ndtr(truth))
    assert Mixture([1], [[0], [0]], 1).crps(truth) == pytest.approx(Normal(0, 1).crps(truth))
    assert Discrete([1, 0], [[0.5, 0.5], [1, 0]]).crps(truth) == pytest.approx([0.25, 0])


@pytest.mark.parametrize(
    "build",
    [lambda: Normal(0, 0), lambda: Normal(np.nan, 1), lambda: Mixture([0.5, 0.6], 0, 1), lambda: Rank(11, 10)],
)
def test_impossible_predictives_are_refused(build):
    with pytest.raises(ValueError, match="must"):
        build()
