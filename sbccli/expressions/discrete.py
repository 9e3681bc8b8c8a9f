"""Distributions of one integer, with Stan's names and parameterisations."""

from collections.abc import Callable

import numpy as np
from numpy import exp, log, log1p
from numpy.random import Generator
from scipy.special import betaln, expit, gammaln, log_ndtr, log_softmax, xlog1py, xlogy

from sbccli.expressions.family import (
    BINARY,
    COUNT,
    INTEGER,
    NON_NEGATIVE,
    NUMBER,
    ORDERED,
    POSITIVE,
    PROBABILITY,
    REAL,
    SIMPLEX,
    VECTOR,
    Domain,
    Family,
)
from sbccli.expressions.functions import log1p_exp, log_choose
from sbccli.values import Array

LARGEST_POISSON_RATE = 1e18


def _draw_poisson(rng: Generator, size: tuple[int, ...], rate: Array) -> Array:
    counts = rng.poisson(np.minimum(rate, LARGEST_POISSON_RATE), size)
    # Past NumPy's limit the noise is below a billionth, and `accept` should still get to see the value.
    return counts if (rate <= LARGEST_POISSON_RATE).all() else np.where(rate > LARGEST_POISSON_RATE, rate, counts)


def _draw_neg_binomial(rng: Generator, size: tuple[int, ...], mean: Array, shape: Array) -> Array:
    return _draw_poisson(rng, size, rng.gamma(shape, mean / shape, size))


def _neg_binomial(y: Array, mean: Array, shape: Array) -> Array:
    return -betaln(shape, y + 1) - log(y + shape) + xlogy(y, mean / (mean + shape)) - shape * log1p(mean / shape)


def _scipy_neg_binomial(mean: Array, shape: Array) -> tuple[str, Array, Array]:
    return "nbinom", shape, shape / (mean + shape)


def draw_category(rng: Generator, size: tuple[int, ...], probabilities: Array) -> Array:
    """In 1..K."""
    return 1 + (rng.random(size)[..., None] >= probabilities.cumsum(axis=-1)[..., :-1]).sum(axis=-1)


def _categorical(parameters: dict[str, Domain], log_probabilities: Callable[..., Array]) -> Family:
    def log_density(y: Array, *arguments: Array) -> Array:
        table = log_probabilities(*arguments)
        count = table.shape[-1]
        chosen = np.clip(y, 1, count).astype(np.int64)[..., None] - 1
        return np.where((y >= 1) & (y <= count), np.take_along_axis(table, chosen, axis=-1)[..., 0], -np.inf)

    return Family(
        parameters,
        INTEGER,
        lambda rng, size, *arguments: draw_category(rng, size, exp(log_probabilities(*arguments))),
        log_density,
    )


def _ordered(log_cdf: Callable[[Array], Array]) -> Family:
    def log_probabilities(eta: Array, cuts: Array) -> Array:
        inner = cuts - eta[..., None]
        end = np.full((*inner.shape[:-1], 1), np.inf)
        low, high = np.concatenate([-end, inner], axis=-1), np.concatenate([inner, end], axis=-1)
        # By symmetry, work in whichever tail keeps the digits.
        low, high = np.where(low > 0, -high, low), np.where(low > 0, -low, high)
        return log_cdf(high) + log(-np.expm1(log_cdf(low) - log_cdf(high)))

    return _categorical({"eta": REAL, "c": ORDERED}, log_probabilities)


