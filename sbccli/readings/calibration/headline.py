"""The verdict in words, and what a pass covers."""

from collections.abc import Iterator

import numpy as np

from sbccli.errors import listing
from sbccli.readings.calibration.assessment import Assessment, Verdict
from sbccli.readings.calibration.power import Power
from sbccli.readings.calibration.rank_tests import Row
from sbccli.report.wording import counted, simulations_text
from sbccli.scoring.code_test_health import CodeTestHealth
from sbccli.scoring.health import FitHealth
from sbccli.stats.power import POWER, Detectable


def headline(assessment: Assessment) -> str:
    record = assessment.record
    tested, failed = (
        len({(row.results, row.quantity) for row in rows}) for rows in (assessment.tested, assessment.failures)
    )
    quantities = counted(tested, "quantity", "quantities")
    simulations = simulations_text([row.n for row in assessment.tested if row.subset == "all"], record.last_sim)
    if len(assessment.health) > 1:
        names = dict.fromkeys(arm.name for _, arm in record.arms())
        counts = {"arm": len(names), "scenario": len(record.scenarios)}
        groups = [counted(count, noun) for noun, count in counts.items() if count > 1]
        simulations += f" in each of {' and '.join(groups)}"
    if left_out := sum(health.results.left_out for health in assessment.health):
        simulations += f", without the {counted(left_out, 'fit')} that diverged"
    is_code_test = all(arm.is_code_test for _, arm in record.arms())
    match assessment.verdict:
        case Verdict.PASS if is_code_test:
            return f"the code test found no difference from the simulator in {quantities} over {simulations}"
        case Verdict.PASS:
            return f"no miscalibration detected in {quantities} over {simulations}"
        case Verdict.FAIL if record.early_stop:
            return f"stopped after {simulations}, with {failed:,} of {quantities} clearly miscalibrated"
        case Verdict.FAIL if not failed:
            return f"the model and the simulator have different densities, though no rank test fails over {simulations}"
        case Verdict.FAIL:
            return f"{failed:,} of {quantities} miscalibrated over {simulations}"
        case Verdict.INCONCLUSIVE if any(row.status == "inconclusive" for row in assessment.tested):
            return f"a test rejected, but {_doubts(assessment)} could explain that"
        case Verdict.INCONCLUSIVE:
            return "no test rejected, but the fits are too few or too poor to judge the model"
    done, total = sum(health.total for health in assessment.health), record.n_sims * len(assessment.health)
    return f"{done:,} of {counted(total, 'fit')} finished and kept; run again to resume and get a verdict"


def _doubts(assessment: Assessment) -> str:
    arms = [arm for arm in assessment.health if any(row.status == "inconclusive" for row in assessment.tested_in(arm))]
    causes = {
        "the simulator's failures": any(arm.without_dataset for arm in arms),
        "poor mixing": any(arm.short_of_ess or arm.is_autocorrelated or arm.poor_base_fits for arm in arms),
        "missing ranks": any(arm.results.unranked or arm.lost_by_truth > len(arm.without_dataset) for arm in arms),
        "a shared seed": any(arm.results.arm.shares_seed for arm in arms),
        "inexact truths": any(arm.results.arm.is_code_test and arm.has_doubtful_truths for arm in arms),
    }
    return " or ".join(cause for cause, applies in causes.items() if applies)


def scope_of_pass(assessment: Assessment, health: FitHealth) -> Iterator[str]:
    if assessment.verdict_of(health) is not Verdict.PASS:
        return
    if health.results.left_out:
        yield "This covers only the datasets on which NUTS did not diverge, and says nothing of the others."
    if isinstance(health, CodeTestHealth):
        yield (
            "The code test covers the model's density near the truths, and says nothing of how well a sampler explores "
            "it. No power is stated, since that depends on how far the chains move; "
            f"{np.nanmean(health.moves):.0%} of their steps did."
        )
        if slow := [cell for cell in health.results.slow_cells if not health.results.series(cell).is_tied.all()]:
            yield f"They moved slowly in {listing(slow, 4)}, where a mistake may need a far larger `fit.draws` to show."


def power_text(assessment: Assessment, found: Power) -> str:
    def names(rows: list[Row]) -> str:
        return listing([assessment.labels.of_row(row) for row in rows], 4)

    exceptions = []
    if found.seldom_ranked:
        fewest = min(row.n for row in found.seldom_ranked)
        exceptions.append(
            f"{names(found.seldom_ranked)} (ranked less often, in as few as {counted(fewest, 'simulation')})"
        )
    if found.discrete:
        exceptions.append(f"{names(found.discrete)} (discrete, so ties lower the power)")
    if not found.is_for_any:
        return "No power is stated, since all the quantities are discrete."
    claim = _claim(found.detectable)
    if exceptions:
        claim += f" That does not hold for {', nor for '.join(exceptions)}."
    return f"{claim} Raise `n_sims` to catch smaller faults."


def _claim(detectable: Detectable) -> str:
    faults = []
    if detectable.shift:
        faults.append(f"shifted by {detectable.shift:.2f} sd")
    if detectable.too_narrow:
        faults.append(f"too narrow by {detectable.too_narrow:.2f}x")
    if detectable.too_wide:
        faults.append(f"too wide by {detectable.too_wide:.2f}x")
    if not faults:
        return f"This run is too small to catch a fault of any size with {POWER:.0%} power."
    return f"With {POWER:.0%} power, this run would have caught a posterior {', or '.join(faults)}."
