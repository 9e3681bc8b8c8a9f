"""The short code test of `sbc check`, for models whose density cannot be compared with the simulator's."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sbccli.plan.planner import Plan
from sbccli.readings.calibration.assessment import Assessment, Verdict
from sbccli.readings.calibration.cause.code_test import CODE_TEST_ALPHA, assess_code_test, code_test_job, run_code_test
from sbccli.readings.calibration.cause.evidence import difference_found
from sbccli.report.labels import ArmKey
from sbccli.report.progress import Progress
from sbccli.report.wording import counted
from sbccli.store.database import open_store
from sbccli.store.record import ArmRecord
from sbccli.workers.base import Executor

SIMULATIONS, SECONDS = 200, 10.0


class ShortTest(NamedTuple):
    note: str
    difference: str = ""


def short_code_tests(plan: Plan, executor: Executor, progress: Progress) -> dict[ArmKey, ShortTest]:
    """All of them share one false-alarm rate, and one limit of time."""
    arms = [pair for pair in plan.record.arms() if plan.experiment.needs.verdict and _is_unchecked(pair[1])]
    jobs, found = {job.fingerprint: job for job in plan.jobs}, {}
    with open_store(Path(":memory:")) as store:
        for scenario, arm in arms:
            if arm.no_code_test:
                found[scenario.name, arm.name] = ShortTest(f"not run: {arm.no_code_test}")
                continue
            # The checks have made only the first base fit.
            job = code_test_job(jobs[arm.fingerprint])
            sims = min(SIMULATIONS, arm.block_size or job.source.size)
            loop = plan.loop(store, executor, partial(_is_past, time.monotonic() + SECONDS / len(arms)), progress.say)
            if sims := run_code_test(loop, job, sims):
                sized = replace(arm, code_test_sims=sims, code_test_steps=job.draws)
                test = assess_code_test(store, plan.record, scenario, sized, alpha=CODE_TEST_ALPHA / len(arms))
                found[scenario.name, arm.name] = _in_words(test)
            else:
                found[scenario.name, arm.name] = ShortTest("not run: it takes too long here. Use `effort: code`")
    return found


def _is_past(deadline: float) -> bool:
    return time.monotonic() > deadline


def _is_unchecked(arm: ArmRecord) -> bool:
    return arm.is_stan and arm.density_check == "skipped" and not arm.allows_mismatch


def _in_words(test: Assessment) -> ShortTest:
    size, (chains,) = counted(test.record.n_sims, "simulation"), test.health
    rate = f"a correct model fails at most {CODE_TEST_ALPHA:.1%} of checks"
    if test.verdict is Verdict.FAIL:
        return ShortTest(f"a difference in {size}; {rate}", difference_found(test, chains))
    if test.verdict is Verdict.PASS:
        return ShortTest(f"no difference in {size}, which can show only a large one; {rate}")
    return ShortTest(f"no verdict in {size}. {test.obstacles_of(chains)[0]}")
