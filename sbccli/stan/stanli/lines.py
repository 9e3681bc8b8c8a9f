"""Finding the line that an error comes from, which stanli's messages do not give."""

import re
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress

from sbccli.stan.code import Code, Token, statements, tokenise
from sbccli.stan.description import Description
from sbccli.stan.failures import NeedsCmdStanError, StanError, TimeLimitError
from sbccli.stan.stanli.derived import Derived

_ABOUT_A_VARIABLE = re.compile(
    r"variable name=(\w+)|\(starting value for (\w+)\)|^(\w+)(?:\[[^ ]*\])? is \S+, but must"
)


def with_line(error: StanError, program: Description, step: Callable[[Derived], object]) -> StanError:
    """`step` is what has failed, and can be tried on a part of the program."""

    def fails(code: Code) -> bool:
        try:
            step(Derived(code))
        except (StanError, NeedsCmdStanError) as other:
            return str(other) == str(error)
        return False

    if "(in '" in str(error):
        return error
    token = _declaration_in(str(error), program)
    if token is None:
        with suppress(TimeLimitError):
            token = _first_failing(program.code, fails)
    return StanError(f"{error} {token.place}", in_data=error.in_data) if token else error


def _declaration_in(message: str, program: Description) -> Token | None:
    """For a message that a variable does not match its declaration."""
    match = _ABOUT_A_VARIABLE.search(message)
    declared = program.declarations.get(match[match.lastindex or 0]) if match else None
    return declared.tokens[0] if declared else None


def _first_failing(code: Code, fails: Callable[[Code], bool]) -> Token | None:
    """The statement that ends the shortest beginning of the program that `fails`."""
    cuts = [
        (statement[0], span.start + end - 1 - len(statement), span.start + end)
        for block, span in code.spans.items()
        if block not in ("functions", "data", "parameters")
        for statement, end in statements(code.tokens[span])
        if statement
    ]
    at = bisect_left(cuts, True, key=lambda cut: fails(_beginning(code, cut[2])))
    if at == len(cuts):
        return None
    first, start, _ = cuts[at]
    if not fails(_beginning(code, start, then='print("");')):
        return first
    # It fails without that statement too: in a condition or loop that leads up to it, or not in the program at all.
    leading = code.tokens[cuts[at - 1][2] if at else 0 : start]
    return next((token for token in reversed(leading) if token.text in ("if", "for", "while")), None)


def _beginning(code: Code, end: int, then: str = "") -> Code:
    tokens = code.tokens[:end]
    texts = [token.text for token in tokens]
    closing = then + "}" * (texts.count("{") - texts.count("}"))
    return Code((*tokens, *tokenise(closing, "")))
