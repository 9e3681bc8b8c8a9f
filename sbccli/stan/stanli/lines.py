"""Finding the line that an error comes from, which stanli's messages do not give."""

import re
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress

from sbccli.stan.code import Code, Token, tokenise
from sbccli.stan.description import Description
from sbccli.stan.failures import NeedsCmdStanError, StanError, TimeLimitError
from sbccli.stan.stanli.derived import Derived
from sbccli.stan.syntax.tree import DATA, PARAMETERS, statements_in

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
    return declared.token if declared else None


def _first_failing(code: Code, fails: Callable[[Code], bool]) -> Token | None:
    """The statement that ends the shortest beginning of the program that `fails`."""
    running = [one for name, body in code.tree.blocks.items() if name not in (DATA, PARAMETERS) for one in body]
    statements = list(statements_in(running))
    simple = [statement for statement in statements if statement.kind not in ("block", "skip") and not statement.body]
    at = bisect_left(simple, True, key=lambda statement: fails(_beginning(code, statement.end)))
    if at == len(simple):
        return None
    start = simple[at].start
    if not fails(_beginning(code, start, then='print("");')):
        return code.tokens[start]
    # It fails without that statement too: in a condition or loop that leads up to it, or not in the program at all.
    since = simple[at - 1].end if at else 0
    leading = [one for one in statements if one.kind in ("if", "for", "while") and since <= one.start < start]
    return code.tokens[leading[-1].start] if leading else None


def _beginning(code: Code, end: int, then: str = "") -> Code:
    tokens = code.tokens[:end]
    texts = [token.text for token in tokens]
    closing = then + "}" * (texts.count("{") - texts.count("}"))
    return Code((*tokens, *tokenise(closing, "")))
