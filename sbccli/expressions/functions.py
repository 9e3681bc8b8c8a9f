"""The table of functions and operators, under Stan's names."""

import inspect
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from sbccli.expressions import arrays
from sbccli.expressions.batch import aligned, require_axes, single_integer, sizes
from sbccli.expressions.syntax import ExpressionError
from sbccli.values import Array

Function = Callable[..., Array]


def _unary(function: Callable[[Array], Any]) -> Function:
    return lambda x: function(x)


def _binary(function: Callable[[Array, Array], Any]) -> Function:
    return lambda x, y: function(*aligned(x, y))


def _ternary(function: Callable[[Array, Array, Array], Any]) -> Function:
    return lambda x, y, z: function(*aligned(x, y, z))


def _constant(value: float) -> Function:
    return lambda: np.array([value])


def _reduction(function: Callable[..., Any], **options: Any) -> Function:
    return lambda x: function(arrays.flatten(x, "row"), axis=1, **options)


def _reduction_or_pair(reduce: Callable[..., Any], pair: Callable[[Array, Array], Any]) -> Function:
    return lambda x, y=None: _reduction(reduce)(x) if y is None else pair(*aligned(x, y))


def _along_vectors(function: Callable[[Array], Any]) -> Function:
    return lambda x: function(require_axes(x, 1, 2))


def _on_matrix(function: Callable[[Array], Any]) -> Function:
    return lambda x: function(require_axes(x, 2))


def _kernel(correlation: Callable[[Array], Array]) -> Function:
    """A covariance function of (x, sd, length scale) or (x1, x2, sd, length scale)."""

    def covariance(points: Array, second: Array, third: Array, fourth: Array | None = None) -> Array:
        others, sd, length = (points, second, third) if fourth is None else (second, third, fourth)
        scale = require_axes(length, 0, 1).reshape(len(length), 1, -1)
        distance = arrays.distances(arrays.to_matrix(points) / scale, arrays.to_matrix(others) / scale)
        return require_axes(sd, 0)[:, None, None] ** 2 * correlation(distance)

    return covariance


def _periodic_kernel(points: Array, sd: Array, length: Array, period: Array) -> Array:
    distance, sd, length, period = aligned(arrays.distances(points, points), sd, length, period)
    return sd**2 * np.exp(-2 * (np.sin(np.pi * distance / period) / length) ** 2)


def _variance(values: Array) -> Array:
    # Stan gives 0 for a single number.
    return arrays.flatten(values, "row").var(axis=1, ddof=1 if values[0].size > 1 else 0)


def _quantile(values: Array, shares: Array) -> Array:
    if len(shares) > 1:
        raise ExpressionError("the probability of a quantile must not depend on a parameter")
    return np.moveaxis(np.quantile(arrays.flatten(values), shares[0], axis=1), -1, 0)


def _power(base: Array, exponent: Array) -> Array:
    return np.power(base * 1.0, exponent)


def _truncated_division(top: Array, bottom: Array) -> Array:
    if not bottom.all():
        raise ExpressionError("integer division by zero")
    return (top - np.fmod(top, bottom)) // bottom


def log_choose(n: Array, k: Array) -> Array:
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)


def log1p_exp(x: Array) -> Array:
    # Several times faster than np.logaddexp, and likelihoods spend most of their time here.
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _length(value: Array, axis: int) -> Array:
    return np.array([value.shape[axis] if value.ndim > axis else 1])


OPERATORS: dict[str, Function] = {
    "+": _binary(np.add),
    "-": _binary(np.subtract),
    "*": _binary(np.multiply),
    ".*": _binary(np.multiply),
    "/": _binary(np.divide),
    "./": _binary(np.divide),
    "%": _binary(lambda x, y: x - y * _truncated_division(x, y)),
    "%/%": _binary(_truncated_division),
    "^": _binary(_power),
    "@": arrays.matrix_product,
    "<": _binary(np.less),
    "<=": _binary(np.less_equal),
    ">": _binary(np.greater),
    ">=": _binary(np.greater_equal),
    "==": _binary(np.equal),
    "!=": _binary(np.not_equal),
    "and": _binary(np.logical_and),
    "or": _binary(np.logical_or),
    "not": _unary(np.logical_not),
    "negate": _unary(np.negative),
    "identity": _unary(np.positive),
    "[]": arrays.make_list,
}

_NUMPY_NAMESAKES = (
    "abs sqrt cbrt square exp exp2 expm1 log log2 log10 log1p floor ceil trunc sin cos tan asin acos atan \
sinh cosh tanh asinh acosh atanh"
)

