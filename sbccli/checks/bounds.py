"""Where each variable of a model may lie, as far as one number at each end can say it."""

import math
import re
from collections.abc import Collection

import numpy as np

from sbccli.errors import InputError
from sbccli.expressions.expression import Expression, batch_of_one
from sbccli.stan.declarations import Declared
from sbccli.stan.program import Program
from sbccli.values import Values

_FREE_TYPES = ("real", "vector", "row_vector", "matrix")


def supports(program: Program, fixed: Values, names: Collection[str]) -> dict[str, list[float] | str]:
    """Each name's lower and upper bound, or why its elements cannot be moved one by one."""
    declared = {name: found for name, found in program.declarations.items() if name in program.interface.outputs}
    bounding = {
        read: name for name, found in declared.items() for read in re.findall(r"\w+", f"{found.lower} {found.upper}")
    }
    result: dict[str, list[float] | str] = {}
    for name in sorted(set(names) & program.interface.outputs.keys()):
        found = declared.get(name)
        if found is None or found.type not in _FREE_TYPES:
            result[name] = f"it is declared as `{found.type}`" if found else "its declaration was not understood"
        elif name in bounding:
            result[name] = f"it bounds `{bounding[name]}`"
        else:
            ends = declared_bounds(found, program, fixed)
            result[name] = "its bounds are not fixed numbers" if np.isnan(ends).any() else ends
    return result


def declared_bounds(found: Declared, program: Program, fixed: Values) -> list[float]:
    return [_bound(found.lower, -math.inf, program, fixed), _bound(found.upper, math.inf, program, fixed)]


def _bound(text: str | None, otherwise: float, program: Program, fixed: Values) -> float:
    """NaN if it is not one number for all elements and datasets."""
    if text is None:
        return otherwise
    try:
        expression = Expression(text, program.source.where)
        if not set(expression.names) <= fixed.keys():
            return math.nan
        scope = batch_of_one({name: fixed[name] for name in expression.names})
        values = np.unique(expression.evaluate(scope))
    except InputError:
        return math.nan
    # Stan may have divided whole numbers as such.
    is_ambiguous = "/" in text and not re.search(r"[0-9]\.|pi\(", text)
    return float(values[0]) if len(values) == 1 and not is_ambiguous else math.nan
