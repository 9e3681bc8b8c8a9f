"""The types of expressions. Only Stan's own type checker knows all its functions, and it names a type that is wrong."""

import re
from collections.abc import Sequence

from sbccli.stan.stanli.calls import syntax_error
from sbccli.stan.stanli.isolation import call
from sbccli.stan.syntax.printing import show, show_program
from sbccli.stan.syntax.tree import DATA, GENERATED, MODEL, TRANSFORMED, Expr, Statement, Tree, Type, edited, verbatim

_FOUND = re.compile(r"Instead found type (tuple ?\(.*\))\.")


def types_at(tree: Tree, statement: Statement, expressions: Sequence[Expr]) -> list[Type] | None:
    """Where that statement stands. None if they are not valid there."""
    from sbccli.stan.syntax.parser import parse

    probe = verbatim(f"{{ int sbc_probe = ({', '.join(map(show, expressions))}, 0); }}")
    blocks = {
        name: edited(tree.block(name), lambda other: [probe, other] if other is statement else None)
        for name in (TRANSFORMED, MODEL)
    }
    message = call(syntax_error, show_program(tree.with_blocks(blocks | {GENERATED: ()})), [])
    if not (found := _FOUND.search(" ".join(message.split()))):
        return None
    (declared,) = parse(f"data {{ {found[1]} x; }}").block(DATA)
    assert declared.type
    return list(declared.type.parts[:-1])
