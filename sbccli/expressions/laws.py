"""A distribution with its arguments filled in: plain, truncated or mixed.

The *layout* of a value is its shape without the batch axis and without the axes of one outcome.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator

from sbccli.expressions.batch import common_shape, describe, with_axes
from sbccli.expressions.continuous import CONTINUOUS
from sbccli.expressions.discrete import DISCRETE, draw_category
from sbccli.expressions.family import SIMPLEX, Domain
from sbccli.expressions.multivariate import MULTIVARIATE
from sbccli.expressions.syntax import ExpressionError
from sbccli.values import Array

FAMILIES = CONTINUOUS | DISCRETE | MULTIVARIATE
Shape = tuple[int, ...]


class DomainError(ExpressionError):
    """The expression is sound, but these values are not."""


class Law(Protocol):
    layout: Shape
    outcome_shape: Shape
    is_discrete: bool

    def draw(self, rng: Generator, layout: Shape) -> Array:
        """A batch of one."""

    def log_density(self, value: Array) -> Array:
        """One term for each outcome; minus infinity where an argument or the outcome is impossible."""


def _layout(value: Array, domain: Domain, what: str) -> Shape:
    if value.ndim - 1 < domain.axes:
        raise ExpressionError(f"{what} must be {domain.description}, not {describe(value)}")
    return value.shape[1 : value.ndim - domain.axes]


def _require(value: Array, domain: Domain, what: str) -> None:
    valid = domain.contains(value)
    if not valid.all():
        found = np.array2string(value[~valid][0], precision=4, threshold=9)
        raise DomainError(f"{what} must be {domain.description}, but is {' '.join(found.split())}")


class Plain:
    def __init__(self, name: str, arguments: Sequence[Array]) -> None:
        self.name, self.family = name, FAMILIES[name]
        self.is_discrete = self.family.is_discrete
        self.described = [
            (argument, domain, f"`{parameter}` of {name}")
            for argument, (parameter, domain) in zip(arguments, self.family.parameters.items(), strict=True)
        ]
        self.layout = common_shape([_layout(*argument) for argument in self.described])
        self.outcome_shape = self.family.outcome_shape(*arguments)

    def arguments(self, layout_axes: int) -> list[Array]:
        return [with_axes(argument, layout_axes + domain.axes) for argument, domain, _ in self.described]

    def check(self) -> None:
        for argument in self.described:
            _require(*argument)
        condition = self.family.condition
        if condition and not condition.contains(np.stack(np.broadcast_arrays(*self.arguments(len(self.layout))))).all():
            raise DomainError(f"{self.name}: {condition.description}")

    def draw(self, rng: Generator, layout: Shape) -> Array:
        self.check()
        try:
            return self.family.draw(rng, (1, *layout), *self.arguments(len(layout)))
        except (ValueError, OverflowError) as error:
            raise DomainError(f"{self.name}: {error}") from None

    def log_density(self, value: Array) -> Array:
        arguments = self.arguments(value.ndim - 1 - len(self.outcome_shape))
        valid = self.family.support.contains(value)
        for argument, domain in zip(arguments, self.family.parameters.values(), strict=True):
            valid = valid & domain.contains(argument)
        density = self.family.log_density(value, *arguments)
        return np.where(valid & ~np.isnan(density), density, -np.inf)


class Truncated:
    """Both bounds are inclusive, as in Stan's `T[lower, upper]`."""

    def __init__(self, base: Plain, lower: Array, upper: Array) -> None:
        self.base, self.lower, self.upper = base, lower, upper
        self.layout = common_shape([base.layout, lower.shape[1:], upper.shape[1:]])
        self.outcome_shape, self.is_discrete = base.outcome_shape, base.is_discrete

    def _tails(self, axes: int) -> tuple[Any, list[Any], Array, Array, Array]:
        """The probabilities at the bounds, counted from whichever end keeps their digits."""
        from scipy import stats

        assert self.base.family.scipy
        name, *arguments = self.base.family.scipy(*self.base.arguments(axes))
        family, lower, upper = getattr(stats, name), with_axes(self.lower, axes), with_axes(self.upper, axes)
        if self.is_discrete:
            lower = np.ceil(lower) - 1
        below = family.cdf(lower, *arguments)
        from_top = below > 0.5
        start = np.where(from_top, family.sf(upper, *arguments), below)
        end = np.where(from_top, family.sf(lower, *arguments), family.cdf(upper, *arguments))
        return family, arguments, from_top, start, end

    def draw(self, rng: Generator, layout: Shape) -> Array:
        self.base.check()
        family, arguments, from_top, start, end = self._tails(len(layout))
        if not (end > start).all():
            raise DomainError(f"{self.base.name} has no probability between `lower` and `upper`")
        share = start + (end - start) * rng.random((1, *layout))
        value = np.where(from_top, family.isf(share, *arguments), family.ppf(share, *arguments))
        value = np.clip(value, with_axes(self.lower, len(layout)), with_axes(self.upper, len(layout)))
        return value.astype(np.int64) if self.is_discrete and np.isfinite(value).all() else value

    def log_density(self, value: Array) -> Array:
        axes = value.ndim - 1
        *_, start, end = self._tails(axes)
        inside = (value >= with_axes(self.lower, axes)) & (value <= with_axes(self.upper, axes)) & (end > start)
        return np.where(inside, self.base.log_density(value) - np.log(end - start), -np.inf)


