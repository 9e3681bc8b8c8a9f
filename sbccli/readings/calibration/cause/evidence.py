"""From an arm's fits and its code test to the cause."""

from dataclasses import dataclass, replace
from functools import cached_property

from sbccli.errors import listing
from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.readings.calibration.assessment import Assessment, Verdict
from sbccli.readings.calibration.cause.code_test import CODE_TEST_ALPHA, assess_code_test
from sbccli.readings.calibration.cause.fault_size import FaultSize, misses_on_one_side
from sbccli.readings.calibration.cause.finding import Cause, Finding, Findings
from sbccli.readings.calibration.rank_tests import Row
from sbccli.scoring.batches import Batch
from sbccli.scoring.code_test_health import CodeTestHealth
from sbccli.scoring.health import FitHealth
from sbccli.store.database import Store
from sbccli.store.record import ArmRecord, ScenarioRecord
from sbccli.values import variable_of

# A smaller adjusted p is a hint of a mistake, if no proof.
CLEAN_P = 0.01
CLEAR_FAULT_P, MAX_FAULTS = 1e-6, 8
# Poor fits give no fault whose size could set this number.
SIMS_TO_CLEAR_POOR_FITS = 100
_TEST_ALONE = "Run it with `effort: code` and a larger `n_sims` to settle that."
_BETTER_TRUTHS = "Take `truth_from` a NUTS arm without divergences, or use `mode: prior`, to settle that."


def arms_to_explain(assessment: Assessment) -> list[FitHealth]:
    if assessment.verdict is Verdict.INTERRUPTED:
        return []
    return [
        health
        for health in assessment.health
        if (health.results.arm.is_stan or health.mismatch_fails)
        and assessment.verdict_of(health) is not Verdict.PASS
        # An early stop leaves the other arms inconclusive, through no fault of theirs.
        and (not assessment.record.early_stop or assessment.rejected_in(health) or health.mismatch_fails)
    ]


def find_causes(store: Store, assessment: Assessment) -> Findings:
    return {health.key: Evidence(store, assessment, health).finding() for health in arms_to_explain(assessment)}


