"""Refusing what Stan could read in another way.

Stan tells a matrix from an array, and a row vector from a vector. Here both are only shapes, so where that decides the
result, the expression must be written in a form that means one thing.
"""

from collections.abc import Callable, Sequence

from sbccli.expressions.batch import describe
from sbccli.expressions.syntax import Call, ExpressionError, Index, Node, Slice
from sbccli.values import Array

_GIVE_ROWS = ("[]", "row", "columns_dot_product")
_GIVE_COLUMNS = ("to_vector", "to_array_1d", "col", "diagonal", "rows_dot_product", "append_row", "rep_vector", "@")
# What Stan makes of a row vector, and how to write either meaning.
_OF_ROW_VECTORS = {
    "rep_matrix": ("as the rows", "`rep_matrix(to_vector(x), n)` for columns, and transpose that for rows"),
    "to_matrix": ("as one row", "`to_matrix(to_vector(x))` for a column, and transpose that for a row"),
    "rows": ("as one row", "`num_elements(x)`"),
    "cols": ("as one row", "`num_elements(x)`"),
}

Evaluate = Callable[[Node], Array]


def refuse_if_ambiguous(call: Call, arguments: Sequence[Array], evaluate: Evaluate) -> None:
    name, axes = call.function, tuple(argument.ndim - 1 for argument in arguments)

    def is_row(position: int) -> bool:
        return axes[position] == 1 and _is_row_vector(call.arguments[position], evaluate)

    if name == "*" and min(axes) > 0 and max(axes) > 1:
        raise ExpressionError(
            f"`*` between {describe(arguments[0])} and {describe(arguments[1])} is ambiguous, since Stan reads it as a "
            "matrix product",
            "write `@` for the matrix product or `.*` for the elementwise one",
        )
    if name == "*" and axes == (1, 1) and (is_row(0) or is_row(1)):
        raise ExpressionError(
            "`*` between a row vector and a vector is ambiguous, since Stan reads it as a dot or outer product",
            "write `@` for the dot product, `.*` for the elementwise one, or `to_matrix(a) @ to_matrix(b)'` for the "
            "outer one",
        )
    if name == "/" and axes[1] == 2 and axes[0] > 0:
        raise ExpressionError(
            "`/` by a matrix is ambiguous, since Stan multiplies by its inverse",
            "write `./` for the elementwise quotient, or `a @ inverse(b)`",
        )
    if name == "size" and axes == (2,):
        raise ExpressionError(
            "`size` is ambiguous here: Stan counts the rows of an array, but the cells of a matrix",
            "write `rows(x)` or `num_elements(x)`",
        )
    if name == "to_array_1d" and axes == (2,):
        raise ExpressionError(
            "`to_array_1d` is ambiguous here: Stan reads an array by rows, but a matrix by columns",
            "write `to_vector(x)` for columns, or `to_vector(x')` for rows",
        )
    if name in _OF_ROW_VECTORS and len(axes) < 3 and is_row(0):
        meaning, form = _OF_ROW_VECTORS[name]
        raise ExpressionError(f"`{name}` of a row vector is ambiguous, since Stan takes it {meaning}", f"write {form}")
    if name in ("append_row", "append_col") and axes == (1, 1) and is_row(0) and is_row(1):
        raise ExpressionError(
            f"`{name}` of two row vectors is ambiguous, since vectors have no orientation here",
            "write `append_array(a, b)` to join them, or `[a, b]` for a matrix with these rows",
        )


def _is_row_vector(node: Node, evaluate: Evaluate) -> bool:
    """Whether Stan would take this vector for a row. A name is taken for a column."""
    match node:
        case Call("transpose", (inner,)):
            return not _is_row_vector(inner, evaluate)
        case Call(function, _) if function in _GIVE_ROWS or function.endswith("row_vector"):
            return True
        case Call(function, arguments) if function not in _GIVE_COLUMNS:
            return any(_is_row_vector(part, evaluate) and evaluate(part).ndim == 2 for part in arguments)
        case Index(target, (first, *_)) if evaluate(target).ndim == 3:
            return not isinstance(first, Slice) and evaluate(first).ndim == 1
        case Index(target, _):
            return evaluate(target).ndim == 2 and _is_row_vector(target, evaluate)
    return False
