"""A simulator written in Python."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from sbccli.errors import Location, SimulationError, listing
from sbccli.experiment.data import Data
from sbccli.experiment.files import SourceFile
from sbccli.experiment.user_code import UserCodeError, call, data_for_python, for_python, load_module
from sbccli.simulators.base import Density, FitView, NoDensityError
from sbccli.values import Array, Values, as_value, has_nan

SIGNATURES = {
    "prior": "prior(rng, data)",
    "likelihood": "likelihood(rng, params, data)",
    "fresh": "fresh(rng, params, data)",
}


@dataclass(frozen=True)
class PythonSimulator:
    file: SourceFile
    data: Data

    def requiring(self, *functions: str) -> Self:
        for name in functions:
            if not callable(getattr(load_module(self.file), name, None)):
                raise Location(self.file.shown).error(
                    f"there is no function `{name}`", f"define `{SIGNATURES[name]} -> dict`"
                )
        return self

    def at_truth(
        self, rng: Generator, truth: Values, offered: Collection[str], fresh: Collection[str]
    ) -> tuple[Values, Collection[str]]:
        """In place of `prior`, whose draws of anything else would not belong to this truth."""
        params = {name: value for name, value in truth.items() if name in offered}
        new = self._draw("fresh", rng, for_python(params), data_for_python(self.data)) if fresh else {}
        if new.keys() != set(fresh):
            raise Location(self.file.shown).error(
                f"`fresh` returns {listing(new)}, but `pool.fresh` has {listing(fresh)}", "make them agree"
            )
        return params | new, fresh

    def prior(self, rng: Generator) -> Values:
        return self._draw("prior", rng, data_for_python(self.data))

    def likelihood(self, rng: Generator, params: Values) -> Values:
        try:
            drawn = self._draw("likelihood", rng, for_python(params), self._data_with(params))
        except SimulationError as error:
            if undefined := [name for name, value in params.items() if has_nan(value) and name[:1] != "_"]:
                raise SimulationError(f"{error}, where the truth `{undefined[0]}` is not a number") from None
            raise
        if both := drawn.keys() & params.keys():
            raise Location(self.file.shown).error(
                f"`prior` and `likelihood` both return {listing(sorted(both))}", "return each name from one of them"
            )
        return drawn

    def _data_with(self, simulated: Values) -> dict[str, Any]:
        # A simulated covariate replaces the fixed one for the fit, so it must here too.
        fixed = data_for_python(self.data)
        return fixed | for_python({name: value for name, value in simulated.items() if name in fixed})

    def _draw(self, function: str, *arguments: Any) -> Values:
        try:
            result = call(getattr(load_module(self.file), function), self.file, *arguments)
        except UserCodeError as error:
            raise error.during(SIGNATURES[function]) from None
        where = Location(self.file.path.name, None, function)
        if not isinstance(result, Mapping):
            raise where.error(f"it returns {type(result).__name__}", "return a dict of names and values")
        values = {}
        for name, raw in result.items():
            try:
                values[str(name)] = as_value(raw)
            except ValueError as error:
                raise where.error(f"`{name}` is not an array of numbers: {error}") from None
            # A truth that is NaN has a rank. Where the data depend on it, they show that.
            if function != "prior" and has_nan(values[str(name)]):
                raise SimulationError(f"{where}: `{name}` is not a number (NaN)")
        return values

    def log_likelihood(self, view: FitView) -> Density:
        if not callable(getattr(load_module(self.file), "log_lik", None)):
            raise NoDensityError(f"{self.file.path.name} defines no `log_lik(params, data)`")
        if in_part := view.unread.keys() - view.wholly_unread:
            raise NoDensityError(f"`log_lik` may count the cells of {listing(sorted(in_part))} that the fit skips")
        return partial(self._log_lik, view.wholly_unread)

    def _log_lik(self, withheld: Collection[str], received: Values, draws: Values) -> Array:
        received = {name: value for name, value in received.items() if name not in withheld}
        function = load_module(self.file).log_lik
        totals = np.empty(len(next(iter(draws.values()))))
        for row in range(len(totals)):
            given = for_python(received)
            params = given | for_python({name: value[row] for name, value in draws.items()})
            try:
                totals[row] = call(
                    lambda *both: float(np.sum(function(*both))), self.file, params, data_for_python(self.data) | given
                )
            except UserCodeError as error:
                if isinstance(error.__cause__, KeyError):
                    name = "".join(map(str, error.__cause__.args))
                    if name in params or name in self.data.values:
                        raise SimulationError(f"{error} (it is in the other of `params` and `data`)") from None
                    reason = f"`log_lik` reads `{name}`, which the fit neither receives nor reports"
                    raise NoDensityError(reason, unknown=name) from None
                raise error.during("log_lik(params, data)") from None
        return totals

    def log_joint(self, view: FitView) -> Density:
        raise NoDensityError("a Python simulator gives no density for its prior")