@dataclass(frozen=True)
class Evidence:
    """On one arm."""

    store: Store
    assessment: Assessment
    health: FitHealth

    def finding(self) -> Finding:
        # The record may have learnt the size of the code test since the arm was scored.
        _, arm = self._in_record
        return self.without_code_test() or self.with_code_test(arm.code_test_sims, arm.code_test_steps)

    @property
    def _in_record(self) -> tuple[ScenarioRecord, ArmRecord]:
        return next(pair for pair in self.assessment.record.arms() if (pair[0].name, pair[1].name) == self.health.key)

    def without_code_test(self) -> Finding | None:
        """None if it takes a code test to know more."""
        assessment, health, arm = self.assessment, self.health, self.health.results.arm
        if health.mismatch and (health.mismatch_fails or assessment.rejected_in(health)):
            return Finding(Cause.CODE, _sentence(health.mismatch))
        if health.mismatch and not arm.is_code_test:
            return Finding(Cause.UNKNOWN, "The densities differ on purpose, so the code test would show nothing new.")
        if arm.is_code_test and assessment.failed_in(health):
            return Finding(Cause.CODE, difference_found(assessment, health))
        if arm.is_code_test:
            return Finding(Cause.UNKNOWN, "This run neither finds a mistake in the code nor clears it.")
        if arm.observed_lines and arm.density_check == "agrees":
            return self._of_derived()
        if arm.no_code_test:
            return Finding(Cause.UNKNOWN, f"The code test would settle it, but cannot run: {arm.no_code_test}.")
        return None

    def _of_derived(self) -> Finding:
        if self._has_sampler_trouble or self._has_real_rejection:
            return Finding(Cause.SAMPLER, "The simulator shares the model's code, so the two cannot differ.")
        return Finding(Cause.UNKNOWN, self._too_little_to_explain())

    def with_code_test(self, sims: int, steps: int) -> Finding:
        if not sims:
            return Finding(Cause.UNKNOWN, f"The run left no time to test the code. {_TEST_ALONE}")
        scenario, arm = self._in_record
        faults = [FaultSize(row) for row in self._faults]

        def read(batch: Batch) -> None:
            for fault in faults:
                fault(batch)

        sized = replace(arm, code_test_sims=sims, code_test_steps=steps)
        test = assess_code_test(self.store, self.assessment.record, scenario, sized, read)
        if test.verdict is not Verdict.FAIL and (suspect := self._suspect_in(test)):
            alone = replace(self.assessment.record, quantities=[suspect])
            retest = assess_code_test(self.store, alone, scenario, sized)
            test = retest if retest.verdict is Verdict.FAIL else test
        spread = min((fault.typical_spread for fault in faults), default=1.0)
        return replace(self._judged(test, faults), code_test=test, chain_spread=spread)

    def _suspect_in(self, test: Assessment) -> str | None:
        """The run's worst quantity, if the code test rejects it. Named beforehand, it needs no adjustment."""
        if not self._faults or self.assessment.is_borderline(self.health):
            return None
        worst = self._faults[0].quantity
        return worst if any(row.quantity == worst and row.p_quantity < CODE_TEST_ALPHA for row in test.tested) else None

    def _judged(self, test: Assessment, faults: list[FaultSize]) -> Finding:
        (chains,), agrees = test.health, self.health.results.arm.density_check == "agrees"
        assert isinstance(chains, CodeTestHealth)
        if test.verdict is Verdict.FAIL:
            return Finding(Cause.CODE, difference_found(test, chains))
        if chains.has_doubtful_truths and (test.rejected_in(chains) or chains.poor_base_fits):
            if agrees:
                return Finding(
                    Cause.SAMPLER, "The densities agree, but the fits that supply the truths miss the posterior."
                )
            return Finding(
                Cause.UNKNOWN, f"The code may be wrong, or the fits that supply the truths. {_BETTER_TRUTHS}"
            )
        if obstacles := test.obstacles_of(chains):
            return Finding(Cause.UNKNOWN, f"The code test could not judge the model either. {obstacles[0]}")
        if (suspect := test.tested[0]).p_adjusted < CLEAN_P:
            return Finding(Cause.UNKNOWN, f"The code test hints at a mistake in `{suspect.quantity}`. {_TEST_ALONE}")
        if lopsided := self._lopsided:
            return Finding(
                Cause.UNKNOWN,
                f"The fits miss `{lopsided.quantity}` by far and on one side only. The code test cannot see between "
                "separate modes. Either the model allows a mode that the simulator never draws, as when a constraint "
                "is missing, or NUTS stays in a minor one. `sbc inspect --chains` shows the modes.",
            )
        sticks = self.health.suspects_sampler
        if self._has_real_rejection and all(one.would_have_shown(chains, sampler_sticks_too=sticks) for one in faults):
            return Finding(Cause.SAMPLER, "The code test finds no mistake, and would have seen one of this size.")
        if (
            self._has_sampler_trouble
            and not self.assessment.failed_in(self.health)
            and chains.total >= SIMS_TO_CLEAR_POOR_FITS
        ):
            return Finding(Cause.SAMPLER, "The code test finds no mistake.")
        if not (self._has_real_rejection or self._has_sampler_trouble):
            return Finding(Cause.UNKNOWN, f"The code test finds no mistake. {self._too_little_to_explain()}")
        missed = "The code test finds no mistake, but might have missed one of this size."
        return Finding(Cause.UNKNOWN, f"{missed} {_TEST_ALONE}")

    @cached_property
    def _faults(self) -> list[Row]:
        """The worst quantity, and the worst of each other variable that clearly fails."""
        worst: dict[str, Row] = {}
        for row in self.assessment.rejected_in(self.health):
            # A fault in any parameter shows in `joint_log_lik` too.
            if not worst or (row.p_adjusted < CLEAR_FAULT_P and row.quantity != JOINT_LOG_LIK):
                worst.setdefault(variable_of(row.quantity), row)
        return list(worst.values())[:MAX_FAULTS]

    @cached_property
    def _lopsided(self) -> Row | None:
        """An approximation, or a chain that sticks, can miss by far within one mode."""
        if self.health.results.arm.method != "nuts" or self.health.suspects_sampler:
            return None
        rows = self.assessment.rejected_in(self.health)
        return next((row for row in rows if row.quantity != JOINT_LOG_LIK and misses_on_one_side(row)), None)

    @property
    def _has_real_rejection(self) -> bool:
        """One that is not likely to be a false alarm."""
        return bool(self._faults) and (self.health.suspects_sampler or not self.assessment.is_borderline(self.health))

    @property
    def _has_sampler_trouble(self) -> bool:
        return self.health.has_poor_fits or bool(self.health.poor_base_fits)

    def _too_little_to_explain(self) -> str:
        if self.assessment.is_borderline(self.health):
            return "The rejection is borderline, and may be a false alarm: try another `--seed` or a larger `n_sims`."
        return "The run shows no fault to explain; what it needs for a verdict is below."


def difference_found(test: Assessment, chains: FitHealth) -> str:
    """By a code test that has failed."""
    if not (names := dict.fromkeys(variable_of(row.quantity) for row in test.failed_in(chains))):
        return _sentence(chains.mismatch)
    places = [listing([name for name in names if name != JOINT_LOG_LIK], 5)] if names.keys() - {JOINT_LOG_LIK} else []
    if JOINT_LOG_LIK in names:
        places.append("the fit to the data")
    return f"The code test finds that the model and the simulator differ in {', and in '.join(places)}."


def _sentence(text: str) -> str:
    return f"{text[0].upper() if text.startswith(('the ', 'in ')) else text[0]}{text[1:].rstrip('.')}."
