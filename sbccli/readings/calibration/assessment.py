"""The judgement of a run: its verdict, the reasons, and what it could have detected."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from sbccli.errors import listing
from sbccli.readings.calibration.comparison import Difference, compare
from sbccli.readings.calibration.doubtful_rejections import reconsider
from sbccli.readings.calibration.misnumbering import misnumbering
from sbccli.readings.calibration.power import Power, has_too_few_ranks, power_of
from sbccli.readings.calibration.rank_tests import Row, calibrate, final_alpha
from sbccli.report.labels import Labels
from sbccli.scoring.code_test_health import health_of
from sbccli.scoring.health import FitHealth
from sbccli.scoring.results import ArmResults, Reader, collect
from sbccli.stats.power import LARGEST_MISSED_SHIFT
from sbccli.store.database import Store
from sbccli.store.record import RunRecord

REFITS = 5
SUSPECTS = 3
# A correct model gives an adjusted p below this share of alpha in one of 50 of its false alarms.
BORDERLINE = 0.02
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
    health: list[FitHealth]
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

    @cached_property
    def labels(self) -> Labels:
        return Labels(health.key for health in self.health)

    def tested_in(self, health: FitHealth) -> list[Row]:
        return self._tested_by_arm[health.results]

    def failed_in(self, health: FitHealth) -> list[Row]:
        return [row for row in self.tested_in(health) if row.status == "fail"]

    def rejected_in(self, health: FitHealth) -> list[Row]:
        """Those that fail, and then those whose rejection is in doubt; each worst first."""
        return [row for row in self.tested_in(health) if row.status != "pass"]

    def health_of(self, scenario: str, arm: str | None) -> FitHealth | None:
        return next((found for found in self.health if found.key == (scenario, arm)), None)

    def differences_of(self, health: FitHealth) -> list[Difference]:
        return [found for found in self.differences if (found.scenario, found.arm) == health.key]

    def fit_problems(self, health: FitHealth) -> list[str]:
        """Why no reading can rely on the arm's fits."""
        if health.results.left_out and not health.total:
            return ["Every fit diverged, so none is left to score."]
        is_empty = not self.tested_in(health) and health.dropped < health.total
        return [*health.obstacles(), NOTHING_RANKED] if is_empty else health.obstacles()

    def obstacles_of(self, health: FitHealth) -> list[str]:
        """Why the arm cannot pass."""
        rows, found = self.tested_in(health), self.fit_problems(health)
        if not rows:
            return found
        if explained := [row.title for row in rows if row.status == "inconclusive"]:
            found.insert(
                0,
                f"The rejection of {listing(explained, 4)} may not be the model's fault: {'; '.join(health.doubts())}.",
            )
        if not (self.failed_in(health) or self.record.early_stop) and has_too_few_ranks(
            rows, len(self.tested), final_alpha(self.record)
        ):
            found.append(
                f"{max(row.n for row in rows)} ranks are too few to catch even a shift of {LARGEST_MISSED_SHIFT:g} sd. "
                "Raise `n_sims`."
            )
        return found

    @cached_property
    def power(self) -> Power | None:
        """It holds for independent draws, which those of a code test are not."""
        rows = [row for row in self.tested if not row.results.arm.is_code_test]
        return (
            power_of(rows, len(self.tested), final_alpha(self.record)) if rows and not self.record.early_stop else None
        )

    def verdict_of(self, health: FitHealth) -> Verdict:
        if health.total + health.results.left_out < self.record.last_sim:
            return Verdict.INTERRUPTED
        if self.failed_in(health) or health.mismatch_fails:
            return Verdict.FAIL
        # A run that stops early never stops to pass.
        return Verdict.INCONCLUSIVE if self.obstacles_of(health) or self.record.early_stop else Verdict.PASS

    @cached_property
    def verdict(self) -> Verdict:
        gravest_first = [Verdict.INTERRUPTED, Verdict.FAIL, Verdict.INCONCLUSIVE, Verdict.PASS]
        return min(map(self.verdict_of, self.health), key=gravest_first.index)

    @cached_property
    def _misnumberings(self) -> dict[ArmResults, str]:
        return {
            health.results: misnumbering(health.results, self.record.n_sims, has_poor_fits=health.has_poor_fits)
            for health in self.health
            if health.results.arm.files and self.rejected_in(health)
        }

    def misnumbering_of(self, health: FitHealth) -> str:
        """The signs that a rejection comes from fits of the wrong datasets, in words; or nothing."""
        return self._misnumberings.get(health.results, "")

    def is_borderline(self, health: FitHealth) -> bool:
        """Whether the arm's rejection may well be a false alarm."""
        rows = self.rejected_in(health)
        if not rows or self.record.early_stop or health.mismatch:
            return False
        return min(row.p_adjusted for row in rows) > BORDERLINE * self.record.alpha

    def worst_simulations(self, health: FitHealth, count: int) -> list[tuple[int, Row]]:
        """Those whose truth lies furthest out, worst first, each with the quantity in which it does."""
        # Among all quantities, one would always be far out by chance.
        rows = self.failed_in(health) or self.tested_in(health)
        distances, worst_row = np.zeros(self.record.n_sims + 1), np.zeros(self.record.n_sims + 1, dtype=int)
        for at, row in enumerate(rows):
            series = row.series
            distance = series.distance
            is_worse = distance > distances[series.sim]
            distances[series.sim[is_worse]], worst_row[series.sim[is_worse]] = distance[is_worse], at
        order = np.argsort(-distances, kind="stable")[:count].tolist()
        return [(sim, rows[worst_row[sim]]) for sim in order if distances[sim] > 0]

    def suspect_simulations(self, store: Store) -> dict[str, list[int]]:
        """By fingerprint, where a fault of the engine would most likely show: the worst fits, and failed ones."""
        found = {}
        for health in self.health:
            if self.verdict_of(health) is not Verdict.PASS:
                fits = health.results.arm.fingerprint
                worst = [sim for sim, _ in self.worst_simulations(health, SUSPECTS)]
                found[fits] = sorted({*worst, *store.failed(fits, SUSPECTS)})
        return found

    @cached_property
    def simulations_to_refit(self) -> dict[str, list[int]]:
        """By fingerprint, for each failed arm whose fits were single chains."""
        return {
            health.results.arm.fingerprint: [sim for sim, _ in self.worst_simulations(health, REFITS)]
            for health in self.health
            if self.failed_in(health) and health.results.arm.effort == "auto"
        }


def assess(store: Store, record: RunRecord, also: Mapping[tuple[str, str], Reader] | None = None) -> Assessment:
    """`also` has further readers, by scenario and arm."""
    arms = [
        collect(store, record, scenario, arm, (also or {}).get((scenario.name, arm.name)))
        for scenario, arm in record.arms()
    ]
    rows = calibrate(record, arms)
    health = [health_of(results) for results in arms]
    reconsider(store, record, rows, health)
    return Assessment(record, rows, health, compare(record, [row for row in rows if row.subset == "all"]))
