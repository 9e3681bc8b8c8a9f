import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbccli.stats.metric import MAX_DENSE, inv_metric


@given(st.integers(0, 2**32), st.integers(1, MAX_DENSE + 10))
def test_independent_normals_give_their_variances_from_any_three_points(seed, size):
    rng = np.random.default_rng(seed)
    variances, positions = 10 ** rng.uniform(-8, 8, size), rng.normal(100, 1, (3, size))
    assert inv_metric(positions, -positions / variances, np.ones(size)) == pytest.approx(variances)


def test_a_correlated_normal_gives_its_covariance():
    covariance = np.array([[1e4, 0.99], [0.99, 1e-4]])
    positions = np.random.default_rng(1).multivariate_normal([0, 0], covariance, 200)
    whitened = np.linalg.solve(inv_metric(positions, -positions @ np.linalg.inv(covariance), np.ones(2)), covariance)
    assert np.linalg.eigvals(whitened) == pytest.approx([1, 1], rel=0.05)


@given(st.integers(0, 2**32), st.sampled_from([0, np.nan, np.inf, 1e300]))
def test_a_stuck_or_broken_chain_still_gives_a_usable_metric(seed, value):
    positions, gradients = np.random.default_rng(seed).normal(size=(2, 10, 3))
    gradients[:, 0] = value
    found = inv_metric(positions, gradients, np.full(3, 7.0))
    assert found[0] == 7 and np.isfinite(found).all() and (found > 0).all()
