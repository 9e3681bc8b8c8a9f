"""Distributions of one real number, with Stan's names and parameterisations."""

import math

import numpy as np
from numpy import exp, log, log1p, sqrt
from numpy.random import Generator
from scipy.special import betaln, gammaln, i0e, log_ndtr, xlog1py, xlogy

from sbccli.expressions.family import INSIDE_UNIT, NON_NEGATIVE, POSITIVE, PROBABILITY, REAL, Domain, Family
from sbccli.expressions.functions import log1p_exp
from sbccli.values import Array

LOG_2 = math.log(2)
LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)
LOCATION_SCALE = {"mu": REAL, "sigma": POSITIVE}


def _normal(y: Array, mu: Array | float, sigma: Array | float) -> Array:
    return -0.5 * ((y - mu) / sigma) ** 2 - (log(sigma) + LOG_ROOT_2PI)


def _student_t(y: Array, nu: Array | float, mu: Array | float, sigma: Array) -> Array:
    return -(nu + 1) / 2 * log1p(((y - mu) / sigma) ** 2 / nu) - (betaln(nu / 2, 0.5) + log(sigma * sqrt(nu)))


def _gamma(y: Array, shape: Array, rate: Array | float) -> Array:
    return xlogy(shape - 1, y) - rate * y + (shape * log(rate) - gammaln(shape))


def _inv_gamma(y: Array, shape: Array, scale: Array | float) -> Array:
    return -(shape + 1) * log(y) - scale / y + (shape * log(scale) - gammaln(shape))


def _beta(y: Array, a: Array, b: Array) -> Array:
    return xlogy(a - 1, y) + xlog1py(b - 1, -y) - betaln(a, b)


def _logistic(y: Array, mu: Array, sigma: Array) -> Array:
    z = (y - mu) / sigma
    return z - 2 * log1p_exp(z) - log(sigma)


def _draw_skew_normal(rng: Generator, size: tuple[int, ...], xi: Array, omega: Array, alpha: Array) -> Array:
    return xi + omega * (alpha * np.abs(rng.normal(size=size)) + rng.normal(size=size)) / sqrt(1 + alpha**2)


