"""Running the code test after a verdict other than `pass`, until it gives the cause or has used its time."""

import time
from dataclasses import dataclass, replace

from sbccli.readings.calibration.assessment import Assessment
from sbccli.readings.calibration.cause import SIMS_TO_CLEAR_POOR_FITS, Cause, Evidence, arms_to_explain
from sbccli.readings.calibration.code_test import code_test_job, run_code_test
from sbccli.runner.loop import Loop
from sbccli.runner.simulation import Job
from sbccli.store.fingerprints import fingerprint
from sbccli.store.record import ArmRecord, RunRecord

SHARE_OF_RUN = 0.2
FIRST_SIMS, GROWTH, LEAST_GROWTH = 25, 4, 1.25
# A step is planned to end this early, since stopping it would cost its workers and all that it has done.
SHARE_OF_TIME_LEFT = 0.75
# Slow chains need many more simulations than the fits did to show the same fault.
TIMES_THE_RUN = 32


def with_code_tests(assessment: Assessment, loop: Loop, seconds_so_far: float) -> RunRecord:
    """The run's record, with the size of each code test."""
    evidence = [Evidence(loop.store, assessment, health) for health in arms_to_explain(assessment)]
    waiting = [one for one in evidence if not one.without_code_test()]
    # A run that was resumed has taken longer than this command.
    seconds_of_fits = sum(health.seconds for health in assessment.health) / max(1, loop.executor.size)
    deadline = time.monotonic() + SHARE_OF_RUN * max(seconds_so_far, seconds_of_fits)
    jobs, sizes = {job.fingerprint: job for job in loop.jobs}, {}
    for at, one in enumerate(waiting):
        fits = one.health.results.arm.fingerprint
        job, now = code_test_job(jobs[fits]), time.monotonic()
        search = _Search(one, loop, job, now + (deadline - now) / (len(waiting) - at))
        sizes[fits] = search.size(), job.draws

    def sized(arm: ArmRecord) -> ArmRecord:
        sims, steps = sizes.get(arm.fingerprint, (0, 0))
        return replace(arm, code_test_sims=sims, code_test_steps=steps)

    return assessment.record.with_arms(sized)


@dataclass(frozen=True)
class _Search:
    evidence: Evidence
    loop: Loop
    job: Job
    deadline: float

    def size(self) -> int:
        """The same command gives the same size again, and so the same report."""
        assessment, store = self.evidence.assessment, self.loop.store
        rejected = [row.title for row in assessment.rejected_in(self.evidence.health)]
        key = f"code test {fingerprint(self.job.fingerprint, assessment.record.last_sim, rejected)}"
        sims = store.note(key) or self._search()
        if not self.loop.should_stop():
            store.set_note(key, sims)
        return int(sims)

    def _search(self) -> int:
        last_sim, arm = self.evidence.assessment.record.last_sim, self.evidence.health.results.arm
        enough = max(last_sim, SIMS_TO_CLEAR_POOR_FITS)
        # More truths would take more base fits.
        most = arm.block_size * -(-last_sim // arm.block_size) if arm.block_size else TIMES_THE_RUN * enough
        loop = replace(self.loop, should_stop=lambda: self.loop.should_stop() or time.monotonic() > self.deadline)
        loop.say(f"Testing the code of {arm.own_model or arm.model}, to find the cause")
        done, sims = 0, min(FIRST_SIMS, most)
        while sims > done and sims >= min(LEAST_GROWTH * done, enough):
            start = time.monotonic()
            if not run_code_test(loop, self.job, sims):
                break
            cause = self.evidence.with_code_test(sims, self.job.draws).cause
            seconds_each, done = (time.monotonic() - start) / (sims - done), sims
            if cause is Cause.CODE or (cause is Cause.SAMPLER and done >= enough):
                break
            affordable = done + int(SHARE_OF_TIME_LEFT * (self.deadline - time.monotonic()) / seconds_each)
            wanted = min(GROWTH * done, enough) if done < enough else 2 * done
            sims = min(wanted, affordable, most)
        return done
