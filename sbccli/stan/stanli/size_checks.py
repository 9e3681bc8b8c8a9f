"""A copy of a program that rejects two mistakes which Stan refuses and stanli lets through.

stanli treats a container of one element in a density as a scalar, and lets some assignments change a variable's size.
"""

import itertools
import re
from collections.abc import Iterator

from sbccli.stan.code import Code, Tokens, as_text, bracketed, split, statements
from sbccli.stan.declarations import declaration_of

MARK = "sizes that do not match"
_SIZE = "size_unless_scalar"
_FUNCTIONS = f"int {_SIZE}(real x) {{ return -1; }} " + " ".join(
    f"int {_SIZE}({container} x) {{ return size(x); }}" for container in ("vector", "row_vector", "array[] real")
)
_DENSITY = re.compile(r"(\w+)_(?:lu?p[dm]f|lc?cdf|cdf)")
_MULTIVARIATE = re.compile(r"multi|dirichlet|lkj|wishart|categorical|ordered|_glm|gaussian_dlm|laplace_marginal")


def with_size_checks(code: Code) -> dict[str, str]:
    """The text of each block."""
    own = {match[1] for name in code.own_functions if (match := _DENSITY.fullmatch(name))}
    dimensions: dict[str, int] = {}
    blocks = {"functions": ""}
    for name in code.spans:
        tokens, pieces, position = code.block(name), [], 0
        for statement, end in statements(tokens) if name not in ("functions", "data", "parameters") else ():
            pieces += [as_text(tokens[position : end - 1 - len(statement)]), _checked(statement, own, dimensions)]
            position = end
        blocks[name] = " ".join([*pieces, as_text(tokens[position:])])
    return blocks | {"functions": f"{_FUNCTIONS} {blocks['functions']}"}


def _checked(statement: Tokens, own: set[str], dimensions: dict[str, int]) -> str:
    """`dimensions` gathers how many each variable has."""
    checks = "".join(_reject_if(condition) for condition in _mismatches_in_densities(statement, own))
    if declaration := declaration_of(statement):
        declared, names = declaration
        pieces = [checks]
        for name in names:
            pieces.append(f"{as_text(declared.tokens)} {name[0].text};")
            dimensions[name[0].text] = declared.dimensions
            if len(name) > 1:
                pieces.append(f"{_assignment_check(name, dimensions)} {as_text(name)};")
        return " ".join(pieces)
    return f"{{ {checks}{_assignment_check(statement, dimensions)} {as_text(statement)}; }}"


def _assignment_check(statement: Tokens, dimensions: dict[str, int]) -> str:
    if len(statement) < 3 or not dimensions.get(statement[0].text) or statement[1].text != "=":
        return ""
    name, value = statement[0].text, as_text(statement[2:])
    differs = " || ".join(f"dims({name})[{axis + 1}] != dims({value})[{axis + 1}]" for axis in range(dimensions[name]))
    # Stan lets a variable without elements take any size.
    return _reject_if(f"num_elements({name}) > 0 && ({differs})")


def _mismatches_in_densities(statement: Tokens, own: set[str]) -> Iterator[str]:
    for name, arguments in _densities(statement):
        if name not in own and not _MULTIVARIATE.search(name):
            # Most arguments are plain numbers, and cannot be containers.
            sizes = [f"{_SIZE}({as_text(part)})" for part in arguments if part and not _is_number(part)]
            for first, second in itertools.combinations(sizes, 2):
                yield f"{first} >= 0 && {second} >= 0 && {first} != {second}"


def _densities(statement: Tokens) -> Iterator[tuple[str, list[Tokens]]]:
    if len(sides := split(statement, "~")) == 2:
        yield sides[1][0].text, [sides[0], *split(bracketed(sides[1][1:])[0], ",")]
    for at, token in enumerate(statement[:-1]):
        if (match := _DENSITY.fullmatch(token.text)) and statement[at + 1].text == "(":
            inside = bracketed(statement[at + 1 :])[0]
            yield match[1], [part for side in split(inside, "|") for part in split(side, ",")]


def _is_number(tokens: Tokens) -> bool:
    return len(tokens) == 1 and tokens[0].text[0] in ".0123456789"


def _reject_if(condition: str) -> str:
    return f'if ({condition}) reject("{MARK}"); '
