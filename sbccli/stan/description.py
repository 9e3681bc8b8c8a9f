"""What can be known of a Stan program without running it."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from sbccli.errors import Location
from sbccli.experiment.files import SourceFile, read_file, shown_path
from sbccli.experiment.spec import StanSource
from sbccli.stan.code import Code, Token, tokenise
from sbccli.stan.declarations import Declared, declarations, explained, in_block
from sbccli.stan.stanli.calls import syntax_error
from sbccli.stan.stanli.isolation import call
from sbccli.stan.syntax.printing import show
from sbccli.stan.syntax.tree import Statement

_SOLVERS = ("ode_", "dae", "integrate_", "algebra_solver", "solve_", "laplace_marginal")


@dataclass(frozen=True)
class Interface:
    inputs: dict[str, Declared]
    parameters: dict[str, Declared]
    transformed: dict[str, Declared]
    generated: dict[str, Declared]
    has_solver: bool
    """Such results depend, within the solver's tolerance, on whether gradients are taken along."""
    has_own_jacobian: bool
    """Stan leaves what `jacobian +=` adds out of a density without the Jacobian."""

    @property
    def dimensions(self) -> dict[str, int]:
        """Of the data that are plain numbers."""
        return {name: found.dimensions for name, found in self.inputs.items() if found.is_plain}

    @property
    def outputs(self) -> dict[str, Declared]:
        return self.parameters | self.transformed | self.generated


@dataclass(frozen=True)
class Description:
    source: StanSource
    includes: tuple[SourceFile, ...]
    code: Code
    text_digest: str
    """Of its files as they are."""

    @property
    def name(self) -> str:
        return self.source.file.path.name

    @cached_property
    def digest(self) -> str:
        """Of its code. Comments, layout and the names of its files do not count."""
        return hash_of(self.code.words)

    @cached_property
    def declarations(self) -> dict[str, Declared]:
        return declarations(self.code)

    @cached_property
    def explained(self) -> list[str]:
        """What its sampling statements are about."""
        return [show(left) for left in explained(self.code.tree)]

    def where(self, statement: Statement) -> Location:
        return self.place_of(self.code.tokens[statement.start])

    def place_of(self, token: Token) -> Location:
        return Location(self.source.file.shown if token.file == self.name else token.file, token.line)

    def of_block(self, block: str) -> dict[str, Declared]:
        return in_block(self.declarations, block)

    @cached_property
    def interface(self) -> Interface:
        tree = self.code.tree
        called = {call.text for call in tree.calls}
        adds_jacobian = any(one.text == "+=" and one.assigned == ["jacobian"] for one in tree.statements)
        return Interface(
            self.of_block("data"),
            self.of_block("parameters"),
            self.of_block("transformed parameters"),
            self.of_block("generated quantities"),
            has_solver=any(name.startswith(_SOLVERS) for name in called - tree.own_functions),
            has_own_jacobian=adds_jacobian or any(name.endswith("_jacobian") for name in called),
        )


def hash_of(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def describe(source: StanSource) -> Description:
    includes: dict[tuple[int, str], SourceFile] = {}
    tokens = tuple(_with_includes(source, (source.file,), source.file.path.name, includes))
    folders = [str(folder.absolute()) for folder in source.include_paths]
    if message := call(syntax_error, _text(source.file), folders):
        message = message.replace("'string'", f"'{source.file.path.name}'").strip()
        for folder in source.include_paths:
            message = message.replace(f"'{folder.resolve()}/", f"'{shown_path(folder)}/")
        raise source.where.error(f"Stan cannot compile {source.file.shown}\n{message}")
    files = [(source.file.path.name, source.file), *((name, includes[at, name]) for at, name in sorted(includes))]
    text_digest = hash_of([[name, file.digest] for name, file in files])
    return Description(source, tuple(file for _, file in files[1:]), Code(tokens), text_digest)


def _text(file: SourceFile) -> str:
    # Stan allows any bytes in a comment.
    return file.content.decode("utf-8-sig", errors="replace")


def _with_includes(
    source: StanSource, open_files: tuple[SourceFile, ...], name: str, includes: dict[tuple[int, str], SourceFile]
) -> Iterator[Token]:
    """The tokens of the last open file. `includes` is filled in, by the number of the folder and the name."""
    for token in tokenise(_text(open_files[-1]), name):
        if not token.is_include:
            yield token
            continue
        where, folders = Location(open_files[-1].shown, token.line), source.include_paths
        at = next((at for at, folder in enumerate(folders) if (folder / token.text).is_file()), None)
        if at is None:
            searched = ", ".join(map(shown_path, folders))
            raise where.error(
                f"the included file {token.text} is not in {searched}", "list its folder under `include_paths`"
            )
        file = includes[at, token.text] = read_file(folders[at] / token.text, source.where)
        if any(file.path.samefile(other.path) for other in open_files):
            raise where.error(f"{token.text} includes itself")
        yield from _with_includes(source, (*open_files, file), token.text, includes)
