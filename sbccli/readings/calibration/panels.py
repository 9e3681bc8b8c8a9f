"""Which quantities get a panel, and where.

Failures come first. The other panels are chosen without regard to their p-values, since the worst 20 of 200 calibrated
quantities look miscalibrated.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.readings.calibration.rank_tests import Row
from sbccli.report.figures import MAX_COLUMNS, MAX_PANELS, MAX_SCENARIOS, panel_title
from sbccli.report.labels import Labels
from sbccli.report.wording import round_robin
from sbccli.store.record import RunRecord
from sbccli.values import variable_of

MAX_SIDE_BY_SIDE, MAX_BY_SCENARIO, MAX_SPLITS, MAX_OVERLAID = 24, 3, 2, 200
MAX_FAILED_ELEMENTS = 3


class Kind(IntEnum):
    """In the order in which they are shown."""

    FAILURE = 0
    SCALAR = 1
    LOG_LIK = 2
    CONTAINER = 3


class Item(NamedTuple):
    """A quantity, or a variable with all its elements."""

    kind: Kind
    name: str
    within: tuple[str, ...]
    """The scenario or arm, where each has its own line."""


@dataclass(frozen=True)
class Panel:
    rows: list[Row]
    """They have the same number of simulations, and so the same band."""
    title: str


@dataclass(frozen=True)
class Arrangement:
    slots: list[Panel | None]
    """Line by line. None where an arm or scenario lacks the quantity."""
    columns: int | None
    order: str
    """How they were chosen, for the caption."""


def arrange(record: RunRecord, labels: Labels, rows: Sequence[Row], *, overlays: bool) -> Arrangement:
    """`rows` are tested, worst first."""
    arms = _worst(rows, lambda row: row.arm, MAX_COLUMNS + 1, [arm.name for _, arm in record.arms()])
    scenarios = [scenario.name for scenario in record.scenarios]
    chooser, columns, order = _Chooser(rows, labels, scenarios, overlays), None, ""
    if subsets := _subsets(record, rows):
        items = chooser.items(MAX_SIDE_BY_SIDE // len(subsets), lambda row: (row.scenario, row.arm))
        slots = [chooser.panel(item, item.within[0], item.within[1], subset) for item in items for subset in subsets]
        columns, order = len(subsets), "All simulations, then each half."
    elif len(arms) > 1:
        items = chooser.items(MAX_SIDE_BY_SIDE // len(arms), lambda row: (row.scenario,))
        slots = [chooser.panel(item, item.within[0], arm) for item in items for arm in arms]
        columns, order = len(arms), "A column for each arm."
    elif len({row.scenario for row in rows}) > 1 and len({row.quantity for row in rows}) > 1:
        shown = _worst(rows, lambda row: row.scenario, MAX_SCENARIOS, scenarios)
        items = chooser.items(max(MAX_BY_SCENARIO, min(MAX_COLUMNS, MAX_SIDE_BY_SIDE // len(shown))), lambda _: ())
        slots = [chooser.panel(item, scenario, arms[0]) for scenario in shown for item in items]
        columns, order = len(items), "A row for each scenario."
    else:
        items = chooser.items(MAX_PANELS, lambda row: (row.scenario,))
        slots = [chooser.panel(item, item.within[0], arms[0]) for item in items]
    drawn = {id(row) for panel in slots if panel for row in panel.rows}
    texts = [
        order,
        "Failures come first." if any(item.kind is Kind.FAILURE for item in items) else "",
        "The elements of a container are overlaid." if any(panel and len(panel.rows) > 1 for panel in slots) else "",
        f"{len(drawn):,} of {len(rows):,} quantities are shown." if len(drawn) < len(rows) else "",
    ]
    return Arrangement(slots, columns, " ".join(filter(None, texts)))


def worst_of_each_first(rows: Sequence[Row]) -> list[Row]:
    """So that every arm or scenario that fails shows a failure."""
    failed = [row for row in rows if row.status == "fail"]
    return round_robin(failed, lambda row: row.results) + [row for row in rows if row.status != "fail"]


def _worst[Key: Hashable](rows: Sequence[Row], key: Callable[[Row], Key], most: int, order: Sequence[Key]) -> list[Key]:
    """The keys of the failures and then the first others, in their declared order."""
    present = set(map(key, rows))
    chosen = list(
        dict.fromkeys([*(key(row) for row in rows if row.status != "pass"), *filter(present.__contains__, order)])
    )
    return sorted(chosen[:most], key=order.index)


def _subsets(record: RunRecord, rows: Sequence[Row]) -> list[str]:
    """None without `split_by`."""
    halves = [row for row in rows if row.subset != "all"]
    names = _worst(halves, lambda row: row.subset.partition(" ")[2], MAX_SPLITS, list(record.split_by))
    return ["all", *(f"{side} {name}" for name in names for side in ("low", "high"))] if names else []


class _Chooser:
    def __init__(self, rows: Sequence[Row], labels: Labels, scenarios: Sequence[str], overlays: bool) -> None:
        self.rows, self.labels = rows, labels
        self.scenarios = {name: at for at, name in enumerate(scenarios)}
        self.declared = sorted(rows, key=lambda row: (self.scenarios[row.scenario], row.results.cells[row.quantity]))
        sizes = Counter(map(variable_of, {row.quantity for row in rows}))
        self.containers = {name for name, size in sizes.items() if size > 1 and overlays}
        self.by_variable: dict[tuple[str, ...], list[Row]] = defaultdict(list)
        for row in self.declared:
            self.by_variable[row.scenario, row.arm, row.subset, variable_of(row.quantity)].append(row)

    def items(self, most: int, within: Callable[[Row], tuple[str, ...]]) -> list[Item]:
        rejected = [row for row in self.rows if row.status != "pass"]
        # The other failures of a container show in its own panel.
        worst = round_robin(rejected, lambda row: (row.results, self._item(row, ())), MAX_FAILED_ELEMENTS)
        worst = round_robin(worst, lambda row: row.results)
        failures = list(dict.fromkeys(Item(Kind.FAILURE, row.quantity, within(row)) for row in worst))
        others = list(dict.fromkeys(self._item(row, within(row)) for row in self.declared))
        # Many failures leave room for the rest, unless it takes them all to show one of each arm that fails.
        room = max(math.ceil(most / 2), most - len(others), len({row.results for row in rejected}))
        failures = failures[: min(room, most)]
        alone = {(item.name, item.within) for item in failures}
        needed = {self._item(row, within(row)) for row in self.rows if (row.quantity, within(row)) not in alone}
        failing = {self._item(row, within(row)) for row in rejected}
        others = [item for item in others if item in needed]
        in_turn = round_robin(round_robin(others, lambda item: (item.kind, item.within)), lambda item: item.within)
        chosen = set(sorted(in_turn, key=lambda item: item not in failing)[: most - len(failures)])
        places = {line: at for at, line in enumerate(dict.fromkeys(item.within for item in others))}
        return failures + sorted(filter(chosen.__contains__, others), key=lambda item: (places[item.within], item.kind))

    def _item(self, row: Row, within: tuple[str, ...]) -> Item:
        if variable_of(row.quantity) in self.containers:
            return Item(Kind.CONTAINER, variable_of(row.quantity), within)
        return Item(Kind.LOG_LIK if row.quantity == JOINT_LOG_LIK else Kind.SCALAR, row.quantity, within)

    def panel(self, item: Item, scenario: str, arm: str, subset: str = "all") -> Panel | None:
        every = self.by_variable[scenario, arm, subset, variable_of(item.name)]
        every = every if item.kind is Kind.CONTAINER else [row for row in every if row.quantity == item.name]
        if not every:
            return None
        ((n, _),) = Counter(row.n for row in every).most_common(1)
        alike = [row for row in every if row.n == n]
        # Of very many elements: those that do not pass, and others from all along the container.
        stride = math.ceil(len(alike) / MAX_OVERLAID)
        rows = [row for at, row in enumerate(alike) if row.status != "pass" or at % stride == 0]
        rows = sorted(rows, key=lambda row: row.status == "pass")[:MAX_OVERLAID]
        name = every[0].quantity if len(every) == 1 else item.name
        name = self.labels.before(("", arm), name if subset == "all" else f"{name}, {subset}")
        return Panel(rows, panel_title(self.labels.parts(scenario, "", name + _remark(every, len(rows)))))


def _remark(rows: Sequence[Row], shown: int) -> str:
    if len(rows) == 1:
        return "" if rows[0].status == "pass" else f" ({rows[0].status})"
    statuses = Counter(row.status for row in rows if row.status != "pass")
    size = f"{len(rows):,} elements" if shown == len(rows) else f"{shown:,} of {len(rows):,} elements"
    return f" ({', '.join([size, *(f'{count:,} {status}' for status, count in statuses.items())])})"
