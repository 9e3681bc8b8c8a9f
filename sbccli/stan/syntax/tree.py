"""The syntax tree of a Stan program, and ways to walk and rewrite it."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

_DENSITY = re.compile(r"(\w+)_(lu?p[dm]f|lc?cdf|cdf)")


@dataclass(frozen=True)
class Expr:
    kind: str
    """`name`, `literal`, `call`, `index`, `range`, `group`, `list`, `prefix`, `postfix`, `choice`, `empty`, or a chain
    of operators: `condition`, `sum`, `product` or `power`."""
    text: str = ""
    """The name, literal or function, the brackets of a list, or the operators with spaces between them."""
    parts: tuple[Expr, ...] = ()

    def walk(self) -> Iterator[Expr]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def names(self) -> list[str]:
        return [node.text for node in self.walk() if node.kind == "name"]

    @property
    def calls(self) -> list[Expr]:
        return [node for node in self.walk() if node.kind == "call"]

    @property
    def bare(self) -> Expr:
        """Without brackets around it."""
        return self.parts[0].bare if self.kind == "group" else self

    @property
    def grouped(self) -> Expr:
        """In brackets, if it needs them to be an operand."""
        return (
            self if self.kind in ("name", "literal", "call", "index", "group", "list") else Expr("group", "", (self,))
        )

    @property
    def root(self) -> Expr:
        """What is left without its indices, and without what only rearranges its elements."""
        return self.parts[0].root if self.is_selection else self

    @property
    def is_selection(self) -> bool:
        is_reshaped = self.kind == "call" and self.text in ("to_vector", "to_row_vector", "to_array_1d")
        return self.kind in ("index", "group") or self.text == "'" or is_reshaped

    @property
    def distribution(self) -> str:
        """Of a call such as `normal_lpdf` or `normal_lccdf`; otherwise empty."""
        match = self.kind == "call" and _DENSITY.fullmatch(self.text)
        return match[1] if match else ""

    @property
    def is_density(self) -> bool:
        return bool(self.distribution) and not self.text.endswith("cdf")

    def terms(self, sign: int = 1) -> list[tuple[int, Expr]]:
        """Of a sum, each with its sign."""
        node = self.bare
        if node.kind == "sum" or (node.kind == "prefix" and node.text != "!"):
            operators = node.text.split() if node.kind == "prefix" else ["+", *node.text.split()]
            pairs = zip(operators, node.parts, strict=True)
            return [term for operator, part in pairs for term in part.terms(-sign if operator == "-" else sign)]
        return [(sign, node)]

    def rewritten(self, change: Callable[[Expr], Expr | None]) -> Expr:
        """From the top down. `change` gives None for a node that it leaves alone."""
        return change(self) or replace(self, parts=tuple(part.rewritten(change) for part in self.parts))


EMPTY = Expr("empty")


def named(name: str) -> Expr:
    return Expr("name", name)


def sum_of(terms: Sequence[tuple[int, Expr]]) -> Expr:
    if not terms:
        return Expr("literal", "0")
    (sign, first), *others = ((sign, term if term.kind == "product" else term.grouped) for sign, term in terms)
    first = first if sign > 0 else Expr("prefix", "-", (first,))
    operators = " ".join("+" if sign > 0 else "-" for sign, _ in others)
    return Expr("sum", operators, (first, *(term for _, term in others))) if others else first


@dataclass(frozen=True)
class Type:
    name: str
    """Of its elements, if it is an array."""
    array_sizes: tuple[Expr, ...] = ()
    """They are empty expressions in the type of a function's argument."""
    sizes: tuple[Expr, ...] = ()
    bounds: tuple[tuple[str, Expr], ...] = ()
    parts: tuple[Type, ...] = ()
    """Of a tuple."""

    @property
    def own_axes(self) -> int:
        if "matrix" in self.name or self.name.startswith("cholesky"):
            return 2
        return 0 if self.name in ("int", "real", "complex", "tuple") else 1

    @property
    def axes(self) -> int:
        return len(self.array_sizes) + self.own_axes

    @property
    def own_shape(self) -> tuple[Expr, ...]:
        """A square matrix is declared with one size."""
        return self.sizes * 2 if len(self.sizes) < self.own_axes else self.sizes

    @property
    def expressions(self) -> list[Expr]:
        inner = [expression for part in self.parts for expression in part.expressions]
        return [*self.array_sizes, *self.sizes, *(bound for _, bound in self.bounds), *inner]

    @property
    def unconstrained(self) -> Type:
        """As a local variable may have it."""
        is_basic = not self.own_axes or self.name == "row_vector" or self.name.startswith("complex")
        name = self.name if is_basic else ("vector", "matrix")[self.own_axes - 1]
        return Type(name, self.array_sizes, self.own_shape, (), tuple(part.unconstrained for part in self.parts))

    def rewritten(self, change: Callable[[Expr], Expr | None]) -> Type:
        return Type(
            self.name,
            tuple(size.rewritten(change) for size in self.array_sizes),
            tuple(size.rewritten(change) for size in self.sizes),
            tuple((key, bound.rewritten(change)) for key, bound in self.bounds),
            tuple(part.rewritten(change) for part in self.parts),
        )


