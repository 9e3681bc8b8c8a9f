"""The reading of a run: its verdict, the reasons, and what it could have detected."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from sbccli.analysis.calibration import Row, calibrate, final_alpha
from sbccli.analysis.comparison import Difference, compare
from sbccli.analysis.doubts import reconsider
from sbccli.analysis.health import Health
from sbccli.analysis.results import ArmResults, Reader, collect
from sbccli.analysis.sensitivity import LARGEST_MISSED_SHIFT, Sensitivity, has_too_few_ranks, sensitivity
from sbccli.engine.record import RunRecord
from sbccli.engine.store import Store
from sbccli.errors import listing
from sbccli.stats.uniformity import normal_scores

SECOND_OPINIONS = 5
NOTHING_RANKED = "Nothing was ranked: every quantity is constant or left out. Check `quantities` and `exclude`."


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Assessment:
    record: RunRecord
    rows: list[Row]
    health: list[Health]
    """In the order of `record.arms()`."""
    differences: list[Difference]

    @property
    def failures(self) -> list[Row]:
        return [row for row in self.rows if row.status == "fail"]

    @cached_property
    def tested(self) -> list[Row]:
        return [row for row in self.rows if row.is_tested]

    @cached_property
    def _tested_by_arm(self) -> dict[ArmResults, list[Row]]:
        found = defaultdict(list)
        for row in self.tested:
            found[row.results].append(row)
        return found

    def tested_in(self, health: Health) -> list[Row]:
        return self._tested_by_arm[health.results]

    def health_of(self, scenario: str, arm: str | None) -> Health | None:
        return next(
            (found for found in self.health if (found.results.scenario, found.results.arm.name) == (scenario, arm)),
            None,
        )

    def differences_of(self, health: Health) -> list[Difference]:
        key = health.results.scenario, health.results.arm.name
        return [found for found in self.differences if (found.scenario, found.arm) == key]

    def obstacles_of(self, health: Health) -> list[str]:
        """Why the arm cannot pass."""
        rows, found = self.tested_in(health), health.obstacles()
        if not rows:
            return [*found, NOTHING_RANKED] if health.dropped < health.total else found
        if self.record.command != "run":
            return found
        if explained := [row.title for row in rows if row.status == "inconclusive"]:
            found.insert(
                0,
                f"The rejection of {listing(explained, 4)} may be no fault of the model: {'; '.join(health.doubts())}.",
            )
        if not (self.is_rejected(health) or self.record.early_stop) and has_too_few_ranks(
            rows, len(self.tested), final_alpha(self.record)
        ):
            found.append(
                f"{max(row.n for row in rows)} ranks are too few to catch even a shift of {LARGEST_MISSED_SHIFT:g} sd. "
                "Raise `n_sims`."
            )
        return found

    def is_rejected(self, health: Health) -> bool:
        return any(row.status == "fail" for row in self.tested_in(health))

    @cached_property
    def sensitivity(self) -> Sensitivity | None:
        return (
            sensitivity(self.tested, final_alpha(self.record)) if self.tested and not self.record.early_stop else None
        )

    def verdict_of(self, health: Health) -> Verdict:
        if health.total < self.record.last_sim:
            return Verdict.INTERRUPTED
        if self.is_rejected(health) or health.results.arm.mismatch_fails:
            return Verdict.FAIL
        # A run that stops early never stops to pass.
        return Verdict.INCONCLUSIVE if self.obstacles_of(health) or self.record.early_stop else Verdict.PASS

    @cached_property
    def verdict(self) -> Verdict:
        gravest_first = [Verdict.INTERRUPTED, Verdict.FAIL, Verdict.INCONCLUSIVE, Verdict.PASS]
        return min(map(self.verdict_of, self.health), key=gravest_first.index)

    @cached_property
    def worst_simulations(self) -> dict[str, list[int]]:
        """For each failed arm whose fits were single chains, those in which its failed quantities are furthest out."""
        worst = {}
        for health in self.health:
            results = health.results
            failed = [row.series for row in self.tested_in(health) if row.status == "fail"]
            if failed and results.arm.effort == "auto":
                badness = np.zeros(self.record.n_sims + 1)
                for series in failed:
                    # Beyond all the draws the rank stops telling, and the z-score goes on.
                    badness[series.sim] += np.fmax(
                        np.abs(normal_scores(series.pit)), np.nan_to_num(np.abs(series.z), posinf=1e9)
                    )
                order = np.argsort(-badness, kind="stable")[:SECOND_OPINIONS]
                worst[results.arm.fingerprint] = order[badness[order] > 0].tolist()
        return worst


def arm_label(record: RunRecord, results: ArmResults) -> str:
    """What tells an arm from the others; nothing if it is alone."""
    parts = [results.scenario] * (len(record.scenarios) > 1) + [results.arm.name] * record.has_arms
    return " / ".join(parts)


def assess(store: Store, record: RunRecord, also: Mapping[tuple[str, str], Reader] | None = None) -> Assessment:
    """`also` has further readers, by scenario and arm."""
    arms = [
        collect(store, record, scenario, arm, (also or {}).get((scenario.name, arm.name)))
        for scenario, arm in record.arms()
    ]
    rows = calibrate(record, arms)
    health = [Health.of(results) for results in arms]
    reconsider(store, record, rows, health)
    return Assessment(record, rows, health, compare(record, [row for row in rows if row.subset == "all"]))
