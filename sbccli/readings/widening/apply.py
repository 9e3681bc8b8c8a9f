"""`sbc widen --apply`: the user's own draws, widened around their mean into new files."""

import codecs
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sbccli.errors import InputError, Location, listing
from sbccli.experiment.files import read_file, shown_path
from sbccli.experiment.spec import FILES, PYTHON
from sbccli.experiment.table_layout import standard
from sbccli.fitters.files.draws_file import DrawsFile
from sbccli.readings.widening.factors import Factor, Factors
from sbccli.readings.widening.same_model import require_same_model
from sbccli.report.labels import only_arm
from sbccli.report.wording import by_variable
from sbccli.store.record import ArmRecord
from sbccli.values import Array

FOLDER = "widened"
MARK = "# Widened by sbc"
CELLS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Applied:
    arm: str
    """Whose factors, if the run has several arms."""
    paths: list[Path]
    contents: dict[Path, bytes]
    """Each new file: the `paths` of the draws, and what cmdstanpy needs beside them."""
    widened: list[str]
    left: dict[str, list[str]]
    """The other columns, by the reason."""

    def facts(self) -> list[tuple[str, str]]:
        facts = [("Widened", by_variable(self.widened) + (f", by the factors of {self.arm}" if self.arm else ""))]
        facts += [("Left as they were", f"{by_variable(cells)}: {why}") for why, cells in self.left.items()]
        return facts + [("Written", shown_path(path)) for path in self.paths]


def read_draws(paths: Sequence[Path]) -> list[DrawsFile]:
    """They are the chains of one fit, and share its mean."""
    files = [DrawsFile(read_file(path, Location("--apply"))) for path in paths]
    if len({draws.file.path.name for draws in files}) < len(files):
        raise Location("--apply").error("two of the files have the same name")
    for draws in files:
        where = Location(draws.file.shown)
        if (draws.columns, draws.method) != (files[0].columns, files[0].method):
            raise where.error(f"it is not from the same fit as {files[0].file.shown}", "apply them one at a time")
        if any(line.startswith(MARK) for line in draws.lines):
            raise where.error("these draws are already widened", "give the fit's own file")
        if len(draws.draw_lines) < 2:
            raise where.error("it has fewer than two draws")
    return files


def apply_factors(
    widening: Factors, files: Sequence[DrawsFile], folder: Path | None, *, same_model: bool = False
) -> Applied:
    first, rule = files[0], widening.options.rule
    scenario, arm = _arm(widening, first)
    factors = {one.quantity: one for one in widening.factors if (one.scenario, one.arm) == (scenario, arm.name)}
    cells = first.cells
    moved: dict[int, Factor] = {}
    left: dict[str, list[str]] = {}
    for column, cell in enumerate(cells):
        factor = factors.get(cell)
        if factor and not factor.obstacle and math.isnan(factor.k(rule)):
            raise InputError(f"`{cell}`: {factor.note}", "add `--rule grid`")
        if factor and not factor.obstacle:
            moved[column] = factor
        elif cell:
            reason = factor.obstacle if factor else "the run has no factor for them"
            left.setdefault("they are the algorithm's diagnostics" if cell.endswith("__") else reason, []).append(cell)
    if not moved:
        raise Location(first.file.shown).error(
            f"none of its columns ({listing(cells, 5)}) can be widened", f"the run has factors for {listing(factors)}"
        )
    if not same_model:
        for draws in files:
            require_same_model(draws, arm)
    if len({factor.quantity for factor in moved.values()}) < len(moved):
        raise Location(first.file.shown).error("two of its columns name the same quantity", "rename one of them")
    sums = np.zeros((2, len(moved)))
    for draws in files:
        for _, _, free in _chunks(draws, moved):
            sums += [np.where(np.isfinite(free), free, 0).sum(axis=0), np.isfinite(free).sum(axis=0)]
    folder = folder or first.file.path.parent / FOLDER
    if any(path.is_file() for path in (folder, *folder.parents)):
        raise InputError(f"{shown_path(folder)} is not a folder", "choose another with --to")
    contents = {
        folder / draws.file.path.name: _widened(draws, moved, sums[0] / np.maximum(sums[1], 1), rule) for draws in files
    }
    contents |= {folder / path.name: path.read_bytes() for draws in files for path in draws.companions()}
    for path, content in contents.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise InputError(f"{shown_path(path)} exists, and is never overwritten", "choose another folder with --to")
    label = widening.assessment.labels.of("", arm.name)
    return Applied(label, list(contents)[: len(files)], contents, [cells[column] for column in moved], left)


