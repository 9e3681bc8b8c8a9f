"""A pattern that names many files, such as `fits/{sim}/*.csv`."""

import glob
import os
import re
from dataclasses import dataclass, field

from sbccli.errors import Location

SIM, SCENARIO = "{sim}", "{scenario}"
_NUMBER = r"(?<![0-9])([0-9]+)(?![0-9])"


@dataclass(frozen=True)
class FilePattern:
    written: str
    where: Location
    numbers: dict[str, int | None] = field(repr=False)
    """By absolute path in natural order, what `{sim}` stands for in each file that it matches."""

    def __str__(self) -> str:
        return self.written

    @property
    def is_numbered(self) -> bool:
        return SIM in self.written

    def for_number(self, number: int) -> str:
        return self.written.replace(SIM, str(number))


def natural_order(path: str) -> list[str | int]:
    """`sim_2` comes before `sim_10`."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", path))]


def find_files(pattern: str) -> dict[str, int | None]:
    """`pattern` is absolute. A folder or file whose name has no number in the place of `{sim}` does not match."""
    numbered = re.compile(glob.translate(pattern.replace(SIM, "\0"), recursive=True).replace("\0", _NUMBER))
    found = {}
    for path in sorted(set(glob.iglob(pattern.replace(SIM, "[0-9]*"), recursive=True)), key=natural_order):
        if (match := numbered.match(path)) and os.path.isfile(path):
            numbers = set(map(int, match.groups()))
            if len(numbers) <= 1:
                found[path] = min(numbers, default=None)
    return found
