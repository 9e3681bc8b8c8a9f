"""How the fits of an arm went, and what that means for the verdict."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sbccli.analysis.results import ArmResults, FitRow
from sbccli.engine.simulation import SIMULATOR_FAILED
from sbccli.fitters.base import Status

MOST_UNUSABLE = 0.1
RHAT_LIMIT = 1.01
# Well above the noise of four healthy chains.
RHAT_OF_SEPARATE_MODES = 1.05


@dataclass(frozen=True)
class Health:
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
    acceptance_rate: float | None

    @classmethod
    def of(cls, results: ArmResults) -> "Health":
        statuses = Counter(fit.diagnostics.status for fit in results.fits)
        ranked = [fit.diagnostics for fit in results.fits if fit.diagnostics.status in (Status.OK, Status.SHORT)]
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
            acceptance_rate=len(attempts) / sum(attempts) if attempts else None,
        )

    @property
    def total(self) -> int:
        return len(self.results.fits)

    @property
    def dropped(self) -> int:
        return len(self.failed) + len(self.timed_out)

    def obstacles(self) -> list[str]:
        """Why the arm cannot pass, each with what to change."""
        if self.dropped + self.barely_mixed <= MOST_UNUSABLE * self.total:
            return []
        found = []
        if self.failed:
            found.append(f"{len(self.failed)} of {self.total} fits failed. Mend the cause of the first error below.")
        if self.timed_out:
            found.append(f"{len(self.timed_out)} of {self.total} fits timed out. Raise `fit.timeout` and run again.")
        if self.barely_mixed:
            found.append(
                f"{self.barely_mixed} of {self.total} fits ended with an ESS below {self.results.arm.draws / 2:g}. "
                "Reparameterise the model, raise `fit.iter_sampling`, or lower `fit.draws`."
            )
        return found

    def notes(self, *, passed: bool, rejected: bool) -> list[str]:
        total, notes = self.total, []
        if self.failed:
            first = self.failed[0]
            notes.append(f"First error (simulation {first.sim}, seed {first.seed}): {first.diagnostics.message}")
        if self.dropped and passed:
            notes.append(f"The pass covers only the {total - self.dropped} of {total} datasets that fitted.")
        if rejected and (lost := sum(fit.diagnostics.message.startswith(SIMULATOR_FAILED) for fit in self.failed)):
            notes.append(
                f"The simulator failed {lost} times. That leaves out certain truths, which can itself fail a model."
            )
        if rejected and self.counts["short"] > MOST_UNUSABLE * total:
            notes.append(
                f"Poor mixing may explain the failure: {self.counts['short']} of {total} fits were short of ESS."
            )
        if self.divergent:
            notes.append(
                f"{self.divergent} of {total} fits had divergent transitions"
                + (", which can bias them. Reparameterise, or raise `fit.adapt_delta`." if rejected else ".")
            )
        if self.at_max_treedepth:
            notes.append(f"{self.at_max_treedepth} of {total} fits reached `max_treedepth`.")
        # One short chain of a correct model often has such an R-hat.
        if self.high_rhat and self.results.arm.effort == "exact":
            notes.append(f"{self.high_rhat} of {total} fits had an R-hat above {RHAT_LIMIT}.")
        return notes


def second_opinion_note(rhats: Sequence[float]) -> str:
    apart = [rhat for rhat in rhats if rhat > RHAT_OF_SEPARATE_MODES]
    start = f"The {len(rhats)} worst simulations were refitted with four chains"
    if apart:
        return (
            f"{start}, which disagree in {len(apart)} (R-hat up to {max(apart):.2f}). "
            "Suspect several modes, such as label switching, or a geometry that NUTS cannot explore."
        )
    return f"{start}, which agree (R-hat up to {max(rhats):.2f}), so separate modes are an unlikely cause."