class PointMass:
    """A component of a mixture that is a plain value, such as the zero of a zero-inflated count."""

    outcome_shape: Shape = ()
    is_discrete = True

    def __init__(self, value: Array) -> None:
        self.value, self.layout = value, value.shape[1:]

    def draw(self, rng: Generator, layout: Shape) -> Array:
        return np.broadcast_to(with_axes(self.value, len(layout)), (1, *layout))

    def log_density(self, value: Array) -> Array:
        return np.where(value == with_axes(self.value, value.ndim - 1), 0.0, -np.inf)


class Mixture:
    """Each outcome picks its own component."""

    def __init__(self, weights: Array, components: Sequence[Law]) -> None:
        if weights.ndim == 1 and len(components) == 2:
            # As in Stan's `log_mix`, one number is the weight of the first component.
            weights = np.stack([weights, 1 - weights], axis=-1)
        self.weights, self.components = weights, components
        layouts = [_layout(weights, SIMPLEX, "the weights of a mixture"), *(part.layout for part in components)]
        if weights.shape[-1] != len(components):
            raise ExpressionError(
                f"the mixture has {weights.shape[-1]} weights for {len(components)} components",
                "for a weight `w` for each cell, write `append_col(w, 1 - w)`" if len(components) == 2 else "",
            )
        if len({part.outcome_shape for part in components}) > 1:
            raise ExpressionError("the components of a mixture must have outcomes of one shape")
        self.layout, self.outcome_shape = common_shape(layouts), components[0].outcome_shape
        self.is_discrete = all(part.is_discrete for part in components)

    def draw(self, rng: Generator, layout: Shape) -> Array:
        _require(self.weights, SIMPLEX, "the weights of a mixture")
        chosen = draw_category(rng, (1, *layout), with_axes(self.weights, len(layout) + 1))
        chosen = chosen.reshape(chosen.shape + (1,) * len(self.outcome_shape))
        options = [part.draw(rng, layout) for part in self.components]
        return np.select([chosen == number for number in range(1, len(options) + 1)], options)

    def log_density(self, value: Array) -> Array:
        log_weights = np.log(with_axes(self.weights, value.ndim - len(self.outcome_shape)))
        totals = {True: np.array(-np.inf), False: np.array(-np.inf)}
        for number, part in enumerate(self.components):
            term = log_weights[..., number] + part.log_density(value)
            totals[part.is_discrete] = np.logaddexp(totals[part.is_discrete], term)
        # Where there is a point mass, a density beside it counts for nothing.
        density = np.where(totals[True] > -np.inf, totals[True], totals[False])
        return np.where(np.isnan(density), -np.inf, density)


def log_density_without(law: Law, value: Array, left_out: Array) -> Array:
    """One term for each outcome, with the cells that are `left_out` integrated out; NaN where that has no formula."""
    outcome_axes = tuple(range(-len(law.outcome_shape), 0))
    terms = np.where(left_out.any(axis=outcome_axes), np.nan, law.log_density(value))
    if isinstance(law, Plain) and law.family.marginal:
        arguments = law.arguments(value.ndim - 2)
        for pattern in np.unique(left_out.reshape(-1, left_out.shape[-1]), axis=0):
            if pattern.any() and not pattern.all():
                marginal = law.family.marginal(~pattern, value, *arguments)
                terms = np.where((left_out == pattern).all(axis=-1), marginal, terms)
    return np.where(left_out.all(axis=outcome_axes), 0.0, terms)
