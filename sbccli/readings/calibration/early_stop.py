"""`--fail-fast`: watching a run, in the order of its simulations, for overwhelming evidence."""

from dataclasses import replace

import numpy as np

from sbccli.readings.calibration.assessment import assess
from sbccli.scoring.results import Series
from sbccli.scoring.scorer import Scorer
from sbccli.stats.sequential import log_e_value, log_threshold
from sbccli.stats.uniformity import normal_scores
from sbccli.store.database import Store
from sbccli.store.record import EarlyStop, RunRecord


class EarlyStopping:
    """Fits finish out of order, and how long one takes can depend on its truth. So each waits here for its turn."""

    def __init__(self, store: Store, record: RunRecord) -> None:
        self.store, self.record = store, record
        self.arms = list(record.arms())
        self.scorers = [Scorer(record, scenario, arm) for scenario, arm in self.arms]
        self.columns = [{cell: column for column, cell in enumerate(arm.quantities)} for _, arm in self.arms]
        self.sums = [np.zeros((3, len(columns))) for columns in self.columns]
        self.threshold = log_threshold(max(1, sum(map(len, self.columns))), record.alpha)
        self.finished = {arm.fingerprint: store.finished(arm.fingerprint) for _, arm in self.arms}
        self.seen = self.next_look = 0
        self.stop: EarlyStop | None = None

    def add(self, fits: str, sim: int) -> None:
        self.finished[fits].add(sim)

    def should_stop(self) -> bool:
        while (
            not self.stop
            and self.seen < self.record.n_sims
            and all(self.seen + 1 in sims for sims in self.finished.values())
        ):
            self.seen += 1
            rejected = [found for job in range(len(self.arms)) for found in self._update(job, self.seen)]
            if rejected and self.seen >= self.next_look:
                # Lost simulations or poor mixing could explain it, and then the run goes on.
                stop, self.next_look = EarlyStop(self.seen, rejected), 2 * self.seen
                if assess(self.store, replace(self.record, early_stop=stop)).failures:
                    self.stop = stop
        return self.stop is not None

    def _update(self, job: int, sim: int) -> list[list[str]]:
        (scenario, arm), columns, sums = self.arms[job], self.columns[job], self.sums[job]
        ((batch, numbers),) = self.scorers[job].scores(
            self.store.fits(scenario.datasets_of(arm), arm.fingerprint, sim, sim)
        )
        if numbers is None:
            return []
        series = Series(np.array(sim), *numbers[:, 0])
        # A truth that ties with every draw has a PIT of pure noise.
        watched = [at for at, cell in enumerate(batch.cells) if cell in columns and not series.is_tied[at]]
        scores = normal_scores(series.pit[watched])
        sums[:, [columns[batch.cells[at]] for at in watched]] += [np.ones_like(scores), scores, scores**2]
        return [
            [scenario.name, arm.name, arm.quantities[at]] for at in np.flatnonzero(log_e_value(*sums) >= self.threshold)
        ]
