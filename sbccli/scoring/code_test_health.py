"""How the chains of a code test went, and what that means for its verdict."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.scoring.batches import FitRow
from sbccli.scoring.health import FitHealth
from sbccli.scoring.results import ArmResults
from sbccli.stats.power import LARGEST_MISSED_SHIFT
from sbccli.stats.short_chains import would_show_shift
from sbccli.values import Array

# A simulation is stuck if less than this share of its steps moved.
MIN_MOVES, MAX_STUCK = 0.25, 0.5
_ON_ONE_SCALE = "Narrow the priors or reparameterise, so that one step size suits all datasets, or use `effort: auto`."


@dataclass(frozen=True, eq=False)
class CodeTestHealth(FitHealth):
    @cached_property
    def moves(self) -> Array:
        """For each simulation, the share of its steps that moved; NaN without a fit."""
        return (
            np.array([fit.diagnostics.distinct_draws for fit in self.results.fits], dtype=float)
            / self.results.arm.draws
        )

    @cached_property
    def rejected_truths(self) -> list[FitRow]:
        return [fit for fit in self.results.fits if fit.diagnostics.rejects_truth]

    @property
    def mismatch(self) -> str:
        if super().mismatch or not self.rejected_truths or self.has_doubtful_truths:
            return super().mismatch
        first, count = self.rejected_truths[0], len(self.rejected_truths)
        return f"in {count:,} of {self.total:,} simulations, such as number {first.sim}, {first.diagnostics.message}"

    @property
    def mismatch_fails(self) -> bool:
        return bool(self.mismatch) and not self.results.arm.allows_mismatch

    @property
    def lost_by_truth(self) -> int:
        return self.dropped

    def doubts(self) -> list[str]:
        found = super().doubts()
        if lost := self.dropped - len(self.without_dataset):
            found.append(f"{lost:,} of {self.total:,} simulations failed or timed out, which can depend on the truth")
        if self.has_doubtful_truths and not self.poor_base_fits:
            found.append(
                "the truths come from fits that diverged or are not NUTS, and the code test needs them to be exact "
                "(raise `fit.adapt_delta`, or take `truth_from` a NUTS arm without divergences)"
            )
        return found

    def obstacles(self) -> list[str]:
        found, ranked = super().obstacles(), self.moves[~np.isnan(self.moves)]
        cells = [cell for cell in self.results.cells if cell != JOINT_LOG_LIK and self.results.is_estimated(cell)]
        if (stuck := int((ranked < MIN_MOVES).sum())) > MAX_STUCK * len(ranked):
            message = next((fit.diagnostics.message for fit in self.results.fits if fit.diagnostics.message), "")
            advice = f"In the first, {message}." if message and not self.dropped else _ON_ONE_SCALE
            found.append(f"The chains rarely moved in {stuck:,} of {len(ranked):,} simulations. {advice}")
        elif cells and set(cells) <= self.results.slow_cells.keys() and not self._would_show_a_shift(cells):
            found.append(
                f"The chains moved too slowly to catch even a shift of {LARGEST_MISSED_SHIFT:g} sd. "
                "Raise `fit.draws`, which makes them longer, or `n_sims`."
            )
        return found

    def _would_show_a_shift(self, slow: list[str]) -> bool:
        """Slow chains do not show the posterior's sd, but on average that of the truths is larger."""
        with np.errstate(all="ignore"):
            spreads = [self.results.slow_cells[cell] / self.results.series(cell).defined.truth.std() for cell in slow]
        best = max(filter(np.isfinite, spreads), default=0.0)
        return would_show_shift(LARGEST_MISSED_SHIFT, best, self.total - self.dropped, self.results.arm.draws)


def health_of(results: ArmResults) -> FitHealth:
    return (CodeTestHealth if results.arm.is_code_test else FitHealth).of(results)
