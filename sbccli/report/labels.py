"""Naming arms and scenarios, and choosing among them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from sbccli.errors import InputError, Location, listing, require_known
from sbccli.experiment.selection import chosen_scenarios, matches, require_matches

ArmKey = tuple[str, str]
"""The names of a scenario and of an arm in it."""


class Named(Protocol):
    scenario: str
    arm: str
    quantity: str


class Labels:
    """A label has only the names that tell one arm from the others, so a lone arm has none."""

    def __init__(self, keys: Iterable[ArmKey]) -> None:
        self.keys = list(dict.fromkeys(keys))
        self.has_scenarios = len({scenario for scenario, _ in self.keys}) > 1
        self.has_arms = len({arm for _, arm in self.keys}) > 1

    def parts(self, scenario: str, arm: str, *more: str) -> list[str]:
        return [name for name in (scenario if self.has_scenarios else "", arm if self.has_arms else "", *more) if name]

    def of(self, scenario: str, arm: str, *more: str) -> str:
        return " / ".join(self.parts(scenario, arm, *more))

    def parts_of_row(self, row: Named) -> list[str]:
        return self.parts(row.scenario, row.arm, row.quantity)

    def of_row(self, row: Named) -> str:
        return " / ".join(self.parts_of_row(row))

    def before(self, key: ArmKey, text: str) -> str:
        return f"{label}: {text}" if (label := self.of(*key)) else text


@dataclass(frozen=True)
class View:
    """What to show; by default everything. It never changes a verdict or a full table."""

    quantities: Sequence[str] = ()
    arms: Sequence[str] = ()
    scenarios: Sequence[str] = ()
    folded: bool = False

    def among_arms(self, keys: Sequence[ArmKey]) -> list[ArmKey]:
        for arm in self.arms:
            require_known(arm, dict.fromkeys(arm for _, arm in keys), "arm", Location("--arm"))
        known = list(dict.fromkeys(scenario for scenario, _ in keys))
        scenarios = set(chosen_scenarios(self.scenarios, known, Location("--scenario")))
        return [
            (scenario, arm) for scenario, arm in keys if scenario in scenarios and (not self.arms or arm in self.arms)
        ]

    def among_rows[NamedRow: Named](self, rows: Sequence[NamedRow], labels: Labels) -> list[NamedRow]:
        keys = set(self.among_arms(labels.keys))
        rows = [row for row in rows if (row.scenario, row.arm) in keys]
        require_matches(self.quantities, [row.quantity for row in rows], Location("--quantity"))
        return [
            row for row in rows if not self.quantities or any(matches(name, row.quantity) for name in self.quantities)
        ]


EVERYTHING = View()


def only_arm(keys: Sequence[ArmKey], question: str) -> ArmKey:
    for option, names in (("--scenario", [scenario for scenario, _ in keys]), ("--arm", [arm for _, arm in keys])):
        if len(set(names)) > 1:
            raise InputError(question, f"add {option} with one of {listing(dict.fromkeys(names))}")
    if not keys:
        raise InputError("that scenario has no such arm")
    return keys[0]
