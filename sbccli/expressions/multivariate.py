"""Distributions of vectors and matrices, with Stan's names and parameterisations."""

import math
from collections.abc import Callable

import numpy as np
from numpy import log, sqrt
from numpy.linalg import cholesky, inv, solve
from numpy.random import Generator
from scipy.special import betaln, gammaln, softmax, xlogy

from sbccli.expressions.family import (
    CHOLESKY,
    COUNT,
    COUNTS,
    POSITIVE,
    POSITIVE_VECTOR,
    SIMPLEX,
    SYMMETRIC,
    VECTOR,
    Domain,
    Family,
)
from sbccli.expressions.syntax import ExpressionError
from sbccli.values import Array

Size = tuple[int, ...]
ToFactor = Callable[[Array], Array]


def _log_diagonal(matrix: Array) -> Array:
    return log(np.diagonal(matrix, axis1=-2, axis2=-1))


def _outer(factor: Array) -> Array:
    product = factor @ factor.swapaxes(-1, -2)
    return (product + product.swapaxes(-1, -2)) / 2


def _unchanged(factor: Array) -> Array:
    return factor


def _vector_length(mu: Array, matrix: Array) -> Size:
    if mu.shape[-1] != matrix.shape[-1]:
        raise ExpressionError(f"the mean has {mu.shape[-1]} elements but the matrix has {matrix.shape[-1]} columns")
    return mu.shape[-1:]


def _correlated_noise(rng: Generator, size: Size, factor: Array) -> Array:
    return (factor @ rng.standard_normal((*size, factor.shape[-1], 1)))[..., 0]


def _squared_distance(y: Array, mu: Array, factor: Array) -> Array:
    residual = y - mu
    if residual.ndim > 2 and factor.shape[-3] == 1:
        # Many rows share each factor: solve for them together.
        return (solve(factor[..., 0, :, :], residual.swapaxes(-1, -2)) ** 2).sum(axis=-2)
    return (solve(factor, residual[..., None]) ** 2).sum(axis=(-1, -2))


def _marginal(density: Callable[..., Array], to_factor: ToFactor) -> Callable[..., Array]:
    """`density` takes the outcome, any other arguments, the location and a Cholesky factor."""

    def of_kept(kept: Array, y: Array, *arguments: Array) -> Array:
        *others, mu, given = arguments
        return density(y[..., kept], *others, mu[..., kept], cholesky(_outer(to_factor(given)[..., kept, :])))

    return of_kept


def _multi_normal(matrix: dict[str, Domain], to_factor: ToFactor) -> Family:
    def log_density(y: Array, mu: Array, factor: Array) -> Array:
        log_scale = _log_diagonal(factor).sum(axis=-1) + y.shape[-1] / 2 * math.log(2 * math.pi)
        return -0.5 * _squared_distance(y, mu, factor) - log_scale

    return Family(
        {"mu": VECTOR, **matrix},
        VECTOR,
        lambda rng, size, mu, given: mu + _correlated_noise(rng, size, to_factor(given)),
        lambda y, mu, given: log_density(y, mu, to_factor(given)),
        marginal=_marginal(log_density, to_factor),
        outcome_shape=_vector_length,
    )


def _multi_student_t(matrix: dict[str, Domain], to_factor: ToFactor) -> Family:
    def draw(rng: Generator, size: Size, nu: Array, mu: Array, given: Array) -> Array:
        return mu + _correlated_noise(rng, size, to_factor(given)) * sqrt(nu / rng.chisquare(nu, size))[..., None]

    def log_density(y: Array, nu: Array, mu: Array, factor: Array) -> Array:
        k = y.shape[-1]
        constant = gammaln((nu + k) / 2) - gammaln(nu / 2) - k / 2 * log(nu * np.pi)
        kernel = (nu + k) / 2 * np.log1p(_squared_distance(y, mu, factor) / nu)
        return constant - _log_diagonal(factor).sum(axis=-1) - kernel

    return Family(
        {"nu": POSITIVE, "mu": VECTOR, **matrix},
        VECTOR,
        draw,
        lambda y, nu, mu, given: log_density(y, nu, mu, to_factor(given)),
        marginal=_marginal(log_density, to_factor),
        outcome_shape=lambda nu, mu, given: _vector_length(mu, given),
    )


