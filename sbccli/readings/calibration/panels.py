"""Which quantities get a panel, and where."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from sbccli.readings.calibration.rank_tests import Row
from sbccli.report.figures import MAX_COLUMNS, MAX_PANELS, MAX_SCENARIOS, columns_for, wrapped
from sbccli.report.labels import Labels
from sbccli.report.wording import round_robin
from sbccli.store.record import RunRecord

MAX_SIDE_BY_SIDE, MAX_BY_SCENARIO = 24, 3


@dataclass(frozen=True)
class Arrangement:
    slots: list[Row | None]
    """Line by line. None where an arm or scenario lacks the quantity."""
    columns: int
    order: str
    """How they were chosen, for the caption."""


def arrange(record: RunRecord, rows: Sequence[Row]) -> Arrangement:
    """`rows` are tested, worst first."""
    arms = [arm.name for _, arm in record.arms()]
    scenarios = [scenario.name for scenario in record.scenarios]
    slots: list[Row | None]
    fair = worst_of_each_first(rows)
    if len({row.arm for row in rows}) > 1:
        shown = _worst(rows, lambda row: row.arm, MAX_COLUMNS + 1, arms)
        lines = _worst(fair, lambda row: (row.scenario, row.title), MAX_SIDE_BY_SIDE // len(shown))
        found = {(row.scenario, row.title, row.arm): row for row in rows}
        slots = [found.get((*line, arm)) for line in lines for arm in shown]
        columns, order = len(shown), "A column for each arm, with the worst quantities on top."
    elif len({row.scenario for row in rows}) > 1 and len({row.title for row in rows}) > 1:
        declared = list(dict.fromkeys(cell for row in rows for cell in row.results.cells))
        shown = _worst(fair, lambda row: row.title, MAX_BY_SCENARIO, declared)
        by_title = {(row.scenario, row.title): row for row in rows}
        chosen = _worst(rows, lambda row: row.scenario, MAX_SCENARIOS, scenarios)
        slots = [by_title.get((scenario, title)) for scenario in chosen for title in shown]
        columns, order = len(shown), "A row for each scenario."
    else:
        slots = [*sorted(rows[:MAX_PANELS], key=lambda row: scenarios.index(row.scenario))]
        columns = columns_for(len(slots))
        order = "Worst first." if len({row.scenario for row in rows}) == 1 else ""
    if (count := sum(row is not None for row in slots)) < len(rows):
        order += f" The worst {count} of {len(rows):,} panels are shown."
    return Arrangement(slots, columns, order.strip())


def worst_of_each_first(rows: Sequence[Row]) -> list[Row]:
    """So that every arm or scenario that fails shows a failure."""
    failed = [row for row in rows if row.status == "fail"]
    return round_robin(failed, lambda row: row.results) + [row for row in rows if row.status != "fail"]


def _worst[Key: Hashable](
    rows: Sequence[Row], key: Callable[[Row], Key], most: int, order: Sequence[Key] = ()
) -> list[Key]:
    """The first few keys, put back in their declared order."""
    chosen = list(dict.fromkeys(map(key, rows)))[:most]
    return sorted(chosen, key=lambda item: order.index(item) if item in order else len(order))


def panel_title(labels: Labels, row: Row, columns: int) -> str:
    name = labels.before(("", row.arm), row.title if row.status == "pass" else f"{row.title} ({row.status})")
    return wrapped(labels.parts(row.scenario, "", name), columns)
