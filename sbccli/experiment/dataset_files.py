"""Which files hold each dataset of `simulator.files`."""

import itertools
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from sbccli.experiment.file_patterns import SIM, FilePattern, natural_order
from sbccli.experiment.files import shown_path

DATA_PREFIX, TRUTH_PREFIX = "data_", "truth_"


class DatasetFiles(NamedTuple):
    """Paths are text, which a cluster leaves as it is."""

    path: str
    truth: str | None
    """The file beside it that holds its truths, as `sbc simulate` writes them."""
    number: int | None
    """What `{sim}` stands for in its name."""

    @property
    def shown(self) -> str:
        return shown_path(self.path)


def data_file_name(sim: int) -> str:
    return f"{DATA_PREFIX}{sim}.json"


def truth_file_name(sim: int) -> str:
    return f"{TRUTH_PREFIX}{sim}.json"


def dataset_files(pattern: FilePattern) -> list[DatasetFiles]:
    """In the order of their simulations. `data_7.json` and `truth_7.json` are one dataset, whichever is matched."""
    numbers = {_twin(path, TRUTH_PREFIX, DATA_PREFIX) or path: number for path, number in pattern.numbers.items()}
    paths = sorted(numbers, key=lambda path: (numbers[path] or 0, natural_order(path)))
    truths = {path: _twin(path, DATA_PREFIX, TRUTH_PREFIX) for path in paths}
    if not any(truth and os.path.isfile(truth) for truth in truths.values()):
        truths = dict.fromkeys(paths)
    return [DatasetFiles(path, truths[path], numbers[path]) for path in paths]


def _twin(path: str, prefix: str, other: str) -> str | None:
    folder, name = os.path.split(path)
    return os.path.join(folder, other + name.removeprefix(prefix)) if name.startswith(prefix) else None


def numbers_in_names(files: Sequence[DatasetFiles]) -> list[int]:
    """The number that tells each file from the others; none if there is no such."""
    found = [list(map(int, re.findall(r"[0-9]+", file.path))) for file in files]
    if len(set(map(len, found))) != 1:
        return []
    varying = [column for column in zip(*found, strict=True) if len(set(column)) == len(files)]
    return list(varying[-1]) if varying else []


def require_distinct_numbers(pattern: FilePattern, files: list[DatasetFiles]) -> None:
    for first, second in itertools.pairwise(files):
        if first.number is not None and first.number == second.number:
            raise pattern.where.error(
                f"`{SIM}` stands for {first.number} in both {first.shown} and {second.shown}",
                "keep one dataset for each number, or narrow the pattern",
            )
