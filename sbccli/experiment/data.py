"""Fixed data, from mappings, JSON and CSV."""

import csv
import io
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sbccli.errors import InputError, Location
from sbccli.experiment.files import SourceFile
from sbccli.experiment.table_layout import NUMBER, has_decimal_commas, layout, standard
from sbccli.values import Values, as_value

_TRUTH_VALUES = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class NotNumbers:
    """An entry such as a column of labels. It is harmless until Stan or an expression asks for it."""

    raw: Any
    complaint: str


@dataclass
class Data:
    values: Values = field(default_factory=dict)
    others: dict[str, NotNumbers] = field(default_factory=dict)
    places: dict[str, Location] = field(default_factory=dict)
    """Where each name was last set or deleted."""
    overrides: dict[str, Location] = field(default_factory=dict)
    """What the command line, a scenario or an arm has set by name, and so must expect something to read."""

    @property
    def labels(self) -> dict[str, Any]:
        """What is not numbers, as Python code gets it."""
        return {name: other.raw for name, other in self.others.items()}

    @property
    def content(self) -> list[object]:
        """For a fingerprint."""
        return [
            sorted(self.values.items(), key=lambda item: item[0]),
            sorted([name, repr(raw)] for name, raw in self.labels.items()),
        ]

    def update(self, later: "Data") -> None:
        for name in later.places:
            self.values.pop(name, None)
            self.others.pop(name, None)
        self.values |= later.values
        self.others |= later.others
        self.places |= later.places

    def taking(self, name: str, source: "Data") -> "Data":
        """A copy in which this name is as it is in `source`."""
        values, others = (
            {key: value for key, value in ours.items() if key != name}
            | {key: theirs[key] for key in {name} & theirs.keys()}
            for ours, theirs in ((self.values, source.values), (self.others, source.others))
        )
        return Data(values, others)

    def set(self, name: str, raw: Any, where: Location) -> None:
        self.places[name] = where
        if isinstance(raw, NotNumbers):
            self.others[name] = raw
        elif raw is not None:
            try:
                self.values[name] = as_value(raw)
            except ValueError as error:
                self.others[name] = NotNumbers(raw, str(where.error(f"this is no array of numbers: {error}")))

    def require_numbers(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self.others:
                raise InputError(self.others[name].complaint)


def read_data_file(file: SourceFile, where: Location) -> dict[str, Any]:
    readers = {".json": read_json, ".csv": _read_csv}
    if file.path.suffix.lower() not in readers:
        raise where.error(f"{file.shown} is neither a .json nor a .csv file")
    return readers[file.path.suffix.lower()](file)


def read_json(file: SourceFile) -> dict[str, Any]:
    def without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        seen: dict[str, Any] = {}
        for key, value in pairs:
            if key in seen:
                raise Location(file.shown, None, key).error("this name is there twice", "keep one of the two")
            seen[key] = value
        return seen

    try:
        content = json.loads(file.text(), object_pairs_hook=without_duplicates)
    except json.JSONDecodeError as error:
        raise Location(file.shown, error.lineno).error(
            f"this is not JSON: {error.msg} (column {error.colno})",
            "JSON has no comments, no comma before a closing bracket, and double quotes around names",
        ) from None
    except (RecursionError, ValueError):
        raise Location(file.shown).error("it nests too deep or holds an endless number") from None
    if not isinstance(content, dict):
        raise Location(file.shown).error("it must hold one JSON object", 'write {"N": 3, "y": [1, 2, 3]}')
    return content


def _read_csv(file: SourceFile) -> dict[str, Any]:
    lines = list(io.StringIO(file.text(), newline=""))
    try:
        skipped, delimiter = layout(lines)
    except csv.Error as error:
        raise Location(file.shown).error(f"this is not CSV: {error}") from None
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(skipped + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise Location(file.shown, skipped + reader.line_num).error(f"this is not CSV: {error}") from None
    filled = [at for at, (_, cells) in enumerate(rows) if any(cells)]
    if len(filled) < 2:
        raise Location(file.shown).error("the file has no rows of data")
    header_line, header = rows[filled[0]]
    # With one column, a blank line between values is a missing value.
    body = rows[filled[0] + 1 : filled[-1] + 1] if len(header) == 1 else [rows[at] for at in filled[1:]]
    if all(NUMBER.fullmatch(name) for name in header if name):
        raise Location(file.shown, header_line).error("the first row holds numbers", "add a row of column names")
    for line, cells in body:
        if any(cells[len(header) :]) or 0 < len(cells) < len(header):
            raise Location(file.shown, line).error(
                f"this row has {len(cells)} cells, but the header on line {header_line} has {len(header)}",
                "start the file with one row of column names, and give every row a cell for each",
            )
    columns: dict[str, Any] = {}
    commas = has_decimal_commas((cell for _, row in body for cell in row), delimiter)
    for at, name in enumerate(header):
        if name in columns:
            raise Location(file.shown, header_line, name).error("two columns have this name", "rename one of them")
        if name:
            cells = [row[at] if row else "" for _, row in body]
            columns[name] = _column(cells, [line for line, _ in body], file, name, commas)
    return columns


def _column(cells: list[str], lines: list[int], file: SourceFile, name: str, commas: bool) -> Any:
    numbers = [_TRUTH_VALUES.get(cell.lower()) or standard(cell, commas) for cell in cells]
    for line, cell in zip(lines, numbers, strict=True):
        if not NUMBER.fullmatch(cell):
            problem = f"`{cell[:40]}` is not a number" if cell else "the cell is empty"
            fix = "write a plain number, without units or thousands marks, or remove the row; code labels as 1, 2, ..."
            return NotNumbers(cells, str(Location(file.shown, line, name).error(problem, fix)))
    is_whole = all(cell.lstrip("+-").isdigit() and len(cell) < 19 for cell in numbers)
    return np.array([int(cell) for cell in numbers] if is_whole else [float(cell) for cell in numbers])
