"""Paired CRPS: which arm's posterior lies closer to the truth, on the same datasets?"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from sbccli.readings.calibration.rank_tests import Row
from sbccli.stats.crps import paired_difference
from sbccli.stats.uniformity import holm
from sbccli.store.record import RunRecord

NAN = math.nan
# Two programs that define the same quantity may round it differently.
SAME_TRUTH = 1e-6


@dataclass
class Difference:
    """A row of compare.csv: its columns in order, then keyword-only fields that are not written."""

    scenario: str
    arm: str
    baseline: str
    quantity: str
    n: int
    delta_crps: float = NAN
    se: float = NAN
    lower: float = NAN
    upper: float = NAN
    note: str = ""
    """Why the comparison is refused."""
    baseline_crps: float = field(default=NAN, kw_only=True)
    is_clear: bool = field(default=False, kw_only=True)
    """Beyond chance, with all the arm's quantities taken together."""

    @property
    def relative(self) -> float:
        return self.delta_crps / self.baseline_crps if self.baseline_crps > 0 else math.inf


def why_crps_is_improper(record: RunRecord) -> str:
    """The exact posterior has the best expected CRPS only if the truth comes from what it updates."""
    if any("flat_prior" in arm.premises for _, arm in record.arms()):
        return "under `flat_prior` a truth is fixed, so CRPS would reward a fit for guessing it, not for being right"
    if any(len({arm.datasets for arm in scenario.arms}) > 1 for scenario in record.scenarios):
        return "each arm drew its own truths, so nothing is paired; set `truth_from` and run again"
    return ""


def compare(record: RunRecord, rows: Sequence[Row]) -> list[Difference]:
    of_baseline = {(row.scenario, row.quantity): row for row in rows if row.arm == record.baseline}
    by_arm: dict[tuple[str, str], dict[str, Row]] = {}
    for row in rows:
        by_arm.setdefault((row.scenario, row.arm), {})[row.quantity] = row

    def pairs(ours: dict[str, Row]) -> Iterator[tuple[Row, Row]]:
        for cell in next(iter(ours.values())).results.cells:
            theirs = of_baseline.get((ours[cell].scenario, cell))
            if theirs and theirs is not ours[cell] and (theirs.is_tested or ours[cell].is_tested):
                yield ours[cell], theirs

    found, refusal = [], why_crps_is_improper(record)
    for scenario, arm in record.arms():
        if ours := by_arm.get((scenario.name, arm.name)):
            differences = [_difference(row, baseline, refusal) for row, baseline in pairs(ours)]
            _mark_clear([difference for difference in differences if difference.se > 0], record.alpha)
            found += differences
    return found


def _difference(row: Row, baseline: Row, refusal: str) -> Difference:
    ours, theirs = row.series, baseline.series
    sims, here, there = np.intersect1d(ours.sim, theirs.sim, assume_unique=True, return_indices=True)
    difference = Difference(row.scenario, row.arm, baseline.arm, row.quantity, len(sims), note=refusal)
    scores = ours.crps[here], theirs.crps[there]
    if refusal:
        return difference
    if "rank" in (row.kind, baseline.kind):
        difference.note = "a `Rank` has no CRPS"
    elif row.results.arm.is_code_test or baseline.results.arm.is_code_test:
        difference.note = "the code test has no CRPS"
    elif len(sims) < 2:
        difference.note = "the arms share fewer than two simulations"
    elif not np.allclose(ours.truth[here], theirs.truth[there], rtol=SAME_TRUTH, atol=SAME_TRUTH, equal_nan=True):
        difference.note = "the arms define it differently"
    elif not np.isfinite(np.array(scores)).all():
        difference.note = "a truth or a draw is infinite or NaN"
    else:
        difference.delta_crps, difference.se, difference.lower, difference.upper = paired_difference(*scores)
        difference.baseline_crps = float(scores[1].mean())
    return difference


def _mark_clear(differences: list[Difference], alpha: float) -> None:
    p_values = [2 * special.stdtr(found.n - 1, -abs(found.delta_crps) / found.se) for found in differences]
    for found, adjusted in zip(differences, holm(np.array(p_values)).tolist(), strict=True):
        found.is_clear = adjusted < alpha