_ELEMENTWISE: dict[str, Callable[[Array], Any]] = {
    **{name: getattr(np, name) for name in _NUMPY_NAMESAKES.split()},
    "round": lambda x: np.trunc(x) + np.copysign(np.abs(np.modf(x)[0]) >= 0.5, x),
    "to_int": lambda x: np.trunc(x).astype(np.int64),
    "step": lambda x: (x >= 0) * 1.0,
    "int_step": lambda x: x > 0,
    "is_inf": np.isinf,
    "is_nan": np.isnan,
    "inv": lambda x: 1 / x,
    "inv_sqrt": lambda x: 1 / np.sqrt(x),
    "inv_square": lambda x: 1 / np.square(x),
    "logit": special.logit,
    "inv_logit": special.expit,
    "log_inv_logit": lambda x: -log1p_exp(-x),
    "log1m_inv_logit": lambda x: -log1p_exp(x),
    "inv_cloglog": lambda x: -np.expm1(-np.exp(x)),
    "Phi": special.ndtr,
    "Phi_approx": lambda x: special.expit(0.07056 * x**3 + 1.5976 * x),
    "inv_Phi": special.ndtri,
    "erf": special.erf,
    "erfc": special.erfc,
    "log1m": lambda x: np.log1p(-x),
    "log1p_exp": log1p_exp,
    "log1m_exp": lambda x: np.log(-np.expm1(x)),
    "lgamma": special.gammaln,
    "tgamma": special.gamma,
    "digamma": special.digamma,
    "get_real": np.real,
    "get_imag": np.imag,
}

