"""Every entry of reference_values.json for the PIT, chi-square, bands, tests, the verdict, early stops and CRPS."""

import numpy as np
import pytest
from scipy import special, stats

from sbccli.stats import band, coverage, crps, histogram, pit, sequential, uniformity
from sbccli.stats.predictives import Discrete, Mixture, Normal, Rank
from tests.support import REFERENCE


def expected(key, *path):
    entry = REFERENCE[key]
    value = entry["value"]
    for part in path:
        value = value[part]
    value = np.array(value) if isinstance(value, list) else value
    return pytest.approx(value, abs=entry.get("abs_tol", 0), rel=entry.get("rel_tol", 0))


def inputs(key):
    return {name: np.array(value) for name, value in REFERENCE[key]["inputs"].items()}


@pytest.mark.parametrize("key", ["pit.draws_ties", "pit.draws_above_all"])
def test_pit_of_draws(key):
    given = inputs(key)
    place = pit.position(given["draws"][:, None] * 1.0, given["truth"][None] * 1.0)
    assert pit.pit_from_position(place, len(given["draws"]), given["v"])[0] == expected(key)


@pytest.mark.parametrize(("name", "kind"), [("normal", Normal), ("mixture", Mixture), ("discrete", Discrete)])
def test_pit_and_crps_of_predictives(name, kind):
    given = inputs(f"pit.{name}")
    truth, v = given.pop("truth"), given.pop("v", None)
    assert kind(**given).pit(truth, v) == expected(f"pit.{name}")
    given = inputs(f"crps.{name}")
    truth = given.pop("truth")
    assert kind(**given).crps(truth) == expected(f"crps.{name}")


def test_pit_of_a_rank():
    given = inputs("pit.rank")
    assert Rank(given["rank"], given["L"]).pit(None, given["v"]) == expected("pit.rank")


def test_folded_pit():
    assert pit.fold(inputs("pit.folded")["u"]) == expected("pit.folded")


def test_chi_square():
    counts = np.array(inputs("chi2.unequal_bins")["counts"])
    found = histogram.chi_square(counts)
    assert (found[0], found[2]) == pytest.approx(tuple(stats.chisquare(counts))) and found[1] == len(counts) - 1
    sizes = REFERENCE["chi2.default_bins"]["value"]
    assert {n: histogram.default_bins(int(n)) for n in sizes} == sizes
    given = inputs("chi2.rbest_p_values")
    tails = np.array([histogram.chi_square_tail(statistic, given["df"]) for statistic in given["statistics"]])
    assert tails == expected("chi2.rbest_p_values")


def test_joint_coverage_of_pointwise_limits():
    key = "band.joint_coverage_of_pointwise_95"
    assert {n: band.joint_coverage(int(n), 0.05) for n in REFERENCE[key]["value"]} == expected(key)


@pytest.mark.parametrize("n", REFERENCE["band.gamma"]["value"])
@pytest.mark.slow
def test_local_level(n):
    levels = REFERENCE["band.gamma"]["value"][n]
    assert {level: band.local_level(int(n), float(level)) for level in levels} == expected("band.gamma", n)


