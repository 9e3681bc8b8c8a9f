"""Values in the form in which Stan reads them."""

from collections.abc import Mapping

import numpy as np
from pydantic_core import to_json
from stanio.json import process_dictionary

from sbccli.stan.declarations import Declared
from sbccli.stan.rounding import without_rounding
from sbccli.stan.syntax.tree import PARAMETERS
from sbccli.values import Value, Values, as_value


def as_json(values: Mapping[str, Value], *, is_strict: bool = False) -> bytes:
    """Strict JSON has `"Infinity"` and `"NaN"` in quotes."""
    return to_json(process_dictionary(values), inf_nan_mode="strings" if is_strict else "constants")


def as_declared(values: Mapping[str, Value], declarations: Mapping[str, Declared]) -> Values:
    """The declared values, with integers as integers: Stan refuses `3.0` for an `int`."""
    return {name: _as_declared(values[name], declared) for name, declared in declarations.items() if name in values}


def _as_declared(value: Value, declared: Declared) -> Value:
    if isinstance(value, tuple):
        return (
            tuple(map(_as_declared, value, declared.parts, strict=True)) if len(declared.parts) == len(value) else value
        )
    value = np.asarray(value)
    if value.dtype == object:
        return as_value([_as_declared(item, declared) for item in value])
    is_integer = declared.type == "int" and value.dtype.kind == "f"
    if is_integer and ((value == np.round(value)) & (np.abs(value) < 2**62)).all():
        return value.astype(np.int64)
    return without_rounding(value, declared.type) if declared.block == PARAMETERS else value
