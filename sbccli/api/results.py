"""What a command returns: its summary, its tables as DataFrames, and its plots as ggplots."""

import math
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sbccli.api.arguments import Names, as_names
from sbccli.errors import InputError, Location, require_known
from sbccli.experiment.files import shown_path
from sbccli.readings.registry import reading_named
from sbccli.report.files import PAGE
from sbccli.report.labels import EVERYTHING, View
from sbccli.report.page import markdown_summary
from sbccli.report.summary import Output
from sbccli.report.tables import Table
from sbccli.report.terminal import as_text

if TYPE_CHECKING:
    import pandas as pd
    from plotnine import ggplot


class Result:
    """Each CSV of the report is an attribute too, as in `result.bias` for bias.csv."""

    def __init__(self, folder: Path, command: str, read: Callable[[], Output]) -> None:
        self.folder, self.command, self._read = folder.absolute(), command, read
        self._frames: dict[str, pd.DataFrame] = {}

    @cached_property
    def _output(self) -> Output:
        return self._read()

    @property
    def verdict(self) -> str | None:
        """`pass`, `fail`, `inconclusive` or `interrupted`. Only a calibration has one."""
        return self._output.verdict

    @property
    def cause(self) -> str | None:
        """`code`, `sampler` or `unknown`, after a `fail` or `inconclusive` of a Stan arm."""
        cause = self._output.json.get("cause")
        return cause and str(cause)

    @property
    def exit_code(self) -> int:
        return int(self._output.exit_code)

    @property
    def headline(self) -> str:
        return self._output.summary.headline

    @property
    def notes(self) -> list[str]:
        """The warnings and the advice."""
        return list(self._output.summary.notes)

    @property
    def tables(self) -> list[str]:
        return list(self._output.tables())

    @property
    def plots(self) -> list[str]:
        return [figure.name for figure in self._output.figures(EVERYTHING)]

    def table(self, name: str) -> pd.DataFrame:
        if name not in self._frames:
            tables = self._output.tables()
            require_known(name, tables, "table", Location(self.command))
            self._frames[name] = _as_frame(tables[name])
        return self._frames[name]

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name.startswith("_") or name not in (*reading_named(self.command).tables, "fits") or name not in self.tables:
            raise AttributeError(f"this result has no attribute or table {name!r}")
        return self.table(name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]

    def plot(
        self,
        name: str | None = None,
        *,
        quantities: Names = (),
        arms: Names = (),
        scenarios: Names = (),
        folded: bool = False,
    ) -> ggplot:
        """One of `plots`, by default the first."""
        from sbccli.report.plots import as_ggplot

        view = as_view(quantities, arms, scenarios, folded=folded)
        figures = {figure.name: figure for figure in self._output.figures(view)}
        if not figures:
            raise InputError("there is nothing to plot")
        name = name or next(iter(figures))
        require_known(name, figures, "plot", Location(self.command))
        return as_ggplot(figures[name])

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return as_text(lambda screen: screen.summary(self._output.summary, shown_path(self.folder / PAGE)))

    def _repr_markdown_(self) -> str:
        return markdown_summary(self._output.summary)


def as_view(quantities: Names, arms: Names, scenarios: Names, *, folded: bool = False) -> View:
    return View(as_names(quantities), as_names(arms), as_names(scenarios), folded)


def _as_frame(table: Table) -> pd.DataFrame:
    import pandas as pd

    frames = [pd.DataFrame({name: _as_cells(block[name]) for name in table.header}) for block in table.blocks]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=list(table.header))


def _as_cells(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_cells, value))
    if value is None:
        return math.nan
    return str(value) if isinstance(value, str | tuple) else value
