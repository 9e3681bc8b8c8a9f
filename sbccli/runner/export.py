"""Drawing a run's datasets without fitting them."""

from sbccli.errors import SimulationError
from sbccli.fitters.base import Diagnostics, Status
from sbccli.runner.simulation import Job, Simulate, Task, dataset_for
from sbccli.store.codec import encode
from sbccli.store.outcome import Outcome


class DrawOnly(Simulate):
    """The datasets are those that `Simulate` draws."""

    def outcome(self, job: Job, task: Task) -> Outcome:
        try:
            return Outcome(Diagnostics(Status.OK), dataset=encode(dataset_for(job, task).values))
        except SimulationError as error:
            return Outcome(Diagnostics(Status.FAILED, str(error), simulator_failed=True))
