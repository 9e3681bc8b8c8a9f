"""Refusing simulations that repeat each other. The tests take them for independent, so repeats fail an exact fit."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from sbccli.errors import Location, SimulationError, listing
from sbccli.runner.simulation import Job
from sbccli.store.codec import encode
from sbccli.values import Values, leaves

# Pairs of simulations that may be alike, as a share of all simulations. A simulator that draws a seed, or picks from
# very many datasets, repeats a few by chance. So few add at most twice that share to the variance of a test.
SAME_DATASETS, SAME_TRUTHS = 0.01, 0.05
NEARLY_WHOLE = 1e-9
# A small set of stored datasets shows in the first few; the loop looks at the rest.
DATASETS_CHECKED_FIRST, SECONDS_TO_CHECK = 60, 0.2


@dataclass
class _Tally:
    sims: defaultdict[bytes, list[int]] = field(default_factory=lambda: defaultdict(list))
    pairs: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, sim: int, values: Values) -> None:
        alike = self.sims[hashlib.sha256(encode(values)).digest()[:12]]
        if alike:
            self.pairs += len(alike)
            self.examples = [*self.examples, f"{min(alike[0], sim)} and {max(alike[0], sim)}"][:3]
        alike.append(sim)


class Repeats:
    def __init__(self, job: Job, n_sims: int, where: Location) -> None:
        self.job, self.n_sims, self.where = job, n_sims, where
        self.datasets, self.truths = _Tally(), _Tally()

    def add(self, sim: int, values: Values) -> None:
        truth = {name: values[name] for name in sorted(self.job.continuous) if name in values}
        # A draw from a very sparse prior rounds to 0 or 1, which rightly happens again.
        cells = (leaf.real for value in truth.values() for _, leaf in leaves("", value))
        with np.errstate(invalid="ignore"):
            if not any((np.abs(leaf - np.round(leaf)) > NEARLY_WHOLE).any() for leaf in cells):
                return
        self.truths.add(sim, truth)
        self.datasets.add(sim, truth | {name: values[name] for name in self.job.inputs if name in values})
        for tally, share, what in (
            (self.datasets, SAME_DATASETS, "truth and data"),
            (self.truths, SAME_TRUTHS, f"truth of {listing(truth, 3)}"),
        ):
            if tally.pairs > share * self.n_sims:
                raise self.where.error(
                    f"it repeats itself: simulations {', '.join(tally.examples)} have the same {what}. "
                    "Repeated simulations are not independent, so even an exact posterior would fail",
                    "draw each truth and dataset anew; if they are picked from a stored set, that must hold "
                    f"{round(self.n_sims / share):,} or more for {self.n_sims:,} simulations",
                )


def check_first_datasets(jobs: Sequence[Job], n_sims: int, where: Location) -> None:
    deadline = time.monotonic() + SECONDS_TO_CHECK
    for job in {job.datasets_fingerprint: job for job in jobs if job.continuous}.values():
        repeats = Repeats(job, n_sims, where)
        for sim in range(1, min(n_sims, DATASETS_CHECKED_FIRST) + 1):
            if time.monotonic() > deadline:
                return
            with suppress(SimulationError):
                repeats.add(sim, job.source.draw(sim).values)
