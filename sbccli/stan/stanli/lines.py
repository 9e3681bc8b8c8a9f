"""Finding the line that an error comes from, which stanli's messages do not give."""

import re
from bisect import bisect_left
from collections.abc import Callable

from sbccli.stan.code import Code, Token, statements
from sbccli.stan.description import Description

_ABOUT_A_VARIABLE = re.compile(r"variable name=(\w+)|\(starting value for (\w+)\)|^(\w+)(?:\[[^ ]*\])? is ")


def declaration_in(message: str, program: Description) -> Token | None:
    """For a message that a variable does not match its declaration."""
    match = _ABOUT_A_VARIABLE.search(message)
    declared = program.declarations.get(match[match.lastindex or 0]) if match else None
    return declared.tokens[0] if declared else None


def first_failing(code: Code, fails: Callable[[Code], bool]) -> Token | None:
    """The statement that ends the shortest beginning of the program that `fails`."""
    cuts = [
        (statement[0], span.start + end)
        for block, span in code.spans.items()
        if block not in ("functions", "data", "parameters")
        for statement, end in statements(code.tokens[span])
        if statement
    ]
    at = bisect_left(cuts, True, key=lambda cut: fails(_beginning(code, cut[1])))
    return cuts[at][0] if at < len(cuts) else None


def _beginning(code: Code, end: int) -> Code:
    tokens = code.tokens[:end]
    texts = [token.text for token in tokens]
    closing = tokens[-1]._replace(text="}")
    return Code((*tokens, *[closing] * (texts.count("{") - texts.count("}"))))
