"""Where each variable of a model may lie, as far as one number at each end can say it."""

import math
from collections.abc import Collection

import numpy as np

from sbccli.errors import InputError
from sbccli.expressions.expression import Expression, batch_of_one
from sbccli.stan.declarations import Declared
from sbccli.stan.program import Program
from sbccli.stan.syntax.printing import show
from sbccli.stan.syntax.tree import Expr
from sbccli.values import Values

_FREE_TYPES = ("real", "vector", "row_vector", "matrix")


def supports(program: Program, fixed: Values, names: Collection[str]) -> dict[str, list[float] | str]:
    """Each name's lower and upper bound, or why its elements cannot be moved one by one."""
    declared = {name: found for name, found in program.declarations.items() if name in program.interface.outputs}
    ends = ((name, end) for name, found in declared.items() for end in (found.lower, found.upper) if end)
    bounding = {read: name for name, end in ends for read in end.names}
    result: dict[str, list[float] | str] = {}
    for name in sorted(set(names) & program.interface.outputs.keys()):
        found = declared.get(name)
        if found is None or found.type not in _FREE_TYPES:
            result[name] = f"it is declared as `{found.type}`" if found else "its declaration was not understood"
        elif name in bounding:
            result[name] = f"it bounds `{bounding[name]}`"
        else:
            bounds = declared_bounds(found, program, fixed)
            result[name] = "its bounds are not fixed numbers" if np.isnan(bounds).any() else bounds
    return result


def declared_bounds(found: Declared, program: Program, fixed: Values) -> list[float]:
    return [_bound(found.lower, -math.inf, program, fixed), _bound(found.upper, math.inf, program, fixed)]


def _bound(bound: Expr | None, otherwise: float, program: Program, fixed: Values) -> float:
    """NaN if it is not one number for all elements and datasets."""
    if bound is None:
        return otherwise
    try:
        expression = Expression(show(bound), program.source.where)
        if not set(expression.names) <= fixed.keys():
            return math.nan
        scope = batch_of_one({name: fixed[name] for name in expression.names})
        values = np.unique(expression.evaluate(scope))
    except InputError:
        return math.nan
    # Stan may have divided whole numbers as such.
    divides = any(node.kind == "product" and "/" in node.text for node in bound.walk())
    has_real = any(node.text == "pi" or (node.kind == "literal" and "." in node.text) for node in bound.walk())
    is_ambiguous = divides and not has_real
    return float(values[0]) if len(values) == 1 and not is_ambiguous else math.nan
