"""Files of fits that stay as they were while their datasets change, as after a new seed."""

from contextlib import suppress

from sbccli.errors import SimulationError
from sbccli.experiment.files import shown_path
from sbccli.fitters.files.fitter import FileFitter
from sbccli.fitters.files.own_data import first_difference
from sbccli.plan.planner import Plan
from sbccli.plan.reuse_of_files import Digests, stored_digests
from sbccli.runner.simulation import Job
from sbccli.store.codec import decode
from sbccli.store.database import Store


def check_fits_are_current(plan: Plan, store: Store) -> list[str]:
    """Refuses files that have passed on other data. If they did not pass, those may have been the wrong data, so it
    only returns warnings."""
    warnings = []
    for job, identity in zip(plan.jobs, plan.identities, strict=True):
        if not isinstance(job.fitter, FileFitter):
            continue
        earlier = [
            (run, arm)
            for run in store.runs()
            for scenario, arm in run.record.arms()
            if arm.files and scenario.name == job.source.scenario and arm.datasets != job.datasets_fingerprint
        ]
        for run, arm in reversed(earlier):
            if change := _first_change(job, identity.digests, store, arm.fingerprint, arm.datasets):
                sim, name = change
                file = shown_path(job.fitter.paths[sim][0])
                problem = f"{file} is as it was in run {run.number}, but `{name}` in its dataset has changed since"
                if run.verdict == "pass":
                    raise job.fitter.origin.where.error(problem, "fit the new datasets, or put back the old ones")
                warnings.append(problem)
    return warnings[:1]


def _first_change(job: Job, digests: Digests, store: Store, fits: str, datasets: str) -> tuple[int, str] | None:
    for sim, digest in sorted(stored_digests(store, fits).items()):
        if digests.get(sim) == digest and job.source.draws_alone(sim) and (stored := store.dataset(datasets, sim)):
            with suppress(SimulationError):
                if name := first_difference(job.request(job.source.draw(sim), sim).data, decode(stored)):
                    return sim, name
    return None
