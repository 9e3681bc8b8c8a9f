"""The short warm-up of `effort: auto`: stages that each learn a metric, until one leaves it much as it was."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from sbccli.stan.program import Session, Start
from sbccli.stats.metric import diagonal_inv_metric, inv_metric
from sbccli.values import Array

STAGES = (25, 35, 50, 70, 100)
EARLY_DEPTH = 6
SETTLED = 0.35
DELTA = 0.8
SKIP = 0.3
MINSTAGES = 1
FINAL = 30


class Warmed(NamedTuple):
    start: Start
    options: dict[str, Any]
    """With the metric, and the rest of the warm-up, which adapts only the step size."""


def with_metric(options: Mapping[str, Any], metric: Array | None) -> dict[str, Any]:
    if metric is None:
        return dict(options)
    return {**options, "inv_metric": metric, "metric": "dense_e" if metric.ndim == 2 else "diag_e"}


def diagonal_of(metric: Array) -> Array:
    return np.diag(metric) if metric.ndim == 2 else metric


def warm_up(session: Session, start: Start, options: Mapping[str, Any], chain_ids: Iterator[int]) -> Warmed:
    estimate = diagonal_inv_metric if options.get("only_diag") else inv_metric
    options = {"adapt_delta": DELTA} | dict(options)
    for number, length in enumerate(STAGES):
        stage = options | {"iter_warmup": length, "iter_sampling": 0, "save_warmup": True}
        if number == 0:
            stage["max_treedepth"] = min(EARLY_DEPTH, options.get("max_treedepth", EARLY_DEPTH))
        (chain,) = session.sample(stage, {next(chain_ids): start}, with_gradients=True)
        assert chain.positions is not None and chain.gradients is not None and chain.inv_metric is not None
        later, before = slice(int(SKIP * length), None), diagonal_of(chain.inv_metric)
        metric = estimate(chain.positions[later], chain.gradients[later], before)
        start = chain.draws.row(-1, session.program.interface.parameters)
        options = with_metric(options, metric) | {"step_size": chain.step_size}
        change = np.log(diagonal_of(metric) / before)
        if number + 1 >= MINSTAGES and np.sqrt(np.mean(change**2)) < 2 * SETTLED:
            break
    return Warmed(start, options | {"iter_warmup": FINAL})
