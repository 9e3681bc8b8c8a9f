"""The reading of a run: its verdict, the reasons, and what it could have detected."""

import math
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from sbccli.analysis.calibration import Row, calibrate, final_alpha
from sbccli.analysis.health import Health, second_opinion_note
from sbccli.analysis.results import ArmResults, collect
from sbccli.engine.loop import second_opinion_key
from sbccli.engine.record import RunRecord
from sbccli.engine.store import Store
from sbccli.stats.power import Detectable, detectable
from sbccli.stats.uniformity import normal_scores

SECOND_OPINIONS = 5
_NEXT_STEPS = {
    "agrees": "The simulator's density equals the model's, so suspect the sampling or a computed quantity. "
    "A borderline failure may be a false alarm: try another `--seed`.",
    "skipped": "Next, compare the model with the simulator wherever the failed quantities appear: priors, bounds, "
    "rates and scales, and Jacobians. If `joint_log_lik` is among the worst, start with the likelihood.",
}


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Assessment:
    record: RunRecord
    verdict: Verdict
    rows: list[Row]
    health: list[Health]
    """In the order of `record.arms()`."""
    obstacles: list[str]
    """Why the run cannot pass."""
    detectable: Detectable | None

    @property
    def failures(self) -> list[Row]:
        return [row for row in self.rows if row.status == "fail"]

    @property
    def tested(self) -> list[Row]:
        return [row for row in self.rows if row.is_tested]

    @cached_property
    def worst_simulations(self) -> dict[int, list[int]]:
        """For each failed arm whose fits were single chains, those in which its failed quantities are furthest out."""
        worst = {}
        for job, health in enumerate(self.health):
            results = health.results
            failed = [row.series for row in self.failures if row.results is results]
            if failed and results.arm.effort == "auto":
                badness = np.zeros(self.record.n_sims + 1)
                for series in failed:
                    # Beyond all the draws the rank stops telling, and the z-score goes on.
                    badness[series.sim] += np.fmax(
                        np.abs(normal_scores(series.pit)), np.nan_to_num(np.abs(series.z), posinf=1e9)
                    )
                order = np.argsort(-badness, kind="stable")[:SECOND_OPINIONS]
                worst[job] = order[badness[order] > 0].tolist()
        return worst


def arm_label(record: RunRecord, results: ArmResults) -> str:
    """What tells an arm from the others; nothing if it is alone."""
    scenarios = record.scenarios
    parts = [results.scenario] * (len(scenarios) > 1) + [results.arm.name] * (len(scenarios[0].arms) > 1)
    return " / ".join(parts)


def assess(store: Store, record: RunRecord) -> Assessment:
    arms = [collect(store, record, scenario, arm) for scenario, arm in record.arms()]
    rows = calibrate(record, arms)
    health = [Health.of(results) for results in arms]
    tested = [row for row in rows if row.is_tested]

    obstacles = []
    for arm in health:
        found = arm.obstacles()
        if not any(row.results is arm.results for row in tested) and arm.dropped < arm.total:
            found.append(
                "Nothing was ranked: every quantity is constant or left out. Check `quantities` and `exclude`."
            )
        obstacles += [_labelled(arm_label(record, arm.results), text) for text in found]

    if any(len(results.fits) < record.last_sim for results in arms):
        verdict = Verdict.INTERRUPTED
    elif any(row.status == "fail" for row in tested):
        verdict = Verdict.FAIL
    else:
        verdict = Verdict.INCONCLUSIVE if obstacles else Verdict.PASS
    power = None
    if tested and not record.early_stop:
        # Where sizes are random, the rarest cells would speak for all; take each arm's best-covered quantity.
        n = min(max((row.n for row in tested if row.results is results), default=0) for results in arms)
        power = detectable(n, min(results.arm.draws for results in arms), len(tested), final_alpha(record))
    return Assessment(record, verdict, rows, health, obstacles, power)


def notes(assessment: Assessment, store: Store) -> list[str]:
    """What a reader should know beside the verdict."""
    found, worst = [f"Warning: {text}" for text in assessment.record.warnings], assessment.worst_simulations
    for job, health in enumerate(assessment.health):
        results, arm = health.results, health.results.arm
        rejected = any(row.results is results for row in assessment.failures)
        texts = [f"Warning: {text}" for text in arm.warnings]
        if arm.density_check == "differs":
            texts.append(f"The check before the fits found that {arm.density_note}.")
        elif rejected:
            texts.append(_NEXT_STEPS[arm.density_check])
        texts += health.notes(passed=assessment.verdict is Verdict.PASS, rejected=rejected)
        if rejected and "flat_prior" in arm.premises:
            texts.append(
                "A fixed truth under a flat prior is exactly calibrated only if the parameter is a pure location."
            )
        opinions = store.note(second_opinion_key(arm.fingerprint)) or {}
        rhats = [opinions[str(sim)]["rhat"] for sim in worst.get(job, []) if str(sim) in opinions]
        if rhats := [rhat for rhat in rhats if not math.isnan(rhat)]:
            texts.append(second_opinion_note(rhats))
        found += [_labelled(arm_label(assessment.record, results), text) for text in texts]
    return found


def _labelled(label: str, text: str) -> str:
    return f"{label}: {text}" if label else text
