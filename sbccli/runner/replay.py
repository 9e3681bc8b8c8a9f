"""One simulation again, in a worker, leaving its files behind."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from sbccli.errors import SimulationError
from sbccli.fitters.base import Fit
from sbccli.runner.simulation import Job, Purpose, Task, dataset_for, encoded_posterior
from sbccli.stan.inputs import as_json
from sbccli.stan.replay_log import DATA, LOG, ReplayLog
from sbccli.values import Values


class Replayed(NamedTuple):
    truth: Values
    fit: Fit
    posterior: bytes | None
    """As the store would keep it."""


@dataclass(frozen=True)
class Replay:
    job: Job
    folder: Path
    seed: int | None = None
    """That of the stored fit, whose dataset file may have had another number when it was made."""

    def __call__(self, task: Task) -> Replayed:
        job = self.job
        with _printing_to(self.folder / LOG):
            try:
                dataset = dataset_for(job, task)
            except SimulationError as error:
                raise SimulationError(
                    f"simulation {task.sim} has no dataset, since the simulator fails: {error}"
                ) from None
            request = replace(job.request(dataset, task.sim, task.purpose), replay_log=ReplayLog(self.folder))
            request = request if self.seed is None else replace(request, seed=self.seed)
            truth = {name: value for name, value in dataset.values.items() if name not in request.data}
            (self.folder / DATA).write_bytes(as_json(request.data))
            (self.folder / "truth.json").write_bytes(as_json(truth))
            if task.purpose is Purpose.FOUR_CHAIN_REFIT:
                fitter = job.fitter.with_several_chains()
                assert fitter
                return Replayed(truth, fitter.fit(request), None)
            fit = job.fitter.fit(request)
        posterior = (
            encoded_posterior(job, fit, dataset, replace(request, replay_log=None))[1] if fit.posteriors else None
        )
        return Replayed(truth, fit, posterior)


@contextmanager
def _printing_to(path: Path) -> Iterator[None]:
    """A worker's output is otherwise discarded."""
    with path.open("ab") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    try:
        yield
    finally:
        sys.stdout.flush()
