"""Truths in blocks of draws, each from its own base fit: to the observed data, or of a model's prior."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from sbccli.errors import SimulationError
from sbccli.fitters.base import WHOLE, Diagnostics, Fit, Fitter, Request, Status, joint_draws
from sbccli.runner.datasets import Source
from sbccli.runner.seeds import small_seed, stream
from sbccli.stan.draws import first_draw
from sbccli.stan.failures import StanError, TimeLimitError
from sbccli.stan.program import Program
from sbccli.stats.convergence import RHAT_OF_SEPARATE_MODES
from sbccli.stats.thinning import ess_margin
from sbccli.store.outcome import Outcome
from sbccli.values import Values

# An approximation can fail for one seed and not for the next, and a whole block of simulations hangs on it.
MAX_SEEDS = 3


def base_key(datasets: str) -> str:
    """The fingerprint under which the store keeps the base fits of these datasets, by block."""
    return f"base {datasets}"


def is_poor_base_fit(fit: Diagnostics, block_size: int) -> bool:
    return fit.ess_for_rule < block_size / 2 or fit.rhat > RHAT_OF_SEPARATE_MODES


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


@dataclass(frozen=True, kw_only=True)
class BaseFitSource(Source):
    base: BaseFit
    first_block: Values
    first_fit: Outcome
    """The checks have made the base fit that gives the first block of truths."""
    times_the_data: float = 0
    """How much more data the fits have than that base fit; 0 if they are not alike."""

    def draws_alone(self, sim: int) -> bool:
        return self.base.block_of(sim) == 1

    def seconds_of_fit(self, arm: str) -> float | None:
        return self.times_the_data * self.first_fit.seconds if arm == self.base.arm and self.times_the_data else None

    def computed(self, program: Program, names: Collection[str], parameters: Values, data: Values, seed: int) -> Values:
        """What this program reports at a truth, with these data in place of the observed ones."""
        try:
            with program.session(self.base.data | data, seed, time.monotonic() + self.base.timeout) as session:
                reported, _ = session.generate(parameters)
        except (StanError, TimeLimitError) as error:
            reason = str(error) or "it did not end within the timeout"
            raise SimulationError(
                f"{program.name} cannot be evaluated at a truth on the new data: {reason}",
                is_transient=isinstance(error, TimeLimitError),
            ) from None
        return {name: reported[name] for name in names if name in reported}
