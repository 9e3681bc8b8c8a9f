"""How the fits of an arm went, and what that means for the verdict."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from sbccli.errors import listing
from sbccli.experiment.spec import DEFAULT
from sbccli.fitters.base import Diagnostics, Status
from sbccli.posterior.base_fits import is_poor_base_fit
from sbccli.scoring.batches import FitRow
from sbccli.scoring.results import ArmResults

MAX_UNUSABLE = 0.1
RHAT_LIMIT = 1.01
PARETO_K_LIMIT = 0.7
# Well above the noise of four healthy chains.
# Chains that merely mix slowly seldom differ by this much.
RHAT_OF_DISTANT_MODES = 1.5
MODES = (
    "An R-hat that high means that the chains, or the halves of one chain, sit in separate modes or have barely moved. "
    "If there are modes, as under label switching, sampling longer will not help: order or otherwise identify the "
    "parameters."
)


@dataclass(frozen=True, eq=False)
class FitHealth:
    results: ArmResults
    counts: dict[str, int]
    failed: list[FitRow]
    timed_out: list[FitRow]
    barely_mixed: int
    """Fits that were ranked with an ESS below half their kept draws."""
    divergent: int
    at_max_treedepth: int
    high_rhat: int
    redone: int
    unconverged: int
    high_pareto_k: int
    acceptance_rate: float | None

    @classmethod
    def of(cls, results: ArmResults) -> Self:
        statuses = Counter(fit.diagnostics.status for fit in results.fits)
        ranked = [fit.diagnostics for fit in results.fits if fit.diagnostics.is_ranked]
        attempts = [fit.attempts for fit in results.fits if fit.attempts]
        return cls(
            results,
            counts={status.value: statuses[status] for status in Status},
            failed=[fit for fit in results.fits if fit.diagnostics.status is Status.FAILED],
            timed_out=[fit for fit in results.fits if fit.diagnostics.status is Status.TIMEOUT],
            barely_mixed=sum(fit.ess_for_rule < results.arm.draws / 2 for fit in ranked),
            divergent=sum(bool(fit.divergences) for fit in ranked),
            at_max_treedepth=sum(bool(fit.treedepth_hits) for fit in ranked),
            high_rhat=sum(fit.rhat > RHAT_LIMIT for fit in ranked),
            redone=sum(fit.redone for fit in ranked),
            unconverged=sum(fit.converged is False for fit in ranked),
            high_pareto_k=sum(fit.pareto_k >= PARETO_K_LIMIT for fit in ranked),
            acceptance_rate=len(attempts) / sum(attempts) if attempts else None,
        )

    @property
    def key(self) -> tuple[str, str]:
        return self.results.key

    @property
    def total(self) -> int:
        return len(self.results.fits)

    @property
    def dropped(self) -> int:
        return len(self.failed) + len(self.timed_out)

    @property
    def seconds(self) -> float:
        return sum(fit.seconds for fit in self.results.fits)

    @property
    def suspects_sampler(self) -> bool:
        """Whether NUTS itself is the first suspect of a failure."""
        return self.results.arm.method == "nuts" and max(self.divergent, self.barely_mixed) > MAX_UNUSABLE * self.total

    @property
    def rhat_counts(self) -> bool:
        """One short chain of a correct model often has a high R-hat."""
        is_judged = any(fit.diagnostics.ess_for_rule > 0 for fit in self.results.fits)
        return self.results.arm.effort == "exact" or (bool(self.results.arm.files) and is_judged)

    @property
    def poor_base_fits(self) -> list[Diagnostics]:
        return [fit for fit in self.results.base_fits if is_poor_base_fit(fit, self.results.arm.block_size)]

    @property
    def has_doubtful_truths(self) -> bool:
        """Whether they come from an approximation, from Python, or from NUTS with divergences or poor mixing."""
        return bool(self.poor_base_fits) or any(fit.divergences != 0 for fit in self.results.base_fits)

    @property
    def mismatch(self) -> str:
        """What proves that the densities of the model and the simulator differ, if anything does."""
        arm = self.results.arm
        return arm.density_note if arm.density_check == "differs" else ""

    @property
    def mismatch_fails(self) -> bool:
        return self.results.arm.mismatch_fails

    @property
    def has_poor_fits(self) -> bool:
        return self.dropped - len(self.without_dataset) + self.barely_mixed > MAX_UNUSABLE * self.total

    @property
    def lost_by_truth(self) -> int:
        """Simulations whose loss may depend on their truth."""
        return len(self.without_dataset)

    @cached_property
    def without_dataset(self) -> list[FitRow]:
        """Those that the simulator lost. Unlike a failed fit, that can depend on the truth."""
        return [fit for fit in self.results.fits if fit.diagnostics.simulator_failed and fit.attempts is None]

    @cached_property
    def short_of_ess(self) -> list[FitRow]:
        return [
            fit
            for fit in self.results.fits
            if fit.diagnostics.status is Status.SHORT and not math.isnan(fit.diagnostics.ess_for_rule)
        ]

    @property
    def is_autocorrelated(self) -> bool:
        """For a Python fitter or short tables, whose fits have no ESS of their own."""
        return self.results.efficiency < 1

    def doubts(self) -> list[str]:
        """What could cause a rejection other than the posterior, each with what to change."""
        found, total = [], self.total
        if self.without_dataset:
            found.append(
                f"the simulator failed, hung or crashed in {len(self.without_dataset):,} of {total:,} simulations, "
                "so certain truths are missing (make it work for every truth, or narrow the prior on both sides)"
            )
        if self.short_of_ess:
            found.append(
                f"{len(self.short_of_ess):,} of {total:,} fits were short of ESS, and such poor mixing makes a correct "
                "posterior look too narrow (sample longer, or reparameterise)"
            )
        if self.is_autocorrelated:
            found.append("successive draws are correlated, and such poor mixing distorts the ranks (return more draws)")
        if self.results.arm.shares_seed:
            found.append("the fits seem to share one seed, so their errors do not average out (give each its own)")
        if self.poor_base_fits:
            found.append("the fits that supply the truths mixed poorly")
        if self.results.unranked:
            found.append(f"{listing(self.results.unranked, 3)} could not be ranked in some simulations")
        return found

    def _poor_base(self) -> str:
        poor, arm = self.poor_base_fits, self.results.arm
        rhat = "" if math.isnan(poor[0].rhat) else f", R-hat up to {max(fit.rhat for fit in poor):.2f}"
        if not arm.truth_from:
            return f"{len(poor)} fits of the prior mixed poorly, so the truths may not come from it. Reparameterise it."
        which = "" if arm.truth_from == DEFAULT else f" `{arm.truth_from}`"
        return (
            f"{len(poor)} of {len(self.results.base_fits)} fits to the observed data mixed poorly (ESS down to "
            f"{min(fit.ess_for_rule for fit in poor):.0f}{rhat}), so the truths may not come from the posterior. "
            f"Sample longer or reparameterise{which}, or take `truth_from` an arm that mixes well."
        ) + (f" {MODES}" if any(fit.rhat > RHAT_OF_DISTANT_MODES for fit in poor) else "")

    def _unranked(self, name: str) -> str:
        reasons = self.results.unranked[name]
        return f"`{name}` has no rank in {len(reasons):,} of {self.total:,} simulations: {reasons[0]}."

    def _is_often_unranked(self, name: str) -> bool:
        return len(self.results.unranked[name]) > MAX_UNUSABLE * self.total

    def about_nan(self) -> str:
        counts = self.results.with_nan()
        if not counts:
            return ""
        most = f"{'up to ' if len(set(counts.values())) > 1 else ''}{max(counts.values()):,} of {self.total:,}"
        return f"{listing(counts, 3)} is not a number (NaN) at the truth or a draw in {most} simulations."

    def _correlation(self) -> str:
        draws = self.results.arm.draws
        return (
            f"Successive draws are correlated: the {draws} that are ranked have an ESS of about "
            f"{draws * self.results.efficiency:.0f}. Return at least ten times `draws`, unsorted and one chain "
            "after another; they are thinned evenly."
        )

    def obstacles(self) -> list[str]:
        """Why the arm cannot pass, each with what to change."""
        found = [self._correlation()] if self.results.efficiency < 0.5 else []
        found += [self._poor_base()] if self.poor_base_fits else []
        found += [self._unranked(name) for name in self.results.unranked if self._is_often_unranked(name)]
        if self.dropped + self.barely_mixed <= MAX_UNUSABLE * self.total:
            return found
        if self.failed:
            found.append(f"{len(self.failed)} of {self.total} fits failed. Fix the cause of the first error.")
        if self.timed_out:
            found.append(f"{len(self.timed_out)} of {self.total} fits timed out. Raise `fit.timeout` and run again.")
        if self.barely_mixed:
            longer = "sample longer" if self.results.arm.files else "raise `fit.iter_sampling`"
            found.append(
                f"{self.barely_mixed} of {self.total} fits ended with an ESS below {self.results.arm.draws / 2:g}. "
                + (
                    "Resampling returned a few draws many times: raise `fit.num_single_draws`, or lower `fit.draws`."
                    if self.results.arm.method == "pathfinder"
                    else f"Reparameterise the model, {longer}, or lower `fit.draws`."
                )
            )
        return found

    def notes(self, *, passed: bool) -> list[str]:
        total, notes = self.total, []
        if self.failed:
            first = self.failed[0]
            seed = "" if self.results.arm.files else f", seed {first.seed}"
            notes.append(f"First error (simulation {first.sim}{seed}): {first.diagnostics.message}")
        if self.dropped and passed:
            notes.append(f"The pass covers only the {total - self.dropped} of {total} datasets that fitted.")
        return notes + [self._unranked(name) for name in self.results.unranked if not self._is_often_unranked(name)]

    def notes_on_sampler(self, *, rejected: bool, is_alone: bool) -> list[str]:
        """Among several arms, a table gives the counts of those that did not fail."""
        total, notes = self.total, []
        if apart := [fit.diagnostics.rhat for fit in self.results.fits if fit.diagnostics.rhat > RHAT_OF_DISTANT_MODES]:
            notes.append(
                f"{len(apart)} of {total} fits had an R-hat above {RHAT_OF_DISTANT_MODES} (up to {max(apart):.2f}). "
                + MODES
            )
        if self.at_max_treedepth:
            notes.append(f"{self.at_max_treedepth} of {total} fits reached `max_treedepth`.")
        if not (rejected or is_alone):
            return notes
        if self.unconverged:
            first = next(fit for fit in self.results.fits if fit.diagnostics.converged is False)
            notes.append(
                f"{self.unconverged} of {total} fits did not converge, and were ranked all the same "
                f"(simulation {first.sim}: {first.diagnostics.message})."
            )
        if self.high_pareto_k:
            notes.append(
                f"{self.high_pareto_k} of {total} fits had a Pareto k above {PARETO_K_LIMIT}: "
                "the approximation was too far off for resampling to correct."
            )
        if self.divergent:
            adapt_delta = "adapt_delta" if self.results.arm.files else "fit.adapt_delta"
            notes.append(
                f"{self.divergent} of {total} fits had divergent transitions"
                + (f", which can bias them. Reparameterise, or raise `{adapt_delta}`." if rejected else ".")
            )
        if self.high_rhat and self.rhat_counts:
            notes.append(f"{self.high_rhat} of {total} fits had an R-hat above {RHAT_LIMIT}.")
        return notes
