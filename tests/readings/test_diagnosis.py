import re

import numpy as np
import pytest

from sbccli.readings.calibration.diagnosis import diagnose
from sbccli.scoring.results import Series
from sbccli.scoring.scorer import score_draws


def diagnosis(rng, errors):
    """Of a posterior with sd 1 whose truths lie so far from its mean."""
    n, centres = len(errors), rng.normal(0, 3, len(errors))
    return diagnose(
        "x", Series(np.arange(n), *score_draws(centres + errors, rng.normal(centres, 1, (100, n)), rng.random(n)))
    ).text


@pytest.mark.parametrize(
    ("shift", "scale", "words", "sizes"),
    [
        (0, 2, "too narrow, by about #x", [2]),
        (0, 10, "too narrow, by about #x", [10]),
        (0, 0.5, "too wide, by about #x", [2]),
        (0.5, 1, "sits too low, by about # sd", [0.5]),
        (-8, 1, "sits too high, by about # sd", [8]),
        (1, 2, "sits too low, by about # sd; too narrow, by about #x", [1, 2]),
        (20, 5, "sits too low, by about # sd; too narrow, by about #x", [20, 5]),
    ],
)
def test_faults_are_named_with_their_size_and_no_other_is_invented(shift, scale, words, sizes):
    rng = np.random.default_rng(0)
    texts = [diagnosis(rng, rng.normal(shift, scale, 300)) for _ in range(40)]
    found = [match for text in texts if (match := re.fullmatch(words.replace("#", "([0-9.]+)"), text))]
    assert len(found) >= 38, set(texts)
    assert np.median([list(map(float, match.groups())) for match in found], axis=0) == pytest.approx(sizes, rel=0.1)


def test_skew_is_a_wrong_shape():
    rng = np.random.default_rng(0)
    texts = [diagnosis(rng, (rng.gamma(4, size=300) - 4) / 2) for _ in range(40)]
    assert sum(text.startswith(("has the wrong shape", "misses a tail")) for text in texts) >= 30, set(texts)
