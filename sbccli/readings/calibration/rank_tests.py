"""Testing each quantity, with one false-alarm rate for the whole run."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sbccli.readings.calibration.diagnosis import diagnose
from sbccli.scoring.results import ArmResults, Series
from sbccli.scoring.splits import halves
from sbccli.stats import band, histogram, uniformity
from sbccli.stats.pit import fold
from sbccli.stats.sequential import EARLY_SHARE_OF_ALPHA
from sbccli.store.record import RunRecord
from sbccli.values import Array

NAN = math.nan


@dataclass
class Row:
    """A row of summary.csv: its columns in order, then keyword-only fields that are not written."""

    scenario: str
    arm: str
    quantity: str
    subset: str
    n: int
    status: str = "constant"
    p_adjusted: float = NAN
    p_mean: float = NAN
    p_var: float = NAN
    p_band: float = NAN
    inside_band: bool | None = None
    ks: float = NAN
    p_band_folded: float = NAN
    inside_band_folded: bool | None = None
    ks_folded: float = NAN
    chi2: float = NAN
    chi2_df: int | None = None
    p_chi2: float = NAN
    z_mean: float = NAN
    z_sd: float = NAN
    crps: float = NAN
    crps_se: float = NAN
    diagnosis: str = ""
    results: ArmResults = field(kw_only=True, repr=False)
    is_too_narrow: bool = field(default=False, kw_only=True)
    among: Array | None = field(default=None, kw_only=True, repr=False)
    gammas: tuple[float, float] = field(default=(NAN, NAN), kw_only=True)
    """The observed local level of the raw and of the folded PIT."""

    @property
    def series(self) -> Series:
        return self.results.series(self.quantity, self.among)

    @property
    def title(self) -> str:
        return self.quantity if self.subset == "all" else f"{self.quantity}, {self.subset}"

    @property
    def kind(self) -> str:
        return self.results.arm.kind_of(self.quantity)

    @property
    def is_tested(self) -> bool:
        return self.status != "constant"

    @property
    def p_quantity(self) -> float:
        return float(uniformity.combined_p(self.p_mean, self.p_var, self.p_band))


def final_alpha(record: RunRecord) -> float:
    return record.alpha * (1 - EARLY_SHARE_OF_ALPHA) if record.fail_fast else record.alpha


def bins_for(record: RunRecord, n: int) -> int:
    return record.bins or histogram.default_bins(n)


def calibrate(record: RunRecord, arms: Sequence[ArmResults]) -> list[Row]:
    """The worst quantities come first, and constants last."""
    rows = [_describe(record, results, cell) for results in arms for cell in results.cells]
    subsets = {results: [half for item in results.splits.items() for half in halves(*item)] for results in arms}
    parts = [
        _describe(record, row.results, row.quantity, *half)
        for row in rows
        if row.is_tested
        for half in subsets[row.results]
    ]
    rows += [row for row in parts if row.is_tested]
    tested = [row for row in rows if row.is_tested]
    _add_band_tests(tested, record.level)
    alpha = final_alpha(record)
    _adjust(tested)
    # The band's p-value may be interpolated, which must never tip a decision.
    if close := [row for row in tested if abs(row.p_adjusted / alpha - 1) < 0.01]:
        for row in close:
            row.p_band = band.p_value(row.n, row.gammas[0])
        _adjust(tested)
    for row in tested:
        if record.early_stop:
            # Fixed-n p-values do not hold at a stopping time that the data chose.
            fails = row.among is None and [row.scenario, row.arm, row.quantity] in record.early_stop.rejected
        else:
            fails = row.p_adjusted < alpha
        if fails:
            diagnosis = diagnose(row.quantity, row.series, is_code_test=row.results.arm.is_code_test)
            row.status, (row.diagnosis, row.is_too_narrow) = "fail", diagnosis
    return sorted(tested, key=lambda row: (row.status != "fail", row.p_quantity)) + [
        row for row in rows if not row.is_tested
    ]


def _describe(
    record: RunRecord, results: ArmResults, cell: str, subset: str = "all", among: Array | None = None
) -> Row:
    series = results.series(cell, among)
    row = Row(results.scenario, results.arm.name, cell, subset, len(series.pit), results=results, among=among)
    if series.is_tied.all():
        return row
    raw, folded = np.sort(series.pit), np.sort(fold(series.pit))
    row.status = "pass"
    row.p_mean, row.p_var = uniformity.score_tests(raw)
    row.gammas = float(band.local_p_values(raw).min()), float(band.local_p_values(folded).min())
    row.ks, row.ks_folded = uniformity.ks_distance(raw), uniformity.ks_distance(folded)
    if row.n >= histogram.MIN_FOR_CHI_SQUARE:
        row.chi2, row.chi2_df, row.p_chi2 = histogram.chi_square(histogram.bin_counts(raw, bins_for(record, row.n)))
    # A fit that misses the truth with no spread has no z. Without the worst fits a summary would flatter, so it is NaN.
    row.z_mean, row.z_sd = _mean_and_sd(series.z[series.is_tied == 0])
    row.crps, crps_sd = _mean_and_sd(series.crps)
    row.crps_se = crps_sd / math.sqrt(row.n)
    return row


def _mean_and_sd(values: Array) -> tuple[float, float]:
    with np.errstate(all="ignore"):
        return float(values.mean()) if len(values) else NAN, float(values.std(ddof=1)) if len(values) > 1 else NAN


def _add_band_tests(rows: Sequence[Row], level: float) -> None:
    by_size = defaultdict(list)
    for row in rows:
        by_size[row.n].append(row)
    for n, group in by_size.items():
        gammas = np.array([row.gammas for row in group])
        p_values = band.p_values(n, gammas.ravel()).reshape(gammas.shape).tolist()
        inside = (gammas >= band.local_level(n, level)).tolist()
        for row, p_pair, inside_pair in zip(group, p_values, inside, strict=True):
            (row.p_band, row.p_band_folded), (row.inside_band, row.inside_band_folded) = p_pair, inside_pair


def _adjust(rows: Sequence[Row]) -> None:
    for row, adjusted in zip(rows, uniformity.holm(np.array([row.p_quantity for row in rows])).tolist(), strict=True):
        row.p_adjusted = adjusted
