"""YAML as plain Python values, remembering the line of each key.

Scalars follow YAML 1.2: `1e-3` is a number, and `on`, `no` and dates are text.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from sbccli.errors import InputError, Location, listing

MAX_NESTING = 40
TO_FILL_IN = "TODO"
MAX_VALUES = 2_000_000
QUOTING_FIX = 'put quotes around an expression, glob or element inside { } or [ ], as in ["beta[2]", "z*"]'

KeyPath = tuple[str | int, ...]

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}(_[0-9]{3})*")
REAL = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_WORDS_OF_NUMBERS = {".inf": "inf", "+.inf": "inf", "-.inf": "-inf", ".nan": "nan"}


@dataclass(frozen=True)
class Document:
    content: Any
    file: str
    places: dict[KeyPath, tuple[str, int | None]]
    origins: dict[KeyPath, KeyPath] = field(default_factory=dict)
    """Where the keys that an arm or a scenario has overridden are written."""

    def origin(self, path: KeyPath) -> KeyPath:
        depth = next((depth for depth in range(len(path), 0, -1) if path[:depth] in self.origins), 0)
        return (*self.origins.get(path[:depth], ()), *path[depth:])

    def at(self, *path: str | int) -> Location:
        """The place of a key, or of the nearest key above it."""
        path = self.origin(path)
        known = next((path[:depth] for depth in range(len(path), 0, -1) if path[:depth] in self.places), ())
        file, line = self.places.get(known, (self.file, None))
        return Location(file, line, dotted(path))


def dotted(path: KeyPath) -> str:
    return ".".join(part for part in path if isinstance(part, str))


def read_yaml(text: str, file: str) -> Document:
    # Reading that many values would take seconds.
    if max(text.count(","), text.count("\n")) > MAX_VALUES:
        raise _too_many_values(Location(file))
    try:
        reader = _Reader(yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)), file)
        return Document(reader.document(), file, reader.places)
    except yaml.MarkedYAMLError as error:
        lines = text.splitlines() or [""]
        # An unclosed bracket or a missing colon is noticed lines later, so name the line that opened it.
        mark = error.context_mark if re.search("flow|simple key", error.context or "") else error.problem_mark
        number = min(mark.line if mark else 0, len(lines) - 1)
        raise Location(file, number + 1).error(
            f"YAML cannot read `{lines[number].strip()[:80]}`: {error.problem}", _syntax_fix(lines[number])
        ) from None
    except UnicodeError:
        raise Location(file).error("this is not UTF-8 text") from None
    except yaml.YAMLError as error:
        raise Location(file).error(f"YAML cannot read it: {str(error).splitlines()[0]}") from None


class _Dumper(yaml.SafeDumper):
    """Also quotes text such as `1e3`, which YAML 1.1 leaves bare and we would read back as a number."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(f"{REAL.pattern}$"), list("+-.0123456789"))


def write_yaml(content: Any) -> str:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)


def _too_many_values(where: Location) -> InputError:
    return where.error(
        f"the file holds more than {MAX_VALUES:,} values, aliases expanded", "move data to a JSON or CSV file"
    )


def _syntax_fix(line: str) -> str:
    if "\t" in line:
        return "indent with spaces, not tabs"
    if "\N{NO-BREAK SPACE}" in line:
        return "retype the spaces on this line: some are no-break spaces, as from a web page"
    if line.startswith("```"):
        return "remove the lines of backticks"
    if "~" in line:
        return "write `name: distribution(...)`"
    if re.search(r"[\[{*!@%]|: .*: ", line):
        return QUOTING_FIX + ", and around any value that starts with one of [ { * ! @ % or holds `: `"
    return "check the indentation, and that each key is followed by a colon and a space"


def _scalar(event: yaml.ScalarEvent) -> Any:
    text = event.value
    if event.style or event.tag:
        return text
    if _INTEGER.fullmatch(text):
        return int(text)
    if REAL.fullmatch(text):
        return float(text)
    if text.lower() in _WORDS_OF_NUMBERS:
        return float(_WORDS_OF_NUMBERS[text.lower()])
    return _WORDS.get(text.lower(), text)


class _Reader:
    def __init__(self, events: Iterator[Any], file: str) -> None:
        self.events, self.file = events, file
        self.places: dict[KeyPath, tuple[str, int | None]] = {}
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.count = 0
        self.unfilled: list[Location] = []

    def where(self, event: Any, path: KeyPath) -> Location:
        return Location(self.file, event.start_mark.line + 1, dotted(path))

    def document(self) -> Any:
        content = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                another = self.value(next(self.events), ())
                if content is not None and another is not None:
                    raise self.where(event, ()).error("a second document starts here", "remove the `---`")
                content = another if content is None else content
        if self.unfilled:
            rest = listing((where.key.rpartition(".")[2] for where in self.unfilled[1:]), 12)
            others = f", as are {rest}" if len(self.unfilled) > 1 else ""
            raise self.unfilled[0].error(f"this is still {TO_FILL_IN}{others}", "fill it in")
        return content

    def value(self, event: Any, path: KeyPath) -> Any:
        if len(path) > MAX_NESTING:
            raise self.where(event, path[:1]).error(f"the file nests more than {MAX_NESTING} deep")
        before = self.count
        self.count += 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.where(event, path).error(f"YAML reads `*{event.anchor}` as an alias", QUOTING_FIX)
            value, size = self.anchors[event.anchor]
            self.count += size
        elif event.tag and event.tag != "tag:yaml.org,2002:str":
            raise self.where(event, path).error("YAML reads a leading `!` as a tag", "put quotes around the value")
        elif isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(self.events), yaml.SequenceEndEvent):
                if len(path) == 1:
                    self.places[(*path, len(value))] = (self.file, item.start_mark.line + 1)
                value.append(self.value(item, (*path, len(value))))
        else:
            value = self.mapping(path, flow=event.flow_style)
        if self.count > MAX_VALUES:
            raise _too_many_values(self.where(event, path))
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchors[event.anchor] = (value, self.count - before)
        return value

    def mapping(self, path: KeyPath, *, flow: bool) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.where(event, path).error("a key must be a name", QUOTING_FIX)
            key = event.value
            where = self.where(event, (*path, key))
            if key in own:
                raise where.error(f"this key is already on line {self.places[(*path, key)][1]}", "keep one of the two")
            value = self.value(next(self.events), (*path, key))
            if value == TO_FILL_IN:
                self.unfilled.append(where)
            if flow and isinstance(value, str) and value.count("(") > value.count(")"):
                raise where.error(f"YAML cut this value at a comma, leaving `{value}`", QUOTING_FIX)
            if key == "<<" and isinstance(value, dict):
                inherited |= value
            else:
                self.places[(*path, key)] = (self.file, where.line)
                own[key] = value
        return inherited | own
