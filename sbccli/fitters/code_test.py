"""The code test: an exact rank test that needs no convergence (Gandy and Scott 2021; Besag and Clifford 1989).

Two chains leave the truth with a fixed kernel that is reversible for the model's posterior. If the truth is a draw
from that posterior, all the states are one stationary chain with the truth at a random place, so its rank is uniform.
Nothing about the kernel may therefore depend on the truth.
"""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from sbccli.errors import listing
from sbccli.fitters.base import WHOLE, Diagnostics, Fit, Request, Status
from sbccli.fitters.nuts import PILOT_DATASETS
from sbccli.fitters.stan_fitter import StanFitter
from sbccli.fitters.warmup import warm_up, with_metric
from sbccli.stan.declarations import Declared
from sbccli.stan.description import Description
from sbccli.stan.draws import Draws, joined
from sbccli.stan.failures import StanError, TimeLimitError
from sbccli.stan.inputs import as_declared
from sbccli.stan.program import STANDING_STILL, Session
from sbccli.stan.stanli.limits import draws_in_transformed_data
from sbccli.stan.support import why_impossible
from sbccli.stats.metric import shared_metric, step_size_under
from sbccli.values import Array, Values, after_truth, cell_columns, leaves_of_draws

MAX_TREEDEPTH = 8
# Each simulation's step size lies between these multiples of the pilots' smallest and largest one.
SMALLEST_STEP, LARGEST_STEP = 0.6, 1.0
STEPS_WITHOUT_PILOTS = (0.01, 0.5)
# Far more than the rounding with which Stan's transforms give a start back.
NEAR_THE_START = 1e-4
# The step of STANDING_STILL still shows in a parameter that is exactly zero.
SMALLEST_MOVE = 1e-250


def why_no_code_test(model: Description, without_truth: Collection[str]) -> str:
    """Empty if nothing speaks against it."""
    parameters = model.interface.parameters
    if not parameters:
        return f"{model.name} has no parameters"
    if without_truth:
        return f"it starts from the truth of every parameter, and there is none for {listing(sorted(without_truth))}"
    if hidden := [name for name, declared in parameters.items() if _has_unit_vector(declared)]:
        return f"Stan samples the unit vector {listing(hidden)} with a hidden length, which has no truth"
    return ""


def _has_unit_vector(declared: Declared) -> bool:
    return declared.type == "unit_vector" or any(map(_has_unit_vector, declared.parts))


