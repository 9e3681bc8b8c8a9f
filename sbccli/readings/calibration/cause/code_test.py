"""The code test of an arm that is fitted in another way: its job, and its assessment."""

from dataclasses import replace

from sbccli.experiment.fit_settings import CODE_TEST_STEPS, code_test_for
from sbccli.experiment.spec import CODE, STANLI
from sbccli.fitters.code_test import CodeTest
from sbccli.fitters.stan_fitter import StanFitter
from sbccli.readings.calibration.assessment import Assessment, assess
from sbccli.runner.loop import Loop
from sbccli.runner.simulation import Job
from sbccli.scoring.results import Reader
from sbccli.stan.confirmation import Comparable, disagreement
from sbccli.stan.failures import NeedsCmdStanError, StanError, TimeLimitError
from sbccli.stan.stanli.engine import on_stanli
from sbccli.stan.stanli.limits import why_not_stanli
from sbccli.store.codec import decode
from sbccli.store.database import Store
from sbccli.store.fingerprints import code_test_key
from sbccli.store.record import ArmRecord, RunRecord, ScenarioRecord

# The search for a cause looks several times, and often at the very datasets that gave a false alarm.
CODE_TEST_ALPHA = 0.001


def code_test_job(job: Job, steps: int = CODE_TEST_STEPS) -> Job:
    assert isinstance(job.fitter, StanFitter)
    spec = code_test_for(job.fitter.spec, steps)
    return replace(
        job,
        fitter=CodeTest(job.fitter.program, spec),
        draws=spec.draws,
        fingerprint=code_test_key(job.fingerprint, spec.draws),
        tuning={},
        # Repeated truths are the run's to find.
        continuous=frozenset(),
    )


def on_quicker_engine(job: Job, store: Store) -> Job:
    """An approximation runs on CmdStan, where starting a chain costs more than a whole code test does on stanli.

    The model is compiled already, so stanli is confirmed first.
    """
    fitter, stored = job.fitter, store.dataset(job.datasets_fingerprint, 1)
    assert isinstance(fitter, StanFitter)
    if (
        fitter.spec.method == "nuts"
        or fitter.spec.engine != STANLI
        or why_not_stanli(fitter.program, None)
        or not stored
    ):
        return job
    program, values = on_stanli(fitter.program), decode(stored)
    try:
        differs = disagreement(Comparable(program, job.data | values, [values]), fitter.program)
    except NeedsCmdStanError, StanError, TimeLimitError:
        return job
    return job if differs else replace(job, fitter=replace(fitter, program=program))


def run_code_test(loop: Loop, job: Job, sims: int) -> int:
    """How many of the first simulations are stored, which is fewer if the loop was told to stop."""
    replace(loop, jobs=[job], n_sims=sims, say=lambda _: None).run(lambda *_: None, lambda *_: None)
    # Those after a gap are left out, since a simulation's time can depend on its truth.
    while (stored := loop.store.count(job.fingerprint, sims)) < sims:
        sims = stored
    return sims


def assess_code_test(
    store: Store,
    record: RunRecord,
    scenario: ScenarioRecord,
    arm: ArmRecord,
    also: Reader | None = None,
    *,
    alpha: float = CODE_TEST_ALPHA,
) -> Assessment:
    """As a run of its own, of the size that `arm` gives."""
    tested = replace(
        arm,
        fingerprint=code_test_key(arm.fingerprint, arm.code_test_steps),
        method="nuts",
        effort=CODE,
        draws=arm.code_test_steps,
    )
    alone = replace(
        record,
        scenarios=[replace(scenario, arms=[tested])],
        n_sims=arm.code_test_sims,
        alpha=alpha,
        fail_fast=False,
        early_stop=None,
        baseline=None,
        split_by={},
    )
    return assess(store, alone, {(scenario.name, arm.name): also} if also else None)
