"""Running the code test after a verdict other than `pass`, until it gives the cause or has used its time."""

import math
import time
from dataclasses import dataclass, replace
from typing import NamedTuple

from sbccli.errors import InputError
from sbccli.experiment.fit_settings import CODE_TEST_STEPS
from sbccli.experiment.spec import STANLI
from sbccli.posterior.base_fits import block_of
from sbccli.readings.calibration.assessment import Assessment
from sbccli.readings.calibration.cause.code_test import code_test_job, on_quicker_engine, run_code_test
from sbccli.readings.calibration.cause.evidence import SIMS_TO_CLEAR_POOR_FITS, Evidence, arms_to_explain
from sbccli.readings.calibration.cause.finding import Cause
from sbccli.runner.loop import Loop
from sbccli.runner.simulation import Job
from sbccli.stan.failures import NeedsCmdStanError
from sbccli.store.fingerprints import fingerprint
from sbccli.store.record import ArmRecord, RunRecord

# This leaves some of a fifth for scoring the code test again in the report.
SHARE_OF_RUN = 0.18
FIRST_SIMS, GROWTH, LEAST_GROWTH = 25, 4, 1.15
# A round is planned to end this early, since stopping it would cost its workers.
SHARE_OF_TIME_LEFT = 0.9
# Slow chains need many more simulations than the fits did to show the same fault.
TIMES_THE_RUN = 32
# Where chains cross less of the posterior than this, longer ones gain more for their time than more of them.
LEAST_SPREAD, LONG_STEPS = 0.6, 127


class Size(NamedTuple):
    sims: int = 0
    steps: int = 0


def with_code_tests(assessment: Assessment, loop: Loop, seconds_so_far: float) -> RunRecord:
    """The run's record, with the size of each code test."""
    evidence = [Evidence(loop.store, assessment, health) for health in arms_to_explain(assessment)]
    waiting = [one for one in evidence if not one.without_code_test()]
    # A run that was resumed has taken longer than this command.
    seconds_of_fits = sum(health.seconds for health in assessment.health) / max(1, loop.executor.size)
    deadline = time.monotonic() + SHARE_OF_RUN * max(seconds_so_far, seconds_of_fits)
    jobs, sizes = {job.fingerprint: job for job in loop.jobs}, {}
    for at, one in enumerate(waiting):
        fits, now = one.health.results.arm.fingerprint, time.monotonic()
        sizes[fits] = _Search(one, loop, jobs[fits], now + (deadline - now) / (len(waiting) - at)).size()

    def sized(arm: ArmRecord) -> ArmRecord:
        size = sizes.get(arm.fingerprint, Size())
        return replace(arm, code_test_sims=size.sims, code_test_steps=size.steps)

    return assessment.record.with_arms(sized)


@dataclass(frozen=True)
class _Search:
    evidence: Evidence
    loop: Loop
    job: Job
    """The arm's own."""
    deadline: float

    def size(self) -> Size:
        """The same command gives the same size again, and so the same report."""
        assessment, store = self.evidence.assessment, self.loop.store
        rejected = [row.title for row in assessment.rejected_in(self.evidence.health)]
        key = f"code test {fingerprint(self.job.fingerprint, assessment.record.last_sim, rejected)}"
        if stored := store.note(key):
            return Size(*stored)
        arm = self.evidence.health.results.arm
        self.loop.say(f"Testing the code of {arm.own_model or arm.model}, to find the cause")
        try:
            size = replace(self, job=on_quicker_engine(self.job, store))._search(CODE_TEST_STEPS)
        except NeedsCmdStanError:
            if arm.engine == STANLI:
                raise
            size = self._search(CODE_TEST_STEPS)
        if size.sims and not self.loop.should_stop():
            store.set_note(key, list(size))
        return size

    def _search(self, steps: int) -> Size:
        last_sim, block = self.evidence.assessment.record.last_sim, self.evidence.health.results.arm.block_size
        enough = max(last_sim, SIMS_TO_CLEAR_POOR_FITS)
        # More truths would take more base fits.
        most = block * block_of(last_sim, block) if block else min(TIMES_THE_RUN * enough, self.job.source.size)
        job = code_test_job(self.job, steps)
        loop = replace(self.loop, should_stop=lambda: self.loop.should_stop() or time.monotonic() > self.deadline)
        done, sims = 0, min(FIRST_SIMS, most)
        while sims > done and sims >= min(LEAST_GROWTH * done, enough if done < enough else math.inf):
            start = time.monotonic()
            try:
                stored = run_code_test(loop, job, sims)
            except InputError:
                # A dataset beyond the run's own must not cost the run its report.
                break
            if stored < sims:
                return Size(stored, steps)
            finding = self.evidence.with_code_test(sims, steps)
            seconds_each, done = (time.monotonic() - start) / (sims - done), sims
            if finding.cause is Cause.CODE or (finding.cause is Cause.SAMPLER and done >= enough):
                break
            affordable = int(SHARE_OF_TIME_LEFT * (self.deadline - time.monotonic()) / seconds_each)
            wants_longer = finding.cause is Cause.UNKNOWN and finding.chain_spread < LEAST_SPREAD and steps < LONG_STEPS
            if wants_longer and done >= min(SIMS_TO_CLEAR_POOR_FITS, most) and affordable * steps >= done * LONG_STEPS:
                longer = self._search(LONG_STEPS)
                return longer if longer.sims >= FIRST_SIMS else Size(done, steps)
            sims = min(min(GROWTH * done, enough) if done < enough else 2 * done, done + affordable, most)
        return Size(done, steps)
