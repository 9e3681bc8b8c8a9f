"""A checked expression, and its evaluation."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from sbccli.errors import Location, SimulationError, suggest
from sbccli.expressions import arrays
from sbccli.expressions.ambiguity import refuse_if_ambiguous
from sbccli.expressions.batch import single_integer
from sbccli.expressions.functions import FUNCTIONS, OPERATORS, takes
from sbccli.expressions.laws import FAMILIES, DomainError
from sbccli.expressions.syntax import Call, ExpressionError, Index, Name, Node, Number, Slice, names_in, parse, walk
from sbccli.values import Array, Value, is_plain

Scope = Mapping[str, Value]
_CALLABLE = FUNCTIONS | OPERATORS


def batch_of_one(values: Mapping[str, Value]) -> dict[str, Value]:
    return {name: value[None] if is_plain(value) else value for name, value in values.items()}


@contextmanager
def blamed_on(where: Location) -> Iterator[None]:
    """Report faults with the place of the expression. Overflow and NaN are judged by the caller, from the result."""
    try:
        with np.errstate(all="ignore"):
            yield
    except DomainError as error:
        raise SimulationError(f"{where}: {error.problem}") from None
    except ExpressionError as error:
        raise where.error(error.problem, error.fix) from None


class Expression:
    """A deterministic expression."""

    def __init__(self, text: str, where: Location) -> None:
        self.text, self.where = text, where
        with blamed_on(where):
            self.tree = parse(text)
            check_deterministic(self.tree)
        self.names = names_in(self.tree)

    def evaluate(self, scope: Scope) -> Array:
        with blamed_on(self.where):
            return evaluate(self.tree, scope)


def check_deterministic(tree: Node) -> None:
    for node, _ in walk(tree):
        if not isinstance(node, Call):
            continue
        name = node.function
        if name in FAMILIES or name == "mixture":
            raise ExpressionError(
                f"the distribution `{name}` cannot be part of an expression",
                f"draw it in a simulator entry of its own (`name: {name}(...)`) and use that name here",
            )
        if name not in _CALLABLE:
            fix = suggest(name.removesuffix("_rng"), [*FUNCTIONS, *FAMILIES], "see docs/expressions.md for the list")
            raise ExpressionError(f"there is no function or distribution `{name}`", fix)
        if node.keywords:
            raise ExpressionError(f"`{name}` takes no `{node.keywords[0][0]}=`", "give arguments in Stan's order")
        if name in FUNCTIONS and not takes(name, len(node.arguments)):
            counts = " or ".join(str(count) for count in range(5) if takes(name, count))
            raise ExpressionError(f"`{name}` takes {counts} argument(s), not {len(node.arguments)}")


def evaluate(node: Node, scope: Scope) -> Array:
    match node:
        case Number():
            return np.array([node.value])
        case Name():
            if not is_plain(scope[node.name]):
                raise ExpressionError(f"`{node.name}` is a tuple, which expressions cannot read")
            return scope[node.name]
        case Index():
            target = evaluate(node.target, scope)
            indices = [_indices(part, target, axis, scope) for axis, part in enumerate(node.indices, 1)]
            return arrays.index(
                target, indices, f"`{node.target.name}`" if isinstance(node.target, Name) else "the array"
            )
    assert isinstance(node, Call)
    arguments = [evaluate(argument, scope) for argument in node.arguments]
    refuse_if_ambiguous(node, arguments, lambda part: evaluate(part, scope))
    try:
        result = _CALLABLE[node.function](*arguments)
    except np.linalg.LinAlgError as error:
        raise DomainError(f"`{node.function}`: {error}") from None
    except (ValueError, TypeError, ZeroDivisionError) as error:
        raise ExpressionError(f"`{node.function}` cannot take these arguments: {error}") from None
    # As in Stan, a condition is the integer 0 or 1.
    return result.astype(np.int64) if result.dtype == bool else result


def _indices(node: Node, target: Array, axis: int, scope: Scope) -> Array:
    if not isinstance(node, Slice):
        return evaluate(node, scope)
    first, last = (
        default if end is None else single_integer(evaluate(end, scope), "the end of a slice")
        for end, default in ((node.first, 1), (node.last, target.shape[min(axis, target.ndim - 1)]))
    )
    return arrays.span(first, last)