@dataclass(frozen=True, eq=False)
class Statement:
    """What `text` and `expressions` hold, by kind:

    declaration: the name, and any initial value.      assignment: the operator, and the two sides.
    target, call, return: the expression, if any.      if, while: the condition.
    for: the variable, and the two ends or a container.
    tilde: a call of the distribution with the left side as its first argument, and any two bounds.
    block: the name of any profile.    break, continue, skip: nothing.    verbatim: code that is only ever printed.
    """

    kind: str
    text: str = ""
    expressions: tuple[Expr, ...] = ()
    body: tuple[Statement, ...] = ()
    """Of a block. A loop has one block here, and an `if` has one or two."""
    type: Type | None = None
    start: int = 0
    end: int = 0
    """The positions of its first token and after its last one."""

    def walk(self) -> Iterator[Statement]:
        yield self
        yield from statements_in(self.body)

    @property
    def own_expressions(self) -> list[Expr]:
        return [*self.expressions, *(self.type.expressions if self.type else ())]

    @property
    def reads(self) -> set[str]:
        """The names in it, apart from those in its body."""
        return {name for expression in self.own_expressions for name in expression.names}

    @property
    def calls(self) -> list[Expr]:
        """Apart from those in its body. A `~` counts as a call of the density."""
        found = [call for expression in self.own_expressions for call in expression.calls]
        return [replace(found[0], text=f"{found[0].text}_lupdf"), *found[1:]] if self.kind == "tilde" else found

    @property
    def assigned(self) -> list[str]:
        if self.kind == "assignment":
            return _assigned(self.expressions[0])
        return [self.text] if self.kind in ("declaration", "for") else []

    def with_expressions(self, change: Callable[[Expr], Expr | None]) -> Statement:
        """Those of its body too."""
        return replace(
            self,
            expressions=tuple(expression.rewritten(change) for expression in self.expressions),
            body=tuple(statement.with_expressions(change) for statement in self.body),
            type=self.type and self.type.rewritten(change),
        )


type Statements = Sequence[Statement]


def _assigned(left: Expr) -> list[str]:
    if left.kind == "name":
        return [left.text]
    return [name for part in (left.parts if left.kind == "list" else left.parts[:1]) for name in _assigned(part)]


def statements_in(body: Statements) -> Iterator[Statement]:
    for statement in body:
        yield from statement.walk()


def block_of_statements(body: Statements) -> Statement:
    return Statement("block", body=tuple(body))


def verbatim(code: str) -> Statement:
    return Statement("verbatim", code)


def edited(body: Statements, change: Callable[[Statement], Statements | None]) -> tuple[Statement, ...]:
    """From the top down. `change` gives what takes a statement's place, or None to go on into its body."""
    result: list[Statement] = []
    for statement in body:
        replacement = change(statement)
        if replacement is None:
            replacement = [replace(statement, body=edited(statement.body, change)) if statement.body else statement]
        result += replacement
    return tuple(result)


def renamed(body: Statements, names: Mapping[str, Expr]) -> tuple[Statement, ...]:
    """With these expressions in the place of those variables. A variable that is declared there must get a name."""

    def declared_anew(statement: Statement) -> Statements | None:
        if statement.kind in ("declaration", "for") and statement.text in names:
            return [replace(statement, text=names[statement.text].text, body=edited(statement.body, declared_anew))]
        return None

    changed = [one.with_expressions(lambda node: names.get(node.text) if node.kind == "name" else None) for one in body]
    return edited(changed, declared_anew)


@dataclass(frozen=True)
class Function:
    name: str
    arguments: tuple[tuple[str, Type], ...]
    body: Statement
    """A `skip` if it is only declared here."""


@dataclass(frozen=True)
class Tree:
    functions: tuple[Function, ...]
    functions_text: str
    """Derived programs take the functions over as they are."""
    blocks: dict[str, tuple[Statement, ...]]
    """Those that it has, apart from `functions`."""

    def block(self, name: str) -> tuple[Statement, ...]:
        return self.blocks.get(name, ())

    def with_blocks(self, blocks: Mapping[str, Statements]) -> Tree:
        return replace(self, blocks=self.blocks | {name: tuple(body) for name, body in blocks.items()})

    def only(self, *names: str) -> Tree:
        return replace(self, blocks={name: body for name, body in self.blocks.items() if name in names})

    @property
    def statements(self) -> list[Statement]:
        """All of them, those of the functions too."""
        outermost = [*(function.body for function in self.functions), *itertools.chain(*self.blocks.values())]
        return list(statements_in(outermost))

    @property
    def calls(self) -> list[Expr]:
        return [call for statement in self.statements for call in statement.calls]

    @property
    def own_functions(self) -> set[str]:
        return {function.name for function in self.functions}


DATA, TRANSFORMED_DATA, PARAMETERS = "data", "transformed data", "parameters"
TRANSFORMED, MODEL, GENERATED = "transformed parameters", "model", "generated quantities"
BLOCKS = (DATA, TRANSFORMED_DATA, PARAMETERS, TRANSFORMED, MODEL, GENERATED)
