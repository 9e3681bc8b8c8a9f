"""The code of a Stan program as tokens, without its comments, and each with its place in the user's files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<gap>\s+|//[^\r\n]*|/\*.*?\*/)
    |\#include\s+(?P<included>"[^"\r\n]*"|<[^>\r\n]*>|\S+)
    |"[^"]*"|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\w+|.""",
    re.VERBOSE | re.DOTALL,
)
_BEFORE_A_BODY = ("if", "for", "while", "profile")


class Token(NamedTuple):
    text: str
    is_spaced: bool
    """Whether a space or a comment comes before it."""
    file: str
    line: int
    is_include: bool = False
    """Then `text` is the name of the included file."""

    @property
    def place(self) -> str:
        return f"(in '{self.file}', line {self.line})"


Tokens = Sequence[Token]


def tokenise(text: str, file: str) -> Iterator[Token]:
    line, is_spaced = 1, True
    for match in _TOKEN.finditer(text):
        if match["included"]:
            yield Token(match["included"].strip('"<>'), True, file, line, is_include=True)
        elif not match["gap"]:
            yield Token(match[0], is_spaced, file, line)
        line, is_spaced = line + match[0].count("\n"), bool(match["gap"] or match["included"])


def as_text(tokens: Tokens) -> str:
    return "".join(f" {token.text}" if token.is_spaced else token.text for token in tokens).strip()


def top_level(tokens: Tokens) -> Iterator[int]:
    """The positions outside all brackets, and those of the outermost brackets themselves."""
    depth = 0
    for at, token in enumerate(tokens):
        depth -= token.text in (")", "]", "}")
        if not depth:
            yield at
        depth += token.text in ("(", "[", "{")


def split(tokens: Tokens, separator: str) -> list[Tokens]:
    """At the separators outside all brackets."""
    ends = [at for at in top_level(tokens) if tokens[at].text == separator]
    return [tokens[start + 1 : end] for start, end in zip([-1, *ends], [*ends, len(tokens)], strict=True) if tokens]


def bracketed(tokens: Tokens) -> tuple[Tokens, Tokens]:
    """The inside of the bracket with which these tokens start, and what follows it."""
    end = next(at for at in top_level(tokens) if at)
    return tokens[1:end], tokens[end + 1 :]


def statement_in(tokens: Tokens) -> Tokens:
    """What is left of the tokens before a semicolon, without the braces, loops and conditions that lead up to it."""
    while tokens and tokens[0].text in ("{", "}", "else", *_BEFORE_A_BODY):
        tokens = bracketed(tokens[1:])[1] if tokens[0].text in _BEFORE_A_BODY else tokens[1:]
    return tokens


def statements(tokens: Tokens) -> Iterator[tuple[Tokens, int]]:
    """Each simple statement of a block, however deep it lies, with the position after its semicolon."""
    start = 0
    for at, token in enumerate(tokens):
        if token.text == ";":
            yield statement_in(tokens[start:at]), at + 1
            start = at + 1


@dataclass(frozen=True, eq=False)
class Code:
    """Of a program that Stan's parser accepts, with its includes in place."""

    tokens: tuple[Token, ...]

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where the inside of each block lies."""
        braces = [at for at in top_level(self.tokens) if self.tokens[at].text in ("{", "}")]
        starts = [-1, *braces[1::2]]
        return {
            " ".join(token.text for token in self.tokens[start + 1 : opening]): slice(opening + 1, closing)
            for start, opening, closing in zip(starts, braces[::2], braces[1::2], strict=False)
        }

    def block(self, name: str) -> Tokens:
        return self.tokens[self.spans.get(name, slice(0))]

    @cached_property
    def own_functions(self) -> set[str]:
        block = self.block("functions")
        return {block[at - 1].text for at in top_level(block) if block[at].text == "("}

    @cached_property
    def words(self) -> str:
        """With one space between any two tokens, whatever the layout."""
        return words_of(self.tokens)

    @cached_property
    def lines(self) -> list[Tokens]:
        """One for each statement, so that neither comments nor indentation change them."""
        ends = [at + 1 for at, token in enumerate(self.tokens) if token.text in (";", "{", "}")]
        return [self.tokens[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    @cached_property
    def text(self) -> str:
        return "".join(f"{as_text(line)}\n" for line in self.lines)

    def token_at(self, line: int, column: int) -> Token:
        """For a place in `text`, as Stan's messages count: lines from 1 and columns from 0."""
        tokens = self.lines[line - 1]
        return next((token for at, token in enumerate(tokens) if len(as_text(tokens[: at + 1])) > column), tokens[-1])


def words_of(tokens: Tokens) -> str:
    return " ".join(token.text for token in tokens)
