"""Whether a code test would have shown the fault that an arm's ordinary fits show in one quantity."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from sbccli.readings.calibration.rank_tests import Row
from sbccli.scoring.batches import Batch
from sbccli.scoring.code_test_health import CodeTestHealth
from sbccli.stats.short_chains import departure
from sbccli.values import Array

MIN_SHARED = 10
# A truth this many sd from a converged fit lies in another mode.
FAR, ONE_SIDED_P = 4, 0.001


def misses_on_one_side(row: Row) -> bool:
    """Chains that pick a mode by chance miss far on both sides. A mode that the simulator lacks draws them to one."""
    z = row.series.z
    above, below = int((z > FAR).sum()), int((z < -FAR).sum())
    return bool(2 * special.bdtr(min(above, below), above + below, 0.5) < ONE_SIDED_P)


@dataclass
class FaultSize:
    """It reads the code test's simulations while they are scored."""

    row: Row
    chain_sds: dict[int, float] = field(default_factory=dict)

    def __call__(self, batch: Batch) -> None:
        if self.row.quantity in batch.cells:
            with np.errstate(all="ignore"):
                states = np.asarray(batch.blocks[0].posterior)[..., batch.cells.index(self.row.quantity)]
                self.chain_sds.update(zip(batch.sims.tolist(), states.std(axis=0, ddof=1).tolist(), strict=True))

    def _shared(self) -> tuple[Array, Array, Array]:
        """The simulations that both have ranked, their PIT in the fits, and the chains' sd over the fits'."""
        fits = self.row.series
        fits = fits.among(np.isin(fits.sim, list(self.chain_sds)))
        with np.errstate(all="ignore"):
            return fits.sim, fits.pit, np.array([self.chain_sds[sim] for sim in fits.sim.tolist()]) / fits.sd

    @property
    def typical_spread(self) -> float:
        """Near 1 if the chains cross the posterior."""
        _, _, spreads = self._shared()
        return float(np.median(spreads[np.isfinite(spreads)])) if np.isfinite(spreads).any() else 1.0

    def would_have_shown(self, chains: CodeTestHealth, *, sampler_sticks_too: bool) -> bool:
        sims, fit_pits, spreads = self._shared()
        if len(sims) < MIN_SHARED:
            return False
        moves = chains.moves[np.searchsorted(chains.results.sims, sims)]
        if sampler_sticks_too:
            # Then the sampler's own fault lies just where chains stick, but a mistake of that size need not.
            moves = np.full(len(moves), moves.mean())
        states = chains.results.series(self.row.quantity)
        # The halves of a `split_by` are known only for the run's own datasets.
        pits = states.pit if self.row.among is None else states.pit[np.isin(states.sim, sims)]
        return departure(fit_pits, spreads, moves, pits, chains.results.arm.draws).falls_short
