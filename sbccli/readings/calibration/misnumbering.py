"""Saying when fits from files seem to be of other datasets than their own."""

from collections.abc import Iterator

import numpy as np

from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.runner.seeds import stream
from sbccli.scoring.results import FIELDS, ArmResults
from sbccli.stats.pairing import MIN_SIMULATIONS, are_unrelated, as_ranks, claimed_correlations, matching_stretch
from sbccli.values import Array

MAX_QUANTITIES, LARGEST_OFFSET = 20, 3
_CHECK = "Check that each fit has the number of its dataset"


def misnumbering(results: ArmResults, n_sims: int, *, has_poor_fits: bool) -> str:
    """Empty unless there are signs of it."""
    columns = [column for cell, column in results.cells.items() if cell != JOINT_LOG_LIK]
    numbers = [results.numbers[FIELDS.index(field)][:, columns] for field in ("truth", "mean", "sd")]
    is_known = np.isfinite(numbers[0] + numbers[1] + numbers[2])
    usual = is_known.sum(axis=0) >= max(MIN_SIMULATIONS, 0.9 * is_known.sum(axis=0).max(initial=0))
    rows = is_known[:, usual].all(axis=1)
    if not usual.any() or rows.sum() < MIN_SIMULATIONS:
        return ""
    truth, mean, sd = (values[rows][:, usual] for values in numbers)
    # A truth that is held fixed cannot be followed.
    claimed = claimed_correlations(truth, mean, sd) * (np.ptp(truth, axis=0) > 0)
    best = np.argsort(-claimed)[:MAX_QUANTITIES]
    truth, mean, claimed, sims = as_ranks(truth[:, best]), as_ranks(mean[:, best]), claimed[best], results.sims[rows]
    row_of = np.full(n_sims + 1, -1)
    row_of[sims] = np.arange(len(sims))
    found = []
    for partners, words in _mix_ups(n_sims):
        if stretch := matching_stretch(truth, mean, claimed, row_of[partners[sims]], stream(0, "pairing")):
            found.append((stretch.evidence, sims[stretch.first], sims[stretch.last], words))
    if found:
        _, first, last, words = max(found)
        return f"The fits seem misnumbered: from about simulation {first:,} to {last:,}, {words}. {_CHECK}."
    # Chains that stay near their random starts do not follow the truths either.
    if not has_poor_fits and are_unrelated(truth, mean, claimed):
        return (
            "The fits may be misnumbered: their estimates vary, but do not follow the truths. "
            f"{_CHECK}, that the seed and the simulator are those that the datasets were written with, and that fits "
            "and truths define each variable alike, with its elements in the same order."
        )
    return ""


def _mix_ups(n_sims: int) -> Iterator[tuple[Array, str]]:
    """Indexed by simulation, whose dataset its fit would be of; 0 for none."""
    sims = np.arange(n_sims + 1)
    for offset in range(1, LARGEST_OFFSET + 1):
        for other, sign in ((sims + offset, "+"), (sims - offset, "-")):
            yield (
                np.where((other > 0) & (other <= n_sims), other, 0),
                f"fit k follows the truths of dataset k {sign} {offset}",
            )
    as_text = np.array(sorted(sims.tolist(), key=str))
    for other in (as_text, np.argsort(as_text)):
        yield (
            other,
            "they follow the truths as if files had been sorted as text (1, 10, 100, ...), as R's `list.files` does",
        )
