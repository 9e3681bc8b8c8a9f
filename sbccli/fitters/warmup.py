"""The short warm-up of automatic fits and pilots: stages that each learn a metric, until one leaves it as it was."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from sbccli.stan.failures import StanError
from sbccli.stan.program import Session, Start
from sbccli.stats.metric import diagonal_of, inv_metric
from sbccli.values import Array

# Each one's iterations, under 150 so that Stan adapts only the step size; and its largest tree depth, since long
# trajectories are wasted while the metric may be far off.
STAGES = ((25, 6), (35, 6), (50, 7), (70, 8), (100, 10))
FINAL_STAGE = 30
# The root mean square of the changes in the log variances: about a factor of 2.
SETTLED = 0.7
DRAWS_PER_DIMENSION = 1.5


class Warmed(NamedTuple):
    start: Start
    options: dict[str, Any]
    """With the metric and the rest of the warm-up."""


def with_metric(options: Mapping[str, Any], metric: Array | None) -> dict[str, Any]:
    if metric is None:
        return dict(options)
    return {**options, "inv_metric": metric, "metric": "dense_e" if metric.ndim == 2 else "diag_e"}


def warm_up(
    session: Session, start: Start, options: Mapping[str, Any], chain_ids: Iterator[int], *, must_arrive: bool = True
) -> Warmed:
    """With `must_arrive`, it raises StanError if the chain is still climbing at the end."""
    since_arrival: list[Array] = []
    for length, depth in STAGES:
        stage = {**options, "iter_warmup": length, "iter_sampling": 0, "save_warmup": True}
        stage["max_treedepth"] = min(depth, options.get("max_treedepth", depth))
        (chain,) = session.sample(stage, {next(chain_ids): start}, with_gradients=True)
        assert chain.positions is not None and chain.gradients is not None and chain.inv_metric is not None
        before = diagonal_of(chain.inv_metric)
        arrival = _arrival(chain.draws.column("lp__"), len(before))
        usable = np.stack([chain.positions, chain.gradients])[:, min(arrival, length // 2) :]
        since_arrival = [*since_arrival, usable] if arrival <= length // 2 else []
        positions, gradients = np.concatenate(since_arrival or [usable], axis=1)
        metric = inv_metric(positions, gradients, before)
        start = chain.draws.row(-1, session.program.interface.parameters)
        options = with_metric(options, metric) | {"step_size": chain.step_size}
        is_settled = np.sqrt(np.mean(np.log(diagonal_of(metric) / before) ** 2)) < SETTLED
        has_enough_draws = metric.ndim == 1 or len(positions) >= DRAWS_PER_DIMENSION * len(metric)
        if since_arrival and is_settled and has_enough_draws:
            break
    if must_arrive and not since_arrival:
        raise StanError("the chain has not reached the posterior")
    return Warmed(start, {**options, "iter_warmup": FINAL_STAGE})


def _arrival(log_densities: Array, dimensions: int) -> int:
    """The first iteration that is about as probable as the last third. Chance gives sqrt(dimensions / 2)."""
    usual = np.median(log_densities[-len(log_densities) // 3 :])
    return int(np.argmax(log_densities >= usual - np.sqrt(dimensions / 2) - 1))