def _draw_dirichlet(rng: Generator, size: Size, alpha: Array) -> Array:
    # On the log scale, since gamma draws of a small shape underflow.
    shape = (*size, alpha.shape[-1])
    return softmax(log(rng.standard_gamma(alpha + 1, shape)) - rng.standard_exponential(shape) / alpha, axis=-1)


def _log_multivariate_beta(alpha: Array) -> Array:
    return gammaln(alpha).sum(axis=-1) - gammaln(alpha.sum(axis=-1))


def _counts(
    parameter: dict[str, Domain], draw_shares: Callable[..., Array], log_kernel: Callable[..., Array]
) -> Family:
    def draw(rng: Generator, size: Size, given: Array, total: Array) -> Array:
        shares = draw_shares(rng, size, given)
        return rng.multinomial(total.astype(np.int64), shares / shares.sum(axis=-1, keepdims=True), size)

    def log_density(y: Array, given: Array, total: Array) -> Array:
        orderings = gammaln(total + 1) - gammaln(y + 1).sum(axis=-1)
        return np.where(y.sum(axis=-1) == total, orderings + log_kernel(y, given), -np.inf)

    return Family({**parameter, "N": COUNT}, COUNTS, draw, log_density, outcome_shape=lambda given, _: given.shape[-1:])


def _draw_lkj_factor(rng: Generator, size: Size, order: Array, eta: Array) -> Array:
    """The onion method (Lewandowski, Kurowicka and Joe 2009)."""
    k = int(order.flat[0])
    factor = np.zeros((*size, k, k))
    factor[..., :1, :1] = 1
    for row in range(1, k):
        remainder = rng.beta(eta + (k - 1 - row) / 2, row / 2, size)
        direction = rng.standard_normal((*size, row))
        factor[..., row, :row] = direction * sqrt((1 - remainder) / (direction**2).sum(axis=-1))[..., None]
        factor[..., row, row] = sqrt(remainder)
    return factor


def _draw_lkj(rng: Generator, size: Size, order: Array, eta: Array) -> Array:
    correlation = _outer(_draw_lkj_factor(rng, size, order, eta))
    return np.where(np.eye(correlation.shape[-1], dtype=bool), 1.0, correlation)


def _lkj(factor: Array, eta: Array) -> Array:
    """The density of the correlation matrix that has this Cholesky factor."""
    remaining = np.arange(1, factor.shape[-1])
    shape = eta[..., None] + (remaining - 1) / 2
    log_volume = (remaining * ((2 * shape - 1) * math.log(2) + betaln(shape, shape))).sum(axis=-1)
    return 2 * (eta - 1) * _log_diagonal(factor).sum(axis=-1) - log_volume


def _log_jacobian_of_outer(factor: Array, first_power: int) -> Array:
    return (_log_diagonal(factor) * (first_power - np.arange(factor.shape[-1]))).sum(axis=-1)


def _draw_wishart_factor(rng: Generator, size: Size, nu: Array, scale_factor: Array) -> Array:
    """Bartlett's decomposition."""
    k = scale_factor.shape[-1]
    if (nu <= k - 1).any():
        raise ValueError(f"`nu` must exceed {k - 1}")
    diagonal = sqrt(rng.chisquare(nu[..., None] - np.arange(k), (*size, k)))
    return scale_factor @ (np.tril(rng.standard_normal((*size, k, k)), -1) + diagonal[..., None] * np.eye(k))


