"""The readings by command, in the order in which a page shows them. They load late, so that `sbc --help` is quick."""

import importlib
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from sbccli.readings.base import Reading


class Registered(NamedTuple):
    folder: str
    """Its `__init__.py` has the command's help as its docstring, and its `reading.py` defines `READING`."""
    takes_experiment: bool = True
    """Otherwise it adds to the report of a finished run."""

    @property
    def help(self) -> str | None:
        return importlib.import_module(f"sbccli.readings.{self.folder}").__doc__


MAIN = "run"
"""The reading whose report no other replaces."""
READINGS = {
    MAIN: Registered("calibration"),
    "widen": Registered("widening", takes_experiment=False),
    "design": Registered("design"),
    "bias": Registered("bias"),
    "ensemble": Registered("ensemble"),
}


def reading_named(name: str, **options: Any) -> Reading:
    return importlib.import_module(f"sbccli.readings.{READINGS[name].folder}.reading").READING(**options)