def write_applied(applied: Applied) -> None:
    for path, content in applied.contents.items():
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_name(f".{path.name}.partial")
            try:
                partial.write_bytes(content)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)


def _arm(widening: Factors, draws: DrawsFile) -> tuple[str, ArmRecord]:
    record, known = widening.assessment.record, {(factor.scenario, factor.arm) for factor in widening.factors}
    arms = [(scenario.name, arm) for scenario, arm in record.arms() if (scenario.name, arm.name) in known]
    if not arms:
        raise InputError("--apply: the run has no quantity with a factor", "score some parameters, and run it again")
    # A Python fitter may itself call CmdStan, and a table may come from it, but only the user can say so.
    methods = (draws.method, PYTHON, FILES) if widening.options.arms else (draws.method,)
    alike = [(scenario, arm) for scenario, arm in arms if draws.method is None or arm.method in methods]
    if not alike:
        raise Location(draws.file.shown).error(
            f"these draws come from `{draws.method}`, but the run has {listing({arm.method for _, arm in arms})}",
            "calibrate the method that made them; if a Python fitter runs it, name that with --arm",
        )
    if draws.method is None:
        alike = [(scenario, arm) for scenario, arm in alike if arm.name != record.baseline] or alike
    keys = [(scenario, arm.name) for scenario, arm in alike]
    return alike[keys.index(only_arm(keys, "--apply: several arms or scenarios have factors"))]


def _chunks(draws: DrawsFile, moved: dict[int, Factor]) -> Iterator[tuple[Sequence[int], list[list[str]], Array]]:
    """Lines, their cells, and the values of the moved columns on their unconstrained scales."""
    step = max(1, CELLS_AT_ONCE // len(draws.columns))
    for start in range(0, len(draws.draw_lines), step):
        lines = draws.draw_lines[start : start + step]
        rows = list(draws.rows(lines))
        free = np.array([[_number(row[column], draws.decimal_commas) for column in moved] for row in rows])
        for at, (column, factor) in enumerate(moved.items()):
            free[:, at] = factor.scale.free(free[:, at])
            if np.isnan(free[:, at]).any():
                row = int(np.isnan(free[:, at]).argmax())
                text, (lower, upper) = rows[row][column].strip(), factor.scale
                problem = f"is outside the bounds of the calibrated model, {lower:g} to {upper:g}"
                problem = "is not a number" if math.isnan(_number(text, draws.decimal_commas)) else problem
                raise Location(draws.file.shown, lines[row] + 1, draws.columns[column]).error(
                    f"`{text[:40]}` {problem}" if text else "the cell is empty"
                )
        yield lines, rows, free


def _number(cell: str, decimal_commas: bool) -> float:
    try:
        return float(standard(cell, decimal_commas).strip(' "').replace("_", "?"))
    except ValueError:
        return math.nan


def _widened(draws: DrawsFile, moved: dict[int, Factor], means: Array, rule: str) -> bytes:
    lines, point = list(draws.lines), "," if draws.decimal_commas else "."
    for numbers, rows, free in _chunks(draws, moved):
        for at, (column, factor) in enumerate(moved.items()):
            values = factor.scale.bounded(means[at] + factor.k(rule) * (free[:, at] - means[at]))
            # A draw that was printed as its bound has no distance from the mean.
            for row, value, is_free in zip(rows, values.tolist(), np.isfinite(free[:, at]).tolist(), strict=True):
                row[column] = repr(value).replace(".", point) if is_free else row[column]
        for number, row in zip(numbers, rows, strict=True):
            lines[number] = draws.delimiter.join(row) + lines[number][len(lines[number].rstrip("\r\n")) :]
    if draws.method:
        lines.insert(1, f"{MARK}\n")
    return "".join(lines).encode("utf-8-sig" if draws.file.content.startswith(codecs.BOM_UTF8) else "utf-8")
