"""The code of a Stan program as tokens, without its comments, and each with its place in the user's files."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sbccli.stan.syntax.tree import Tree

_TOKEN = re.compile(
    r"""(?P<gap>\s+|//[^\r\n]*|/\*.*?\*/)
    |\#include\s+(?P<included>"[^"\r\n]*"|<[^>\r\n]*>|\S+)
    |"[^"]*"|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\w+|.""",
    re.VERBOSE | re.DOTALL,
)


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


def _by_statement(tokens: Tokens) -> list[Tokens]:
    """A line for each statement, so that neither comments nor indentation change the lines."""
    ends = [at + 1 for at, token in enumerate(tokens) if token.text in (";", "{", "}")]
    return [tokens[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def _in_lines(tokens: Tokens) -> str:
    return "".join(f"{as_text(line)}\n" for line in _by_statement(tokens))


@dataclass(frozen=True, eq=False)
class Code:
    """Of a program that Stan's parser accepts, with its includes in place."""

    tokens: tuple[Token, ...]

    @cached_property
    def tree(self) -> Tree:
        # Workers get the tree with the program, and so are spared loading the parser.
        from sbccli.stan.syntax.parser import parse

        pieces = [f" {token.text}" if token.is_spaced else token.text for token in self.tokens]
        ends = itertools.accumulate(map(len, pieces))
        offsets = [end - len(token.text) for end, token in zip(ends, self.tokens, strict=True)]
        return parse("".join(pieces), offsets, lambda start, end: _in_lines(self.tokens[start:end]))

    @cached_property
    def words(self) -> str:
        """With one space between any two tokens, whatever the layout."""
        return " ".join(token.text for token in self.tokens)

    @cached_property
    def text(self) -> str:
        return _in_lines(self.tokens)

    def token_at(self, line: int, column: int) -> Token:
        """For a place in `text`, as Stan's messages count: lines from 1 and columns from 0."""
        tokens = _by_statement(self.tokens)[line - 1]
        return next((token for at, token in enumerate(tokens) if len(as_text(tokens[: at + 1])) > column), tokens[-1])