@dataclass(frozen=True)
class CodeTest(StanFitter):
    starts_at_truth: ClassVar[bool] = True

    @property
    def pilot_count(self) -> int:
        return PILOT_DATASETS

    def pilot(self, request: Request) -> Values:
        """Its dataset is never ranked, so it may start at the truth and spare the climb."""
        chain_ids = itertools.count(1)
        for start in (self._start(request), 2.0):
            try:
                with self.session(request) as session:
                    warmed = warm_up(session, start, {"max_treedepth": MAX_TREEDEPTH}, chain_ids, must_arrive=False)
                    (chain,) = session.sample(warmed.options | {"iter_sampling": 0}, {next(chain_ids): warmed.start})
                return {"inv_metric": warmed.options["inv_metric"], "step_size": np.array(chain.step_size)}
            except StanError:
                continue
            except TimeLimitError:
                break
        return {}

    def tune(self, pilots: Sequence[Values]) -> Values:
        usable = [pilot for pilot in pilots if pilot and 0 < pilot["step_size"] < np.inf]
        if len({len(pilot["inv_metric"]) for pilot in usable}) != 1:
            return {}
        metric = shared_metric([pilot["inv_metric"] for pilot in usable])
        steps = [step_size_under(metric, pilot["inv_metric"], float(pilot["step_size"])) for pilot in usable]
        return {"inv_metric": metric, "step_sizes": np.array([SMALLEST_STEP * min(steps), LARGEST_STEP * max(steps)])}

    def attempt(self, session: Session, request: Request) -> Fit:
        rng, start = np.random.default_rng([request.seed, 2]), self._start(request)
        before = int(rng.integers(self.spec.draws + 1))
        lengths = before, self.spec.draws - before
        try:
            chains = self._chains(session, start, lengths, request.tuning, rng.random())
        except StanError as error:
            if error.in_data or error.crashed:
                raise
            return self._at_rest(session, request, error)
        draws = joined(chains)
        states = _states(session, start, draws, len(chains[0]))
        # Backwards to the truth and on from it, they are one chain.
        order = np.concatenate([np.arange(before)[::-1], np.arange(before, self.spec.draws)])
        # A chain that stays repeats its whole state, with the random quantities.
        rows = np.where(states > 0, states - 1, np.arange(len(states)))[order]
        posterior = {name: value[rows] for name, value in session.with_generated(draws).shaped(request.wanted).items()}
        diagnostics = Diagnostics(Status.OK, distinct_draws=len(set(states.tolist()) - {0}))
        return Fit(diagnostics, {WHOLE: posterior}, at_truth=states[order] == 0)

    def _start(self, request: Request) -> Values:
        return as_declared(request.truth, self.program.interface.parameters)

    def _chains(
        self, session: Session, start: Values, lengths: Sequence[int], tuning: Values, jitter: float
    ) -> list[Draws]:
        low, high = tuning.get("step_sizes", STEPS_WITHOUT_PILOTS)
        options: dict[str, Any] = {"iter_warmup": 0, "adapt_engaged": False, "max_treedepth": MAX_TREEDEPTH}
        options = with_metric(options | {"step_size": float(low * (high / low) ** jitter)}, tuning.get("inv_metric"))
        try:
            if draws_in_transformed_data(self.program):
                # Only the chains of one call are sure to share those draws.
                both = session.sample(options | {"iter_sampling": max(lengths)}, {1: start, 2: start})
                return [chain.draws.rows(slice(length)) for chain, length in zip(both, lengths, strict=True) if length]
            return [
                session.sample(options | {"iter_sampling": length}, {chain_id: start})[0].draws
                for chain_id, length in enumerate(lengths, 1)
                if length
            ]
        except StanError as error:
            if tuning and "metric" in str(error):
                # This dataset has another number of parameters than the pilots had.
                return self._chains(session, start, lengths, {}, jitter)
            raise

    def _at_rest(self, session: Session, request: Request, error: StanError) -> Fit:
        """NUTS never moves to a point that it cannot start from, so a chain that stays there is reversible too.

        Dropping the simulation instead would select by the truth. Raises StanError if the model refuses the dataset.
        """
        reason = why_impossible(session, self._start(request))
        message = (
            f"{self.program.name} rejects the truth: {reason}"
            if reason
            else f"no chain can start at the truth: {error}"
        )
        diagnostics = Diagnostics(Status.OK, message, distinct_draws=0, rejects_truth=bool(reason))
        count, names = self.spec.draws, request.truth.keys() & request.wanted
        posterior = {name: after_truth(request.truth[name]).repeat(count, axis=0) for name in sorted(names)}
        return Fit(diagnostics, {WHOLE: posterior}, at_truth=np.ones(count, dtype=bool))


def _states(session: Session, start: Values, draws: Draws, first_length: int) -> Array:
    """For each draw, the first one (from 1) at which its chain was there; 0 if that is the truth."""
    shaped = draws.shaped(start)
    cells = _cells({name: after_truth(start[name], whole) for name, whole in shaped.items()})
    previous = np.arange(len(draws))
    previous[first_length : first_length + 1] = 0
    if np.isclose(cells[1:][previous == 0], cells[0], NEAR_THE_START, NEAR_THE_START).all(axis=1).any():
        # Only Stan's own copy of the truth tells a small move from none.
        (still,) = session.sample(STANDING_STILL, {1: start})
        cells[0] = _cells(still.draws.shaped(start))[0]
    has_moved = (np.abs(cells[1:] - cells[previous]) > SMALLEST_MOVE).any(axis=1)
    arrivals = np.where(has_moved, np.arange(1, len(draws) + 1), 0)
    return np.concatenate([np.maximum.accumulate(part) for part in (arrivals[:first_length], arrivals[first_length:])])


def _cells(draws: Values) -> Array:
    leaves = (rows for name, whole in draws.items() for rows in leaves_of_draws(name, whole).values())
    return np.hstack([cell_columns(rows) for rows in leaves])
