import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sbccli.stats.pairing import are_unrelated, as_ranks, claimed_correlations, matching_stretch


def signs(truth, mean, sd, rng):
    claimed, partner = claimed_correlations(truth, mean, sd), np.append(np.arange(1, len(truth)), -1)
    truth, mean = as_ranks(truth), as_ranks(mean)
    return are_unrelated(truth, mean, claimed), matching_stretch(truth, mean, claimed, partner, rng)


def exact_fits(rng, count, quantities, noise):
    truth = rng.normal(size=(count, quantities))
    return truth, rng.normal(truth, noise) / (1 + noise**2), np.full(truth.shape, noise / np.hypot(1, noise))


@given(
    st.integers(0, 10**6),
    st.integers(10, 400),
    st.integers(1, 6),
    st.floats(0.05, 5),
    st.floats(-3, 3),
    st.sampled_from([0.1, 0.3, 1, 3]),
)
def test_fits_of_their_own_datasets_show_no_sign_whatever_their_shift_and_width(
    seed, count, quantities, noise, shift, width
):
    rng = np.random.default_rng(seed)
    truth, mean, sd = exact_fits(rng, count, quantities, noise)
    assert signs(truth, mean + shift, sd * width, rng) == (False, None)


@given(st.integers(0, 10**6), st.integers(30, 100))
def test_a_shift_is_found_from_where_it_starts(seed, start):
    rng = np.random.default_rng(seed)
    truth, mean, sd = exact_fits(rng, 200, 3, 0.2)
    mean[start:-1] = mean[start + 1 :]
    _, stretch = signs(truth, mean, sd, rng)
    assert abs(stretch.first - start) < 15 and stretch.last == 198
