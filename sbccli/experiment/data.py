"""Fixed data, from mappings and files."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sbccli.errors import InputError, Location
from sbccli.experiment.files import SourceFile
from sbccli.experiment.r_dump import read_r_dump
from sbccli.experiment.table_layout import NUMBER, doubtful_thousands, has_decimal_commas, layout, standard
from sbccli.experiment.totals_row import totals_row
from sbccli.values import Values, as_value, is_plain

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
    from_files: set[str] = field(default_factory=set)

    @property
    def labels(self) -> dict[str, Any]:
        """What is not numbers, as Python code gets it."""
        return {name: other.raw for name, other in self.others.items()}

    def update(self, later: Data) -> None:
        for name in later.places:
            self.values.pop(name, None)
            self.others.pop(name, None)
        self.values |= later.values
        self.others |= later.others
        self.places |= later.places
        self.from_files = self.from_files - later.places.keys() | later.from_files

    @classmethod
    def of_file(cls, file: SourceFile, where: Location) -> Data:
        reader = _READERS.get(file.path.suffix.lower())
        if reader is None:
            raise where.error(f"{file.shown} is not a .json, .csv, .tsv, .txt or .R file")
        return cls.of_content(reader(file), file)

    @classmethod
    def of_content(cls, content: Mapping[str, Any], file: SourceFile) -> Data:
        data, shown = cls(), file.shown
        for name, raw in content.items():
            data.set(name, raw, Location(shown, None, name))
        data.from_files = set(data.values)
        return data

    def read_as_declared(self, dimensions: Mapping[str, int]) -> None:
        """R does not tell a number from a vector of length one, so neither do the files that it writes."""
        for name in self.from_files & dimensions.keys():
            value = self.values[name]
            if is_plain(value) and value.size == 1 and value.ndim < 2 and dimensions[name] < 2:
                self.values[name] = value.reshape((1,) * dimensions[name])

    def taking(self, name: str, source: Data) -> Data:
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
                self.others[name] = NotNumbers(raw, str(where.error(f"this is not an array of numbers: {error}")))

    def require_numbers(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self.others:
                raise InputError(self.others[name].complaint)


def unboxed(content: dict[str, Any]) -> dict[str, Any]:
    if not all(isinstance(value, list | dict) for value in content.values()):
        return content
    # No number stands alone, so this is how R's jsonlite writes: 10 as [10].
    return {name: value[0] if _is_boxed(value) else value for name, value in content.items()}


def _is_boxed(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 1 and not isinstance(value[0], list | dict | None)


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
    except RecursionError, ValueError:
        raise Location(file.shown).error("it nests too deep, or has a number with too many digits") from None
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
    if len(header) == 1 and file.path.suffix.lower() != ".csv" and all(" " in cells[0] for _, cells in body if cells):
        raise Location(file.shown, header_line).error("its columns are separated by spaces", "separate them by tabs")
    for name in header:
        if name and header.count(name) > 1:
            raise Location(file.shown, header_line, name).error("two columns have this name", "rename one of them")
    line_numbers = [line for line, _ in body]
    written = {name: [row[at] if row else "" for _, row in body] for at, name in enumerate(header) if name}
    commas = has_decimal_commas((cell for _, row in body for cell in row), delimiter)
    # The column of row names, which R leaves unnamed, may hold the word "Total".
    every = [[standard(row[at], commas) if row else "" for _, row in body] for at in range(len(header))]
    if (row := totals_row(every)) is not None:
        raise Location(file.shown, line_numbers[row]).error(
            "this row holds totals or means of the others, and would be read as one more observation",
            "remove it; if it is an observation, rename it or move it to another place in the table",
        )
    doubtful = doubtful_thousands(list(written.values()), delimiter)
    return {name: _column(cells, line_numbers, file, name, commas, doubtful) for name, cells in written.items()}


def _column(cells: list[str], lines: list[int], file: SourceFile, name: str, commas: bool, doubtful: set[str]) -> Any:
    numbers = [_TRUTH_VALUES.get(cell.lower()) or standard(cell, commas) for cell in cells]
    for line, cell, number in zip(lines, cells, numbers, strict=True):
        if cell in doubtful:
            problem = f"`{cell}` may be {float(number):g} or, with a point for thousands, {cell.replace('.', '')}"
            fix = "write numbers without thousands marks; if the point is a decimal one, separate the columns by commas"
        elif not NUMBER.fullmatch(number):
            problem = f"`{number[:40]}` is not a number" if number else "the cell is empty"
            fix = "write a plain number, without units or thousands marks, or remove the row; code labels as 1, 2, ..."
        else:
            continue
        return NotNumbers(cells, str(Location(file.shown, line, name).error(problem, fix)))
    is_whole = all(cell.lstrip("+-").isdigit() and len(cell) < 19 for cell in numbers)
    return np.array([int(cell) for cell in numbers] if is_whole else [float(cell) for cell in numbers])


_READERS: dict[str, Callable[[SourceFile], dict[str, Any]]] = {
    ".json": lambda file: unboxed(read_json(file)),
    **dict.fromkeys((".csv", ".tsv", ".txt"), _read_csv),
    **dict.fromkeys((".r", ".rdump"), read_r_dump),
}