CONTINUOUS = {
    "normal": Family(
        LOCATION_SCALE,
        REAL,
        lambda rng, size, mu, sigma: mu + sigma * rng.standard_normal(size),
        _normal,
        lambda mu, sigma: ("norm", mu, sigma),
    ),
    "std_normal": Family(
        {}, REAL, lambda rng, size: rng.standard_normal(size), lambda y: _normal(y, 0, 1), lambda: ("norm",)
    ),
    "half_normal": Family(
        {"sigma": POSITIVE},
        NON_NEGATIVE,
        lambda rng, size, sigma: sigma * np.abs(rng.standard_normal(size)),
        lambda y, sigma: _normal(y, 0, sigma) + LOG_2,
        lambda sigma: ("halfnorm", 0, sigma),
    ),
    "student_t": Family(
        {"nu": POSITIVE, **LOCATION_SCALE},
        REAL,
        lambda rng, size, nu, mu, sigma: mu + sigma * rng.standard_t(nu, size),
        _student_t,
        lambda nu, mu, sigma: ("t", nu, mu, sigma),
    ),
    "half_student_t": Family(
        {"nu": POSITIVE, "sigma": POSITIVE},
        NON_NEGATIVE,
        lambda rng, size, nu, sigma: sigma * np.abs(rng.standard_t(nu, size)),
        lambda y, nu, sigma: _student_t(y, nu, 0, sigma) + LOG_2,
    ),
    "cauchy": Family(
        LOCATION_SCALE,
        REAL,
        lambda rng, size, mu, sigma: mu + sigma * rng.standard_cauchy(size),
        lambda y, mu, sigma: _student_t(y, 1, mu, sigma),
        lambda mu, sigma: ("cauchy", mu, sigma),
    ),
    "half_cauchy": Family(
        {"sigma": POSITIVE},
        NON_NEGATIVE,
        lambda rng, size, sigma: sigma * np.abs(rng.standard_cauchy(size)),
        lambda y, sigma: _student_t(y, 1, 0, sigma) + LOG_2,
        lambda sigma: ("halfcauchy", 0, sigma),
    ),
    "double_exponential": Family(
        LOCATION_SCALE,
        REAL,
        lambda rng, size, mu, sigma: rng.laplace(mu, sigma, size),
        lambda y, mu, sigma: -np.abs(y - mu) / sigma - log(2 * sigma),
        lambda mu, sigma: ("laplace", mu, sigma),
    ),
    "logistic": Family(
        LOCATION_SCALE,
        REAL,
        lambda rng, size, mu, sigma: rng.logistic(mu, sigma, size),
        _logistic,
        lambda mu, sigma: ("logistic", mu, sigma),
    ),
    "gumbel": Family(
        {"mu": REAL, "beta": POSITIVE},
        REAL,
        lambda rng, size, mu, beta: rng.gumbel(mu, beta, size),
        lambda y, mu, beta: (mu - y) / beta - exp((mu - y) / beta) - log(beta),
        lambda mu, beta: ("gumbel_r", mu, beta),
    ),
    "skew_normal": Family(
        {"xi": REAL, "omega": POSITIVE, "alpha": REAL},
        REAL,
        _draw_skew_normal,
        lambda y, xi, omega, alpha: _normal(y, xi, omega) + log_ndtr(alpha * (y - xi) / omega) + LOG_2,
        lambda xi, omega, alpha: ("skewnorm", alpha, xi, omega),
    ),
    "exp_mod_normal": Family(
        {**LOCATION_SCALE, "lambda": POSITIVE},
        REAL,
        lambda rng, size, mu, sigma, rate: rng.normal(mu, sigma, size) + rng.exponential(1 / rate, size),
        lambda y, mu, sigma, rate: (
            log(rate) + rate * (mu - y + rate * sigma**2 / 2) + log_ndtr((y - mu) / sigma - rate * sigma)
        ),
        lambda mu, sigma, rate: ("exponnorm", 1 / (sigma * rate), mu, sigma),
    ),
    "skew_double_exponential": Family(
        {**LOCATION_SCALE, "tau": INSIDE_UNIT},
        REAL,
        lambda rng, size, mu, sigma, tau: (
            mu + sigma / 2 * (rng.exponential(1 / tau, size) - rng.exponential(1 / (1 - tau), size))
        ),
        lambda y, mu, sigma, tau: log(2 * tau * (1 - tau) / sigma) - 2 * (y - mu) * (tau - (y < mu)) / sigma,
        lambda mu, sigma, tau: ("laplace_asymmetric", sqrt(tau / (1 - tau)), mu, sigma / (2 * sqrt(tau * (1 - tau)))),
    ),
    "lognormal": Family(
        LOCATION_SCALE,
        POSITIVE,
        lambda rng, size, mu, sigma: rng.lognormal(mu, sigma, size),
        lambda y, mu, sigma: _normal(log(y), mu, sigma) - log(y),
        lambda mu, sigma: ("lognorm", sigma, 0, exp(mu)),
    ),
    "exponential": Family(
        {"beta": POSITIVE},
        NON_NEGATIVE,
        lambda rng, size, rate: rng.exponential(1 / rate, size),
        lambda y, rate: log(rate) - rate * y,
        lambda rate: ("expon", 0, 1 / rate),
    ),
    "gamma": Family(
        {"alpha": POSITIVE, "beta": POSITIVE},
        NON_NEGATIVE,
        lambda rng, size, shape, rate: rng.gamma(shape, 1 / rate, size),
        _gamma,
        lambda shape, rate: ("gamma", shape, 0, 1 / rate),
    ),
    "inv_gamma": Family(
        {"alpha": POSITIVE, "beta": POSITIVE},
        POSITIVE,
        lambda rng, size, shape, scale: scale / rng.standard_gamma(shape, size),
        _inv_gamma,
        lambda shape, scale: ("invgamma", shape, 0, scale),
    ),
    "chi_square": Family(
        {"nu": POSITIVE},
        NON_NEGATIVE,
        lambda rng, size, nu: rng.chisquare(nu, size),
        lambda y, nu: _gamma(y, nu / 2, 0.5),
        lambda nu: ("chi2", nu),
    ),
    "inv_chi_square": Family(
        {"nu": POSITIVE},
        POSITIVE,
        lambda rng, size, nu: 1 / rng.chisquare(nu, size),
        lambda y, nu: _inv_gamma(y, nu / 2, 0.5),
        lambda nu: ("invgamma", nu / 2, 0, 0.5),
    ),
    "scaled_inv_chi_square": Family(
        {"nu": POSITIVE, "sigma": POSITIVE},
        POSITIVE,
        lambda rng, size, nu, sigma: nu * sigma**2 / rng.chisquare(nu, size),
        lambda y, nu, sigma: _inv_gamma(y, nu / 2, nu * sigma**2 / 2),
        lambda nu, sigma: ("invgamma", nu / 2, 0, nu * sigma**2 / 2),
    ),
    "weibull": Family(
        {"alpha": POSITIVE, "sigma": POSITIVE},
        NON_NEGATIVE,
        lambda rng, size, alpha, sigma: sigma * rng.weibull(alpha, size),
        lambda y, alpha, sigma: log(alpha / sigma) + xlogy(alpha - 1, y / sigma) - (y / sigma) ** alpha,
        lambda alpha, sigma: ("weibull_min", alpha, 0, sigma),
    ),
    "frechet": Family(
        {"alpha": POSITIVE, "sigma": POSITIVE},
        POSITIVE,
        lambda rng, size, alpha, sigma: sigma / rng.weibull(alpha, size),
        lambda y, alpha, sigma: log(alpha / sigma) + (alpha + 1) * log(sigma / y) - (sigma / y) ** alpha,
        lambda alpha, sigma: ("invweibull", alpha, 0, sigma),
    ),
    "rayleigh": Family(
        {"sigma": POSITIVE},
        NON_NEGATIVE,
        lambda rng, size, sigma: rng.rayleigh(sigma, size),
        lambda y, sigma: log(y / sigma**2) - 0.5 * (y / sigma) ** 2,
        lambda sigma: ("rayleigh", 0, sigma),
    ),
    "loglogistic": Family(
        {"alpha": POSITIVE, "beta": POSITIVE},
        POSITIVE,
        lambda rng, size, alpha, beta: exp(rng.logistic(log(alpha), 1 / beta, size)),
        lambda y, alpha, beta: _logistic(log(y), log(alpha), 1 / beta) - log(y),
        lambda alpha, beta: ("fisk", beta, 0, alpha),
    ),
    "pareto": Family(
        {"y_min": POSITIVE, "alpha": POSITIVE},
        POSITIVE,
        lambda rng, size, least, alpha: least * (1 + rng.pareto(alpha, size)),
        lambda y, least, alpha: np.where(y >= least, log(alpha / y) + alpha * log(least / y), -np.inf),
        lambda least, alpha: ("pareto", alpha, 0, least),
    ),
    "pareto_type_2": Family(
        {"mu": REAL, "lambda": POSITIVE, "alpha": POSITIVE},
        REAL,
        lambda rng, size, mu, scale, alpha: mu + scale * rng.pareto(alpha, size),
        lambda y, mu, scale, alpha: np.where(
            y >= mu, log(alpha / scale) - (alpha + 1) * log1p((y - mu) / scale), -np.inf
        ),
        lambda mu, scale, alpha: ("lomax", alpha, mu, scale),
    ),
    "beta": Family(
        {"alpha": POSITIVE, "beta": POSITIVE},
        PROBABILITY,
        lambda rng, size, a, b: rng.beta(a, b, size),
        _beta,
        lambda a, b: ("beta", a, b),
    ),
    "beta_proportion": Family(
        {"mu": INSIDE_UNIT, "kappa": POSITIVE},
        PROBABILITY,
        lambda rng, size, mu, kappa: rng.beta(mu * kappa, (1 - mu) * kappa, size),
        lambda y, mu, kappa: _beta(y, mu * kappa, (1 - mu) * kappa),
        lambda mu, kappa: ("beta", mu * kappa, (1 - mu) * kappa),
    ),
    "von_mises": Family(
        {"mu": REAL, "kappa": NON_NEGATIVE},
        REAL,
        # NumPy wraps its draws around 0, and Stan around the mean, which it first takes modulo 2 pi.
        lambda rng, size, mu, kappa: np.mod(mu, 2 * np.pi) + rng.vonmises(0, kappa, size),
        lambda y, mu, kappa: kappa * (np.cos(y - mu) - 1) - log(2 * np.pi * i0e(kappa)),
    ),
    "uniform": Family(
        {"alpha": REAL, "beta": REAL},
        REAL,
        lambda rng, size, low, high: rng.uniform(low, high, size),
        lambda y, low, high: np.where((y >= low) & (y <= high), -log(high - low), -np.inf),
        lambda low, high: ("uniform", low, high - low),
        condition=Domain("the lower end must be below the upper", lambda ends: ends[0] < ends[1]),
    ),
}
