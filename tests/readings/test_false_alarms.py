"""How often the verdict is wrong, from stored fits to `Assessment.verdict`."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from sbccli.fitters.base import Diagnostics, Status
from sbccli.readings.calibration.assessment import Verdict, assess
from sbccli.stats import missing
from sbccli.store.codec import encode
from sbccli.store.database import open_store
from sbccli.store.outcome import Outcome

N_SIMS, DRAWS, ALPHA = 50, 40, 0.1
EXPERIMENT = f"""
simulator:
  prior:
    mu[3]: normal(0, 1)
  likelihood:
    y: normal(mu, 1)
fit: {{python: "fit.py:fit", draws: {DRAWS}}}
derived: {{root: "sqrt(mu[1])", is_positive: "mu[2] > 0"}}
split_by: {{level: mean(y)}}
exclude: joint_log_lik
n_sims: {N_SIMS}
alpha: {ALPHA}
"""


def verdicts(project, runs, width=1.0, drops_above=np.inf):
    """Of an exact posterior if `width` is 1. Its quantities include one with NaN and one with ties."""
    project.write("fit.py", "def fit(rng, data, draws): return {'mu': rng.normal(data['y'] / 2, 0.5**0.5, (draws, 3))}")
    record, rng = project.plan(EXPERIMENT).record, np.random.default_rng(0)
    ((scenario, arm),) = record.arms()
    for seed in range(runs):
        with open_store(":memory:") as store:
            for sim in range(1, N_SIMS + 1):
                mu = rng.normal(size=3)
                y = rng.normal(mu)
                posterior = {"draws": {"mu": rng.normal(y / 2, width * 0.5**0.5, (DRAWS, 3))}, "truth": {}}
                outcome = Outcome(
                    Diagnostics(Status.OK), dataset=encode({"mu": mu, "y": y}), posterior=encode(posterior)
                )
                if mu[0] > drops_above:
                    outcome = Outcome(Diagnostics(Status.FAILED, simulator_failed=True))
                store.add(scenario.fingerprint, arm.fingerprint, sim, outcome)
            yield assess(store, replace(record, seed=seed)).verdict


@pytest.mark.slow
def test_a_correct_posterior_fails_at_most_as_often_as_stated(project):
    found = list(verdicts(project, 400))
    interval = stats.binomtest(found.count(Verdict.FAIL), len(found)).proportion_ci(0.999)
    # Holm's and Bonferroni's corrections are conservative, but not by much.
    assert interval.low < ALPHA and interval.high > ALPHA / 2
    assert set(found) == {Verdict.PASS, Verdict.FAIL}


@pytest.mark.slow
def test_so_it_does_when_the_simulator_drops_large_truths(project):
    found = list(verdicts(project, 200, drops_above=0.8))
    assert stats.binomtest(found.count(Verdict.FAIL), len(found), ALPHA, alternative="greater").pvalue > 0.001


def test_a_posterior_of_half_the_width_fails(project):
    assert set(verdicts(project, 20, width=0.5)) == {Verdict.FAIL}


@pytest.mark.parametrize("lost", [slice(0, 20), slice(180, 200), slice(90, 110)])
def test_no_choice_of_missing_ranks_makes_a_false_alarm_likelier(lost):
    samples = np.sort(np.random.default_rng(0).random((400, 200)))
    alarms = sum(missing.p_value(np.delete(sample, lost), 20) < 0.05 for sample in samples)
    assert stats.binomtest(alarms, len(samples), 0.05, alternative="greater").pvalue > 0.001
