"""A copy of a program that rejects two mistakes which Stan refuses and stanli lets through.

stanli treats a container of one element in a density as a scalar, and lets some assignments change a variable's size.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from sbccli.stan.syntax.printing import show
from sbccli.stan.syntax.tree import DATA, PARAMETERS, Expr, Statement, Statements, Tree, edited, named, verbatim

MARK = "sizes that do not match"
_SIZE = "size_unless_scalar"
_FUNCTIONS = f"int {_SIZE}(real x) {{ return -1; }} " + " ".join(
    f"int {_SIZE}({container} x) {{ return size(x); }}" for container in ("vector", "row_vector", "array[] real")
)
_MULTIVARIATE = re.compile(r"multi|dirichlet|lkj|wishart|categorical|ordered|_glm|gaussian_dlm|laplace_marginal")


def with_size_checks(tree: Tree) -> Tree:
    own = {Expr("call", name).distribution for name in tree.own_functions}
    dimensions: dict[str, int] = {}

    def checked(statement: Statement) -> Statements | None:
        if statement.body:
            return None
        checks = [_reject_if(condition) for condition in _mismatches_in_densities(statement, own)]
        if statement.type:
            # `dims` gives a row vector one row, and then its length.
            dimensions[statement.text] = statement.type.axes + (statement.type.name == "row_vector")
        if statement.type and statement.expressions:
            checks.append(replace(statement, expressions=()))
            statement = Statement("assignment", "=", (named(statement.text), *statement.expressions))
        return [*checks, *_assignment_checks(statement, dimensions), statement]

    blocks = {name: edited(body, checked) for name, body in tree.blocks.items() if name not in (DATA, PARAMETERS)}
    return replace(tree.with_blocks(blocks), functions_text=f"{_FUNCTIONS}\n{tree.functions_text}")


def _assignment_checks(statement: Statement, dimensions: dict[str, int]) -> Statements:
    if statement.kind != "assignment" or statement.text != "=":
        return []
    name, value = map(show, statement.expressions)
    if not dimensions.get(name):
        return []
    differs = " || ".join(f"dims({name})[{axis + 1}] != dims({value})[{axis + 1}]" for axis in range(dimensions[name]))
    # Stan lets a variable without elements take any size.
    return [_reject_if(f"num_elements({name}) > 0 && ({differs})")]


def _mismatches_in_densities(statement: Statement, own: set[str]) -> Iterator[str]:
    for call in statement.calls:
        if call.distribution and call.distribution not in own and not _MULTIVARIATE.search(call.distribution):
            # Most arguments are plain numbers, and cannot be containers.
            sizes = [f"{_SIZE}({show(part)})" for part in call.parts if part.kind != "literal"]
            for first, second in itertools.combinations(sizes, 2):
                yield f"{first} >= 0 && {second} >= 0 && {first} != {second}"


def _reject_if(condition: str) -> Statement:
    return verbatim(f'if ({condition}) reject("{MARK}");')