def _wishart(*, inverse: bool, as_factor: bool) -> Family:
    to_factor: ToFactor = _unchanged if as_factor else cholesky

    def invert(factor: Array) -> Array:
        return cholesky(_outer(inv(factor).swapaxes(-1, -2))) if inverse else factor

    def draw(rng: Generator, size: Size, nu: Array, scale: Array) -> Array:
        factor = invert(_draw_wishart_factor(rng, size, nu, invert(to_factor(scale))))
        return factor if as_factor else _outer(factor)

    def log_density(y: Array, nu: Array, scale: Array) -> Array:
        k, sign = y.shape[-1], -1 if inverse else 1
        outcome, spread = to_factor(y), to_factor(scale)
        trace = ((solve(outcome, spread) if inverse else solve(spread, outcome)) ** 2).sum(axis=(-1, -2))
        log_gamma = k * (k - 1) / 4 * math.log(math.pi) + gammaln((nu[..., None] - np.arange(k)) / 2).sum(axis=-1)
        density = (
            (sign * nu - k - 1) * _log_diagonal(outcome).sum(axis=-1)
            - sign * nu * _log_diagonal(spread).sum(axis=-1)
            - (trace + nu * k * math.log(2)) / 2
            - log_gamma
        )
        return density + k * math.log(2) + _log_jacobian_of_outer(outcome, k) if as_factor else density

    domain = CHOLESKY if as_factor else SYMMETRIC
    return Family({"nu": POSITIVE, "S": domain}, domain, draw, log_density, outcome_shape=lambda _, s: s.shape[-2:])


def _square(order: Array, eta: Array) -> Size:
    return (int(order.flat[0]),) * 2


MULTIVARIATE = {
    "multi_normal": _multi_normal({"Sigma": SYMMETRIC}, cholesky),
    "multi_normal_cholesky": _multi_normal({"L": CHOLESKY}, _unchanged),
    "multi_normal_prec": _multi_normal({"Omega": SYMMETRIC}, lambda precision: cholesky(inv(precision))),
    "multi_student_t": _multi_student_t({"Sigma": SYMMETRIC}, cholesky),
    "multi_student_t_cholesky": _multi_student_t({"L": CHOLESKY}, _unchanged),
    "dirichlet": Family(
        {"alpha": POSITIVE_VECTOR},
        SIMPLEX,
        _draw_dirichlet,
        lambda y, alpha: xlogy(alpha - 1, y).sum(axis=-1) - _log_multivariate_beta(alpha),
        outcome_shape=lambda alpha: alpha.shape[-1:],
    ),
    "multinomial": _counts(
        {"theta": SIMPLEX}, lambda rng, size, theta: theta, lambda y, theta: xlogy(y, theta).sum(axis=-1)
    ),
    "multinomial_logit": _counts(
        {"gamma": VECTOR},
        lambda rng, size, gamma: softmax(gamma, axis=-1),
        lambda y, gamma: xlogy(y, softmax(gamma, axis=-1)).sum(axis=-1),
    ),
    "dirichlet_multinomial": _counts(
        {"alpha": POSITIVE_VECTOR},
        _draw_dirichlet,
        lambda y, alpha: _log_multivariate_beta(alpha + y) - _log_multivariate_beta(alpha),
    ),
    "lkj_corr": Family(
        {"K": COUNT, "eta": POSITIVE},
        SYMMETRIC,
        _draw_lkj,
        lambda y, _, eta: _lkj(cholesky(y), eta),
        outcome_shape=_square,
    ),
    "lkj_corr_cholesky": Family(
        {"K": COUNT, "eta": POSITIVE},
        CHOLESKY,
        _draw_lkj_factor,
        lambda y, _, eta: _lkj(y, eta) + _log_jacobian_of_outer(y, y.shape[-1] - 1),
        outcome_shape=_square,
    ),
    "wishart": _wishart(inverse=False, as_factor=False),
    "wishart_cholesky": _wishart(inverse=False, as_factor=True),
    "inv_wishart": _wishart(inverse=True, as_factor=False),
    "inv_wishart_cholesky": _wishart(inverse=True, as_factor=True),
}