DISCRETE = {
    "bernoulli": Family(
        {"theta": PROBABILITY},
        BINARY,
        lambda rng, size, p: (rng.random(size) < p).astype(np.int64),
        lambda y, p: np.where(y == 1, log(p), log1p(-p)),
    ),
    "bernoulli_logit": Family(
        {"alpha": NUMBER},
        BINARY,
        lambda rng, size, alpha: (rng.random(size) < expit(alpha)).astype(np.int64),
        lambda y, alpha: -log1p_exp((1.0 - 2 * y) * alpha),
    ),
    "binomial": Family(
        {"N": COUNT, "theta": PROBABILITY},
        COUNT,
        lambda rng, size, n, p: rng.binomial(n.astype(np.int64), p, size),
        lambda y, n, p: log_choose(n, y) + xlogy(y, p) + xlog1py(n - y, -p),
        lambda n, p: ("binom", n, p),
    ),
    "binomial_logit": Family(
        {"N": COUNT, "alpha": REAL},
        COUNT,
        lambda rng, size, n, alpha: rng.binomial(n.astype(np.int64), expit(alpha), size),
        lambda y, n, alpha: log_choose(n, y) + y * alpha - n * log1p_exp(alpha),
        lambda n, alpha: ("binom", n, expit(alpha)),
    ),
    "beta_binomial": Family(
        {"N": COUNT, "alpha": POSITIVE, "beta": POSITIVE},
        COUNT,
        lambda rng, size, n, a, b: rng.binomial(n.astype(np.int64), rng.beta(a, b, size)),
        lambda y, n, a, b: log_choose(n, y) + betaln(y + a, n - y + b) - betaln(a, b),
        lambda n, a, b: ("betabinom", n, a, b),
    ),
    "hypergeometric": Family(
        {"N": COUNT, "a": COUNT, "b": COUNT},
        COUNT,
        lambda rng, size, n, a, b: rng.hypergeometric(*(count.astype(np.int64) for count in (a, b, n)), size),
        lambda y, n, a, b: log_choose(a, y) + log_choose(b, n - y) - log_choose(a + b, n),
        lambda n, a, b: ("hypergeom", a + b, a, n),
        condition=Domain("`N` must not exceed `a + b`", lambda counts: counts[0] <= counts[1] + counts[2]),
    ),
    "poisson": Family(
        {"lambda": NON_NEGATIVE},
        COUNT,
        _draw_poisson,
        lambda y, rate: xlogy(y, rate) - rate - gammaln(y + 1),
        lambda rate: ("poisson", rate),
    ),
    "poisson_log": Family(
        {"alpha": REAL},
        COUNT,
        lambda rng, size, alpha: _draw_poisson(rng, size, exp(alpha)),
        lambda y, alpha: y * alpha - exp(alpha) - gammaln(y + 1),
        lambda alpha: ("poisson", exp(alpha)),
    ),
    "neg_binomial": Family(
        {"alpha": POSITIVE, "beta": POSITIVE},
        COUNT,
        lambda rng, size, shape, rate: _draw_neg_binomial(rng, size, shape / rate, shape),
        lambda y, shape, rate: _neg_binomial(y, shape / rate, shape),
        lambda shape, rate: _scipy_neg_binomial(shape / rate, shape),
    ),
    "neg_binomial_2": Family(
        {"mu": POSITIVE, "phi": POSITIVE}, COUNT, _draw_neg_binomial, _neg_binomial, _scipy_neg_binomial
    ),
    "neg_binomial_2_log": Family(
        {"eta": REAL, "phi": POSITIVE},
        COUNT,
        lambda rng, size, eta, phi: _draw_neg_binomial(rng, size, exp(eta), phi),
        lambda y, eta, phi: _neg_binomial(y, exp(eta), phi),
        lambda eta, phi: _scipy_neg_binomial(exp(eta), phi),
    ),
    "beta_neg_binomial": Family(
        {"r": POSITIVE, "alpha": POSITIVE, "beta": POSITIVE},
        COUNT,
        lambda rng, size, r, a, b: _draw_neg_binomial(rng, size, r * (1 / rng.beta(a, b, size) - 1), r),
        lambda y, r, a, b: betaln(y + r, a + b) - betaln(r, a) - betaln(b, y + 1) - log(y + b),
    ),
    "discrete_range": Family(
        {"l": INTEGER, "u": INTEGER},
        INTEGER,
        lambda rng, size, low, high: rng.integers(low.astype(np.int64), high.astype(np.int64), size, endpoint=True),
        lambda y, low, high: np.where((y >= low) & (y <= high), -log(high - low + 1), -np.inf),
        lambda low, high: ("randint", low, high + 1),
        condition=Domain("the lower end must not be above the upper", lambda ends: ends[0] <= ends[1]),
    ),
    "categorical": _categorical({"theta": SIMPLEX}, log),
    "categorical_logit": _categorical({"beta": VECTOR}, lambda beta: log_softmax(beta, axis=-1)),
    "ordered_logistic": _ordered(lambda x: -log1p_exp(-x)),
    "ordered_probit": _ordered(log_ndtr),
}