FUNCTIONS: dict[str, Function] = {
    **{name: _unary(function) for name, function in _ELEMENTWISE.items()},
    "pi": _constant(math.pi),
    "e": _constant(math.e),
    "positive_infinity": _constant(math.inf),
    "negative_infinity": _constant(-math.inf),
    "pow": _binary(_power),
    "fmin": _binary(np.fmin),
    "fmax": _binary(np.fmax),
    "fmod": _binary(np.fmod),
    "hypot": _binary(np.hypot),
    "atan2": _binary(np.arctan2),
    "lbeta": _binary(special.betaln),
    "lchoose": _binary(log_choose),
    "log_diff_exp": _binary(lambda x, y: x + np.log(-np.expm1(y - x))),
    "to_complex": _binary(lambda real, imaginary: real + 1j * imaginary),
    "if_else": _ternary(np.where),
    "log_mix": _ternary(lambda share, x, y: np.logaddexp(np.log(share) + x, np.log1p(-share) + y)),
    # Reductions, over all the cells of their argument.
    "sum": _reduction(np.sum),
    "prod": _reduction(np.prod),
    "mean": _reduction(np.mean),
    "median": _reduction(np.median),
    "variance": _variance,
    "sd": lambda x: np.sqrt(_variance(x)),
    "any": _reduction(np.any),
    "all": _reduction(np.all),
    "norm1": _reduction(np.linalg.norm, ord=1),
    "norm2": _reduction(np.linalg.norm),
    "min": _reduction_or_pair(np.min, np.minimum),
    "max": _reduction_or_pair(np.max, np.maximum),
    "log_sum_exp": _reduction_or_pair(special.logsumexp, np.logaddexp),
    "quantile": _quantile,
    "dot_product": lambda x, y: arrays.matrix_product(require_axes(x, 1), require_axes(y, 1)),
    "dot_self": lambda x: np.square(require_axes(x, 1)).sum(axis=1),
    "rows_dot_product": lambda x, y: np.multiply(*aligned(require_axes(x, 2), y)).sum(axis=2),
    "columns_dot_product": lambda x, y: np.multiply(*aligned(require_axes(x, 2), y)).sum(axis=1),
    # Sizes.
    "size": lambda x: _length(x, 1),
    "rows": lambda x: _length(x, 1),
    "cols": lambda x: _length(x, 2),
    "num_elements": lambda x: np.array([x[0].size]),
    # Along a vector, or along each row of a matrix.
    "softmax": _along_vectors(lambda x: special.softmax(x, axis=-1)),
    "log_softmax": _along_vectors(lambda x: special.log_softmax(x, axis=-1)),
    "cumulative_sum": _along_vectors(lambda x: x.cumsum(axis=-1)),
    "sort_asc": _along_vectors(np.sort),
    "sort_desc": _along_vectors(lambda x: np.sort(x)[..., ::-1]),
    "sort_indices_asc": _along_vectors(lambda x: np.argsort(x, kind="stable") + 1),
    "sort_indices_desc": _along_vectors(lambda x: np.argsort(-x, kind="stable") + 1),
    # Building and cutting.
    "reverse": _along_vectors(lambda x: x[:, ::-1]),
    "head": lambda x, n: arrays.segment(x, np.array([1]), n),
    "tail": lambda x, n: arrays.segment(x, _length(x, 1) - n + 1, n),
    "segment": arrays.segment,
    "row": lambda x, i: arrays.index(require_axes(x, 2), [i]),
    "col": lambda x, j: arrays.index(arrays.transpose(require_axes(x, 2)), [j]),
    "append_row": arrays.append_row,
    "append_array": arrays.append_row,
    "append_col": arrays.append_col,
    "rep_array": lambda x, n, *more: arrays.repeat(x, n, *more),
    "rep_matrix": arrays.rep_matrix,
    **dict.fromkeys(("rep_vector", "rep_row_vector"), lambda x, n: arrays.repeat(require_axes(x, 0) * 1.0, n)),
    **dict.fromkeys(("linspaced_vector", "linspaced_row_vector", "linspaced_array"), arrays.linspaced),
    "linspaced_int_array": arrays.linspaced_integers,
    **dict.fromkeys(("zeros_vector", "zeros_row_vector", "zeros_array"), lambda n: np.zeros((1, *sizes(n)))),
    **dict.fromkeys(("ones_vector", "ones_row_vector", "ones_array"), lambda n: np.ones((1, *sizes(n)))),
    "one_hot_vector": lambda n, k: (arrays.span(1, *sizes(n)) == single_integer(k, "the position")) * 1.0,
    "uniform_simplex": lambda n: np.ones((1, *sizes(n))) / n[0],
    **dict.fromkeys(("to_vector", "to_row_vector"), lambda x: arrays.flatten(x)),
    "to_array_1d": lambda x: arrays.flatten(x, "row"),
    "to_matrix": arrays.to_matrix,
    # Matrices.
    "transpose": arrays.transpose,
    "identity_matrix": lambda n: np.eye(sizes(n, n)[0])[None],
    "diag_matrix": arrays.diag_matrix,
    "diagonal": _on_matrix(lambda x: np.diagonal(x, axis1=1, axis2=2)),
    "add_diag": arrays.add_diag,
    "diag_pre_multiply": lambda v, x: require_axes(v, 1)[:, :, None] * require_axes(x, 2),
    "diag_post_multiply": lambda x, v: require_axes(x, 2) * require_axes(v, 1)[:, None],
    "quad_form_diag": lambda x, v: require_axes(x, 2) * require_axes(v, 1)[:, None] * v[:, :, None],
    "quad_form": lambda x, y: arrays.matrix_product(arrays.transpose(y), arrays.matrix_product(x, y)),
    "crossprod": _on_matrix(lambda x: arrays.matrix_product(arrays.transpose(x), x)),
    "tcrossprod": _on_matrix(lambda x: arrays.matrix_product(x, arrays.transpose(x))),
    "multiply_lower_tri_self_transpose": _on_matrix(lambda x: np.tril(x) @ arrays.transpose(np.tril(x))),
    "cholesky_decompose": _on_matrix(np.linalg.cholesky),
    **dict.fromkeys(("inverse", "inverse_spd"), _on_matrix(np.linalg.inv)),
    "trace": _on_matrix(lambda x: np.trace(x, axis1=1, axis2=2)),
    "determinant": _on_matrix(np.linalg.det),
    "log_determinant": _on_matrix(lambda x: np.linalg.slogdet(x)[1]),
    # Gaussian processes.
    "gp_exp_quad_cov": _kernel(lambda d: np.exp(-0.5 * d**2)),
    "gp_exponential_cov": _kernel(lambda d: np.exp(-d)),
    "gp_matern32_cov": _kernel(lambda d: (1 + 3**0.5 * d) * np.exp(-(3**0.5) * d)),
    "gp_matern52_cov": _kernel(lambda d: (1 + 5**0.5 * d + 5 / 3 * d**2) * np.exp(-(5**0.5) * d)),
    "gp_periodic_cov": _periodic_kernel,
}


@cache
def takes(function: str, count: int) -> bool:
    """Whether a function accepts this many arguments."""
    try:
        inspect.signature(FUNCTIONS[function]).bind(*range(count))
    except TypeError:
        return False
    return True
