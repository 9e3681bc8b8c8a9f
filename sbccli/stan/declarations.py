"""The variables that a Stan program declares, and what its sampling statements are about."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from sbccli.stan.code import Code, Tokens, as_text, bracketed, split, statements, top_level, words_of

_REPLICATE = r"_?(rep|pred|sim|tilde|new|ppc|replicated?)"
_VECTORS = ("vector", "row_vector", "simplex", "ordered", "positive_ordered", "unit_vector", "sum_to_zero_vector")
_MATRICES = (
    *("matrix", "corr_matrix", "cov_matrix", "cholesky_factor_corr", "cholesky_factor_cov"),
    *("row_stochastic_matrix", "column_stochastic_matrix", "sum_to_zero_matrix"),
)
_AXES = {
    **dict.fromkeys(("int", "real", "complex", "tuple"), 0),
    **dict.fromkeys((*_VECTORS, "complex_vector", "complex_row_vector"), 1),
    **dict.fromkeys((*_MATRICES, "complex_matrix"), 2),
}


@dataclass(frozen=True)
class Declared:
    block: str
    type: str
    """Of its elements, if it is an array."""
    array_sizes: tuple[str, ...] = ()
    own_sizes: tuple[str, ...] = ()
    lower: str | None = None
    upper: str | None = None
    parts: tuple["Declared", ...] = ()
    """Of a tuple."""
    tokens: Tokens = field(default=(), repr=False)
    """Of its type, with the sizes and bounds."""

    @property
    def sizes(self) -> tuple[str, ...]:
        return (*self.array_sizes, *self.own_sizes)

    @property
    def element_shape(self) -> tuple[str, ...]:
        """A square matrix is declared with one size."""
        return self.own_sizes * 2 if len(self.own_sizes) < _AXES[self.type] else self.own_sizes

    @property
    def shape(self) -> tuple[str, ...]:
        return (*self.array_sizes, *self.element_shape)

    @property
    def dimensions(self) -> int:
        return len(self.shape)

    @property
    def is_plain(self) -> bool:
        """Whether it is made of integers or real numbers."""
        return self.type != "tuple" and not self.type.startswith("complex")


def declarations(code: Code) -> dict[str, Declared]:
    """Those at the top level of a block, in their order."""
    found: dict[str, Declared] = {}
    for block in code.spans:
        if block not in ("functions", "model"):
            for declared, names in filter(None, (declaration_of(piece, block) for piece in _pieces(code.block(block)))):
                found |= {name[0].text: declared for name in names}
    return found


def in_block(declared: Mapping[str, Declared], block: str) -> dict[str, Declared]:
    return {name: found for name, found in declared.items() if found.block == block}


def declaration_of(statement: Tokens, block: str = "") -> tuple[Declared, list[Tokens]] | None:
    """If it is one: its type, and each of its names with any initial value."""
    if not statement or statement[0].text not in ("array", *_AXES):
        return None
    declared, names = _typed(block, statement)
    return declared, split(names, ",")


def _pieces(block: Tokens) -> Iterator[Tokens]:
    for piece in split(block, ";"):
        yield piece
        # A loop or a condition in braces may come first, since it ends without a semicolon.
        yield from (piece[at + 1 :] for at in top_level(piece) if piece[at].text == "}")


def _typed(block: str, tokens: Tokens) -> tuple[Declared, Tokens]:
    """The type with which these tokens start, and what follows it."""
    array_sizes: Tokens = ()
    rest = tokens
    if rest[0].text == "array":
        array_sizes, rest = bracketed(rest[1:])
    declared, rest = Declared(block, rest[0].text, _sizes(array_sizes)), rest[1:]
    if rest and rest[0].text == "<":
        end = next(at for at in top_level(rest) if rest[at].text == ">")
        bounds = {bound[0].text: as_text(bound[2:]) for bound in split(rest[1:end], ",")}
        declared, rest = replace(declared, lower=bounds.get("lower"), upper=bounds.get("upper")), rest[end + 1 :]
    if rest and rest[0].text == "[":
        sizes, rest = bracketed(rest)
        declared = replace(declared, own_sizes=_sizes(sizes))
    if declared.type == "tuple":
        inside, rest = bracketed(rest)
        parts = []
        while inside:
            part, inside = _typed(block, inside)
            parts.append(part)
            inside = inside[1:]
        declared = replace(declared, parts=tuple(parts))
    return replace(declared, tokens=tokens[: len(tokens) - len(rest)]), rest


def _sizes(tokens: Tokens) -> tuple[str, ...]:
    return tuple(map(as_text, split(tokens, ",")))


def explained(code: Code) -> list[str]:
    """What stands on the left of each `~`, or before the bar of a density, without its indices."""
    lefts = []
    for block in ("transformed parameters", "model"):
        for statement, _ in statements(code.block(block)):
            # What is subtracted is the bound of a truncation.
            words = re.sub(r"- \w+_lc?cdf \(", "(", words_of(statement))
            lefts += re.findall(r"^(.*?) ~ ", words) + re.findall(r"_l(?:u?p[dm]f|c?cdf) \( ([^|]*) \|", words)
    return [re.sub(r" \[.*\]", "", left) for left in lefts]


def replicates(declared: Mapping[str, Declared]) -> dict[str, str]:
    """For each data variable that seems to have one, the generated quantity that replicates it."""
    generated = in_block(declared, "generated quantities")
    return {
        outcome: name
        for outcome, data in declared.items()
        for name in reversed(generated)
        if data.block == "data" and re.fullmatch(outcome + _REPLICATE, name) and _same_sizes(generated[name], data)
    }


def _same_sizes(first: Declared, second: Declared) -> bool:
    return [size.replace(" ", "") for size in first.sizes] == [size.replace(" ", "") for size in second.sizes]


def is_replicate_name(name: str) -> bool:
    return bool(re.fullmatch(".+" + _REPLICATE, name))
