"""Posterior mode's truths: blocks of draws, each from its own fit to the observed data."""

from dataclasses import dataclass, field, replace

import numpy as np

from sbccli.fitters.base import WHOLE, Diagnostics, Fit, Fitter, Request, Status, joint_draws
from sbccli.runner.seeds import small_seed, stream
from sbccli.stan.draws import first_draw
from sbccli.stats.thinning import ess_margin
from sbccli.values import Values

# An approximation can fail for one seed and not for the next, and a whole block of simulations hangs on it.
MAX_SEEDS = 3


def base_key(datasets: str) -> str:
    """The fingerprint under which the store keeps the base fits of these datasets, by block."""
    return f"base {datasets}"


def block_of(sim: int, size: int) -> int:
    return (sim - 1) // size + 1


def truth_in(block: Values, sim: int) -> Values:
    return {name: first_draw(draws[(sim - 1) % len(draws) :]) for name, draws in block.items()}


@dataclass(frozen=True)
class BaseFit:
    scenario: str
    seed: int
    arm: str
    fitter: Fitter
    timeout: float
    size: int
    """Truths in a block."""
    data: Values
    names: frozenset[str] = frozenset()
    """What is asked of a Stan fit."""
    part: str = WHOLE
    empty: Values = field(default_factory=dict)
    """The parameters without cells, of which Stan reports nothing."""
    serves_all: bool = False
    """For `truth: posterior_mean`, whose one truth the checks have found."""

    def block_of(self, sim: int) -> int:
        return 1 if self.serves_all else block_of(sim, self.size)

    def request(self, block: int, attempt: int) -> Request:
        seed = small_seed(self.seed, "base", self.scenario, self.arm, block, attempt)
        return Request(self.data, seed, self.names, ess_margin(block * self.size))

    def __call__(self, block: int) -> tuple[Diagnostics, Values | None]:
        for attempt in range(MAX_SEEDS):
            diagnostics, draws = self.truths(self.fitter.fit(self.request(block, attempt)), block)
            if diagnostics.status is not Status.FAILED:
                break
        return diagnostics, draws

    def truths(self, fit: Fit, block: int) -> tuple[Diagnostics, Values | None]:
        if not fit.posteriors:
            return fit.diagnostics, None
        rng = stream(self.seed, "truths", self.scenario, self.arm, block)
        draws = joint_draws(fit.posteriors[self.part], self.size, int(rng.integers(2**63)))
        for name, value in draws.items():
            if not self.names and value.size and np.isnan(value).all():
                return replace(fit.diagnostics, status=Status.FAILED, message=f"`{name}` is not a number (NaN)"), None
        # A run may end within a block, and draws come chain by chain.
        order = rng.permutation(self.size)
        return fit.diagnostics, {name: value[order] for name, value in (draws | self.empty).items()}