@pytest.mark.parametrize("n", REFERENCE["band.gamma_monte_carlo"]["value"])
@pytest.mark.slow
def test_band_holds_uniform_samples_as_often_as_it_claims(n):
    entry = REFERENCE["band.gamma_monte_carlo"]
    recorded = dict(entry["value"][n])
    recorded_runs, size = recorded.pop("reps"), int(n)
    runs = min(recorded_runs, 20_000_000 // size)
    samples = np.sort(np.random.default_rng(0).random((runs, size)), axis=1)
    for level, share in recorded.items():
        lower, upper = band.bounds(size, band.local_level(size, float(level)))
        inside = ((samples >= lower) & (samples <= upper)).all(axis=1).mean()
        variance = float(level) * (1 - float(level)) * (1 / runs + 1 / recorded_runs)
        assert inside == pytest.approx(share, abs=entry["se_tol"] * variance**0.5)


def test_band_bounds():
    given = inputs("band.bounds")
    lower, upper = band.bounds(int(given["n"]), band.local_level(int(given["n"]), float(given["level"])))
    assert lower[given["i"] - 1] == expected("band.bounds", "lower")
    assert upper[given["i"] - 1] == expected("band.bounds", "upper")


@pytest.mark.parametrize("key", ["tests.power_curve_a", "tests.power_curve_b", "tests.power_curve_c"])
def test_all_tests_on_a_power_curve(key):
    n, power = REFERENCE[key]["inputs"].values()
    u = ((np.arange(n) + 0.5) / n) ** power
    gamma, scores, tests = band.local_p_values(u).min(), uniformity.normal_scores(u), uniformity.score_tests(u)
    assert {
        "gamma_obs": gamma,
        "p_band": band.p_value(n, gamma),
        "p_band_folded": band.p_value(n, band.local_p_values(np.sort(pit.fold(u))).min()),
        **tests._asdict(),
        "p_quantity": uniformity.combined_p(*tests, band.p_value(n, gamma)),
        "ks": uniformity.ks_distance(u),
        "chi2": histogram.chi_square(histogram.bin_counts(u, histogram.default_bins(n))).statistic,
        "log_e": sequential.log_e_value(np.array(n), np.array(scores.sum()), np.array((scores**2).sum())),
    } == expected(key)


def test_holm():
    assert uniformity.holm(inputs("verdict.holm")["p"]) == expected("verdict.holm")


def simulated_pit(rng, truth):
    ranks = rng.binomial(100, special.ndtr(truth))
    return pit.pit_from_position(pit.Position(ranks, 0), 100, rng.random(truth.shape))


def quantity_p_values(u):
    """One for each row."""
    u = np.sort(u, axis=1)
    p_band = band.p_values(u.shape[1], np.array([band.local_p_values(row).min() for row in u]).clip(max=0.2))
    return uniformity.combined_p(*np.array([uniformity.score_tests(row) for row in u]).T, p_band)


def outliers(rng, z, places):
    return np.where(rng.random(z.shape) < 0.03, rng.choice(places, z.shape), z)


FAULTS = {
    "null": lambda rng, z: z,
    "shift_0.25": lambda rng, z: z + 0.25,
    "sd_x0.8": lambda rng, z: z / 0.8,
    "sd_x1.25": lambda rng, z: z / 1.25,
    "outliers_two_sided": lambda rng, z: outliers(rng, z, [-6, 6]),
    "outliers_one_sided": lambda rng, z: outliers(rng, z, [6]),
    "skew": lambda rng, z: (rng.gamma(4, size=z.shape) - 4) / 2,
}


@pytest.mark.parametrize("n", ["100", "500"])
@pytest.mark.slow
def test_power_of_the_verdict(n):
    rng = np.random.default_rng(0)
    power = {
        name: (quantity_p_values(simulated_pit(rng, fault(rng, rng.normal(size=(5000, int(n)))))) < 0.05).mean()
        for name, fault in FAULTS.items()
    }
    assert power == expected("verdict.power", n)


@pytest.mark.slow
def test_false_alarms_with_twenty_quantities():
    rng = np.random.default_rng(0)
    p = quantity_p_values(simulated_pit(rng, rng.normal(size=(5000 * 20, 100)))).reshape(5000, 20)
    assert np.mean([uniformity.holm(run).min() < 0.05 for run in p]) == expected("verdict.false_alarm_20_quantities")


def test_early_stop():
    assert len(sequential.ALTERNATIVES) == expected("early_stop.grid_size")
    rng, medians = np.random.default_rng(0), {}
    for name, (shift, scale) in {"shift_1": (1, 1), "sd_x0.5": (0, 2), "sd_x2": (0, 0.5), "shift_5": (5, 1)}.items():
        scores = uniformity.normal_scores(simulated_pit(rng, rng.normal(shift, scale, (1000, 150))))
        log_e = sequential.log_e_value(np.arange(1, 151), scores.cumsum(axis=1), (scores**2).cumsum(axis=1))
        medians[name] = np.median((log_e >= sequential.log_threshold(1, 0.05)).argmax(axis=1) + 1)
    assert medians == expected("early_stop.median_stop")


def test_crps_of_draws():
    given = inputs("crps.draws_fair")
    assert crps.crps_of_draws(given["draws"][:, None], given["truth"][None])[0] == expected("crps.draws_fair")


def test_expected_crps_is_least_for_the_right_width():
    truths, weights = np.polynomial.hermite_e.hermegauss(150)
    scores = {sd: Normal(0, float(sd)).crps(truths) @ weights / weights.sum() for sd in ("0.5", "1", "2")}
    assert scores == expected("crps.expected")


def test_paired_crps():
    result = crps.paired_difference(**inputs("crps.paired"))
    assert (result.delta, result.se) == (expected("crps.paired", "delta"), expected("crps.paired", "se"))
    assert np.array([result.lower, result.upper]) == expected("crps.paired", "ci95")


def test_jeffreys_intervals():
    hits, n = inputs("widen.jeffreys")["hits_n"].T
    assert np.column_stack(coverage.jeffreys_interval(hits, n)) == expected("widen.jeffreys")
