"""Stan's R dump format, as `rstan::stan_rdump` and R's `dump` write it. It is parsed, and never run."""

import math
import re
from typing import Any

import numpy as np

from sbccli.errors import InputError, Location
from sbccli.experiment.files import SourceFile
from sbccli.expressions.batch import MAX_CELLS

_TOKEN = re.compile(
    r"""#.*|<-|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|`[^`\n]*`|[0-9.]+(?:[eE][-+]?[0-9]+)?L?(?![\w.])|[\w.]+|\S"""
)
_NUMBER = re.compile(r"[0-9]+\.?[0-9]*(?:[eE][-+]?[0-9]+)?L?|\.[0-9]+(?:[eE][-+]?[0-9]+)?")
_EQUALS = re.compile(r"\s*=")
_WORDS = {"TRUE": 1, "FALSE": 0, "Inf": math.inf, "inf": math.inf, "Infinity": math.inf, "NaN": math.nan}
_MISSING = ("NA", "NA_integer_", "NA_real_", "NA_character_", "NULL")
_ZEROS = {"integer": 0, "logical": 0, "double": 0.0, "numeric": 0.0}


def read_r_dump(file: SourceFile) -> dict[str, Any]:
    try:
        return _Parser(file).assignments()
    except RecursionError:
        raise Location(file.shown).error("it nests too deep") from None


class _Parser:
    def __init__(self, file: SourceFile) -> None:
        self.file, self.text = file, file.text()
        self.matches = (match for match in _TOKEN.finditer(self.text) if not match[0].startswith("#"))
        self.next, self.position, self.name = "", 0, ""
        self.take()

    def take(self) -> str:
        token, match = self.next, next(self.matches, None)
        self.next, self.position = (match[0], match.start()) if match else ("", self.position)
        return token

    def accept(self, *tokens: str) -> bool:
        is_found = self.next in tokens
        if is_found:
            self.take()
        return is_found

    def error(self, problem: str) -> InputError:
        where = Location(self.file.shown, self.text.count("\n", 0, self.position) + 1, self.name)
        return where.error(
            problem, "sbc runs no R; write the file with `rstan::stan_rdump` or `cmdstanr::write_stan_json`"
        )

    def unexpected(self, wanted: str) -> InputError:
        return self.error(f"expected {wanted} but found " + (f"`{self.next[:40]}`" if self.next else "the file's end"))

    def assignments(self) -> dict[str, Any]:
        values: dict[str, Any] = {}
        while self.next:
            self.name = self.take().strip("\"'`")
            if self.name in values:
                raise self.error("this name is there twice")
            if not self.accept("<-", "="):
                raise self.unexpected("`<-`")
            values[self.name] = self.value()
            self.accept(";")
        return values

    def value(self) -> Any:
        """A number, a string, None for a missing one, or a list or array of these."""
        if self.next in ("c", "list", "structure", *_ZEROS):
            return self.call(self.take())
        if self.next[:1] in ('"', "'"):
            return self.take()[1:-1]
        if self.accept(*_MISSING):
            return None
        first = self.number()
        if not self.accept(":"):
            return first
        last = self.number()
        if not (isinstance(first, int) and isinstance(last, int) and abs(last - first) < MAX_CELLS):
            raise self.error(f"{first}:{last} is not a range of at most {MAX_CELLS:,} whole numbers")
        step = 1 if last >= first else -1
        return list(range(first, last + step, step))

    def number(self) -> int | float:
        if self.accept("-"):
            return -self.number()
        self.accept("+")
        if self.next in _WORDS:
            return _WORDS[self.take()]
        if not _NUMBER.fullmatch(self.next):
            raise self.unexpected("a number")
        digits = self.take().removesuffix("L")
        return int(digits) if digits.isdigit() and len(digits) < 19 else float(digits)

    def call(self, function: str) -> Any:
        arguments = self.arguments()
        values = [value for _, value in arguments]
        if function == "c":
            return [item for value in values for item in (value if isinstance(value, list) else [value])]
        if function == "list":
            return {name or f"item {at}": value for at, (name, value) in enumerate(arguments, 1)}
        if function == "structure" and values:
            attributes = dict(arguments[1:])
            return self.shaped(values[0], attributes.get(".Dim", attributes.get("dim")))
        (length,) = values[:1] or [0]
        if function not in _ZEROS or not isinstance(length, int) or not 0 <= length <= MAX_CELLS:
            raise self.error(f"these are not valid arguments for `{function}`")
        return np.full(length, _ZEROS[function])

    def arguments(self) -> list[tuple[str, Any]]:
        if not self.accept("("):
            raise self.unexpected("`(`")
        found = []
        while not self.accept(")"):
            name = ""
            if _EQUALS.match(self.text, self.position + len(self.next)):
                name, _ = self.take(), self.take()
            found.append((name, self.value()))
            if self.next != ")" and not self.accept(","):
                raise self.unexpected("`,` or `)`")
        return found

    def shaped(self, cells: Any, sizes: Any) -> Any:
        if sizes is None:
            return cells
        try:
            # R lists a matrix column by column.
            return np.reshape(cells, sizes, order="F")
        except ValueError, TypeError:
            raise self.error(f"its values do not fill the dimensions {sizes}") from None
