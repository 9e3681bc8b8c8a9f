"""Holding values to their declared shapes. stanli counts only the elements, and would read a transposed matrix."""

import itertools
import math
from collections.abc import Callable, Mapping

import numpy as np

from sbccli.stan.declarations import Declared
from sbccli.stan.draws import variables_in
from sbccli.stan.failures import StanError
from sbccli.stan.inputs import as_declared
from sbccli.values import Array, Value, Values, is_plain

DATA, PARAMETER = "data", "parameter"


def require_shape(stage: str, name: str, value: Value | None, declared: tuple[int, ...]) -> None:
    """The messages are CmdStan's. As there, what has no elements may be missing or have any shape."""
    about = f"processing stage={stage} initialization; variable name={name}"
    if value is not None and (not is_plain(value) or value.dtype.kind == "c"):
        raise StanError(f"variable is not made of real numbers; {about}", in_data=stage == DATA)
    if not math.prod(declared) and (value is None or not value.size):
        return
    if value is None:
        raise StanError(f"variable does not exist; {about}", in_data=stage == DATA)
    if value.shape != declared:
        ours, theirs = (",".join(map(str, shape)) for shape in (declared, value.shape))
        raise StanError(
            f"mismatch in dimension declared and found in context; {about}; dims declared=({ours}); "
            f"dims found=({theirs})",
            in_data=stage == DATA,
        )


def checked_data(
    inputs: Mapping[str, Declared], values: Mapping[str, Value], declared_sizes: Callable[[Values], list[int]]
) -> Values:
    """`declared_sizes` evaluates the sizes of all the inputs, one after the other."""
    given = as_declared(values, inputs)
    for name, declared in inputs.items():
        if not declared.shape:
            require_shape(DATA, name, given.get(name), ())
    data = {name: given[name] if np.size(given.get(name, ())) else np.empty(0, int) for name in inputs}
    if any(declared.shape for declared in inputs.values()):
        sizes = iter(declared_sizes(data))
        for name, declared in inputs.items():
            require_shape(DATA, name, given.get(name), tuple(itertools.islice(sizes, declared.dimensions)))
    return data


def as_row(header: str, parameters: Mapping[str, Value]) -> Array:
    """In the order of Stan's output."""
    row = [np.empty(0)]
    for name, variable in variables_in(header).items():
        require_shape(PARAMETER, name, parameters.get(name), variable.dimensions)
        row.append(parameters[name].ravel(order="F"))
    return np.concatenate(row)
