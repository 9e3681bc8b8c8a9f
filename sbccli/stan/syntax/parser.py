"""From Stan code to its syntax tree, by the grammar in stan.lark."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token, v_args
from lark.tree import Meta
from lark.visitors import Transformer_NonRecursive

from sbccli.stan.syntax.tree import Expr, Function, Statement, Tree, Type, block_of_statements, named


@cache
def _parser() -> Lark:
    grammar = files(__package__).joinpath("stan.lark").read_text()
    return Lark(grammar, parser="lalr", start="program", propagate_positions=True)


def parse(text: str, offsets: Sequence[int] = (), show_functions: Callable[[int, int], str] | None = None) -> Tree:
    """`text` is on one line, without comments, and `offsets` are where its tokens start."""
    return _Builder(offsets, show_functions or (lambda start, end: "")).transform(_parser().parse(text))


def _flat(parts: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(item for part in parts for item in (part if isinstance(part, list) else [part]))


def _as_block(statements: list[Statement]) -> Statement:
    first = statements[0]
    if first.kind == "block" and not first.text:
        return first
    return Statement("block", body=tuple(statements), start=first.start, end=first.end)


def _expression(kind: str, text: str = "") -> Callable[[object, list[Any]], Expr]:
    return lambda _, parts: Expr(kind, text, _flat(parts))


def _chain(kind: str) -> Callable[[object, list[Any]], Expr]:
    return lambda _, parts: Expr(kind, " ".join(parts[1::2]), tuple(parts[::2]))


def _statement(build: Callable[..., Statement | list[Statement]]) -> Any:
    """A rule for a statement gives a list, since one declaration may have several names."""

    def rule(builder: _Builder, meta: Meta, parts: list[Any]) -> list[Statement]:
        start, end = builder.span(meta)
        return [replace(statement, start=start, end=end) for statement in _flat([build(*parts)])]

    return v_args(meta=True)(rule)


def _declaration(declared: Type, *declarators: list[Any]) -> list[Statement]:
    return [Statement("declaration", str(name), tuple(value), type=declared) for name, *value in declarators]


def _tilde(left: Expr, distribution: Token, *rest: Any) -> Statement:
    *arguments, bounds = rest
    return Statement("tilde", "", (Expr("call", str(distribution), _flat([left, *arguments])), *(bounds or ())))


def _block(*parts: Any) -> Statement:
    is_profile = bool(parts) and isinstance(parts[0], Token)
    return Statement("block", str(parts[0]), body=_flat(parts[1:])) if is_profile else block_of_statements(_flat(parts))


class _Builder(Transformer_NonRecursive[Token, Tree]):
    def __init__(self, offsets: Sequence[int], show_functions: Callable[[int, int], str]) -> None:
        super().__init__(visit_tokens=False)
        self.offsets, self.show_functions = offsets, show_functions

    def span(self, meta: Meta) -> tuple[int, int]:
        return bisect_left(self.offsets, meta.start_pos), bisect_left(self.offsets, meta.end_pos)

    def program(self, parts: list[Any]) -> Tree:
        start = parts.pop(0) if parts and isinstance(parts[0], Tree) else Tree((), "", {})
        return start.with_blocks(dict(parts))

    @v_args(meta=True)
    def functions(self, meta: Meta, parts: list[Function]) -> Tree:
        start, end = self.span(meta)
        return Tree(tuple(parts), self.show_functions(start + 2, end - 1), {})

    def program_block(self, parts: list[Any]) -> tuple[str, tuple[Statement, ...]]:
        return parts[0], _flat(parts[1:])

    def function(self, parts: list[Any]) -> Function:
        name, *arguments, (body,) = parts[1:] if isinstance(parts[0], Type) else parts
        return Function(str(name), tuple((str(name), declared) for declared, name in arguments), body)

    def type(self, parts: list[Any]) -> Type:
        array_sizes, name, bounds, sizes = parts
        own_bounds = tuple((str(key), value) for key, value in bounds or ())
        return Type(name, tuple(array_sizes or ()), tuple(sizes or ()), own_bounds)

    def tuple_type(self, parts: list[Any]) -> Type:
        return Type("tuple", tuple(parts[0] or ()), parts=tuple(parts[1:]))

    def _words(self, parts: list[Token]) -> str:
        return " ".join(parts)

    def _listed(self, parts: list[Any]) -> list[Any]:
        return parts

    block_name = type_name = assigner = jumper = _words
    argument = sizes = bounds = bound = declarator = truncation = expressions = _listed

    declaration, tilde, block = _statement(_declaration), _statement(_tilde), _statement(_block)
    assignment = _statement(lambda left, operator, right: Statement("assignment", operator, (left, right)))
    target = _statement(lambda value: Statement("target", "", (value,)))
    call_statement = _statement(lambda call: Statement("call", "", (call,)))
    if_statement = _statement(lambda test, *branches: Statement("if", "", (test,), tuple(map(_as_block, branches))))
    for_loop = _statement(lambda name, *rest: Statement("for", str(name), rest[:-1], (_as_block(rest[-1]),)))
    while_loop = _statement(lambda test, body: Statement("while", "", (test,), (_as_block(body),)))
    return_statement = _statement(lambda *value: Statement("return", "", value))
    jump = _statement(Statement)
    skip = _statement(lambda: Statement("skip"))

    condition, sum, product, power = _chain("condition"), _chain("sum"), _chain("product"), _chain("power")
    choice, indexed, range = _expression("choice"), _expression("index"), _expression("range")
    group, empty, transposed = _expression("group"), _expression("empty"), _expression("postfix", "'")
    tuple_of, array_of, row_of = _expression("list", "()"), _expression("list", "{}"), _expression("list", "[]")
    current_target = _expression("call", "target")

    def prefix(self, parts: list[Any]) -> Expr:
        return Expr("prefix", str(parts[0]), (parts[1],))

    def slot(self, parts: list[Any]) -> Expr:
        return Expr("postfix", str(parts[1]), (parts[0],))

    def literal(self, parts: list[Token]) -> Expr:
        return Expr("literal", str(parts[0]))

    def name(self, parts: list[Token]) -> Expr:
        return named(str(parts[0]))

    def call(self, parts: list[Any]) -> Expr:
        return Expr("call", str(parts[0]), _flat(parts[1:]))
