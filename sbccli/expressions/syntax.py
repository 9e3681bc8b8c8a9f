"""Text to syntax tree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

MAX_DEPTH = 100
MAX_CHARACTERS = 100_000


class ExpressionError(Exception):
    """A fault in an expression. The caller knows where it was written."""

    def __init__(self, problem: str, fix: str = "") -> None:
        super().__init__(problem, fix)
        self.problem, self.fix = problem, fix


@dataclass(frozen=True)
class Number:
    value: int | float


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Call:
    """A function, a distribution, an operator (named by its symbol) or a list (named `[]`)."""

    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[tuple[str, Node], ...] = ()


@dataclass(frozen=True)
class Slice:
    first: Node | None
    last: Node | None


@dataclass(frozen=True)
class Index:
    target: Node
    indices: tuple[Node, ...]


type Node = Number | Name | Call | Slice | Index

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_TOKEN = re.compile(
    rf"\s*((?:[0-9]+(?:\.(?![*/^])[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|{NAME}|%/%|\*\*|\.[*/^]|[<>=!]=|&&|\|\||\S)"
)
_SPELLINGS = {"&&": "and", "||": "or", ".^": "^"}
_COMPARISON, _PREFIX = 4, 8
_PRECEDENCE = {
    "or": 1,
    "and": 2,
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), _COMPARISON),
    **dict.fromkeys(("+", "-"), 5),
    **dict.fromkeys(("*", ".*", "/", "./", "@", "%"), 6),
    "%/%": 7,
    "^": 9,
}
_PREFIXES = {"not": ("not", 3), "!": ("not", _PREFIX), "-": ("negate", _PREFIX), "+": ("identity", _PREFIX)}
_HINTS = {
    "**": "write a power as `a ^ b`",
    "?": "write `if_else(condition, a, b)`",
    "if": "write `if_else(condition, a, b)`",
    "~": "write `name: distribution(...)`",
    "=": "compare with `==`",
    ";": "leave out the semicolon",
    "&": "write `and`",
    "|": "write `or`, or separate arguments with commas",
    ".": "there is no attribute access; use a function such as `mean(x)`",
    "{": "write a list as `[a, b]`",
    "T": "truncate with keywords, as in `normal(0, 1, lower=0)`",
}


def parse(text: str) -> Node:
    if len(text) > MAX_CHARACTERS:
        raise ExpressionError(f"the expression is longer than {MAX_CHARACTERS:,} characters", "move values to `data`")
    parser = _Parser(text)
    tree = parser.expression()
    parser.expect("")
    _check_depth(max(depth for _, depth in walk(tree)))
    return tree


def walk(tree: Node) -> Iterator[tuple[Node, int]]:
    """Every node with its depth, left to right."""
    pending = [(tree, 1)]
    while pending:
        node, depth = pending.pop()
        yield node, depth
        pending.extend((child, depth + 1) for child in reversed(_children(node)))


def names_in(tree: Node) -> tuple[str, ...]:
    return tuple(dict.fromkeys(node.name for node, _ in walk(tree) if isinstance(node, Name)))


def _children(node: Node) -> tuple[Node, ...]:
    match node:
        case Call():
            return (*node.arguments, *(value for _, value in node.keywords))
        case Index():
            return (node.target, *node.indices)
        case Slice():
            return tuple(end for end in (node.first, node.last) if end is not None)
    return ()


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ExpressionError(f"the expression nests more than {MAX_DEPTH} deep", "split it into several entries")


class _Parser:
    def __init__(self, text: str) -> None:
        # Reversed, so that the next token is the last; the empty token ends the text.
        self.tokens = ["", *(_SPELLINGS.get(token, token) for token in reversed(_TOKEN.findall(text.strip())))]
        self.depth = 0

    @property
    def next(self) -> str:
        return self.tokens[-1]

    def accept(self, token: str) -> bool:
        found = self.next == token
        if found and token:
            self.tokens.pop()
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected(f"`{token}`" if token else "an operator")

    def unexpected(self, wanted: str) -> ExpressionError:
        if self.next:
            return ExpressionError(f"expected {wanted} but found `{self.next}`", _HINTS.get(self.next, ""))
        return ExpressionError(
            f"the expression ends where {wanted} should follow",
            "complete it; inside YAML's { } or [ ], put quotes around an expression that has commas",
        )

    def expression(self, weakest: int = 0) -> Node:
        self.depth += 1
        _check_depth(self.depth)
        if self.next in _PREFIXES:
            function, precedence = _PREFIXES[self.tokens.pop()]
            left: Node = Call(function, (self.expression(precedence),))
        else:
            left = self.postfixed()
        while (precedence := _PRECEDENCE.get(self.next, 0)) > weakest:
            operator = self.tokens.pop()
            left = Call(operator, (left, self.expression(precedence - (operator == "^"))))
            if precedence == _PRECEDENCE.get(self.next) == _COMPARISON:
                raise ExpressionError("comparisons cannot be chained", "write `a < b and b < c`")
        self.depth -= 1
        return left

    def postfixed(self) -> Node:
        node = self.atom()
        while True:
            if self.accept("'"):
                node = Call("transpose", (node,))
            elif self.accept("["):
                indices = [self.index()]
                while self.accept(","):
                    indices.append(self.index())
                self.expect("]")
                node = Index(node, tuple(indices))
            else:
                return node

    def index(self) -> Node:
        first = None if self.next in (":", ",", "]") else self.expression()
        if self.accept(":"):
            return Slice(first, None if self.next in (",", "]") else self.expression())
        return Slice(None, None) if first is None else first

    def atom(self) -> Node:
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return inner
        if self.accept("["):
            return self.call("[]", "]")
        if re.match(r"\.?[0-9]", self.next):
            digits = self.tokens.pop()
            return Number(int(digits) if digits.isdigit() and len(digits) < 19 else float(digits))
        if re.match(NAME, self.next) and self.next not in _PRECEDENCE:
            name = self.tokens.pop()
            if self.accept("("):
                return self.call(name, ")")
            return Number(float("inf")) if name == "inf" else Name(name)
        raise self.unexpected("a number, a name or a bracket")

    def call(self, function: str, closing: str) -> Call:
        arguments: list[Node] = []
        keywords: dict[str, Node] = {}
        while not self.accept(closing):
            if self.tokens[-2:-1] == ["="] and re.match(NAME, self.next):
                keyword, _ = self.tokens.pop(), self.tokens.pop()
                if keyword in keywords:
                    raise ExpressionError(f"`{keyword}=` is given twice")
                keywords[keyword] = self.expression()
            else:
                arguments.append(self.expression())
            if self.next != closing and not self.accept(","):
                raise self.unexpected(f"`,` or `{closing}`")
        return Call(function, tuple(arguments), tuple(keywords.items()))
