"""A fit written in Python: for other samplers, and for closed forms."""

import inspect
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sbccli.errors import listing
from sbccli.experiment.spec import PythonFunction
from sbccli.experiment.user_code import OutOfTime, UserCodeError, call, for_python, load_function, time_limit
from sbccli.fitters.base import WHOLE, Diagnostics, Fit, Fitter, Request, Status
from sbccli.stats.predictives import Predictive
from sbccli.stats.thinning import kept_rows
from sbccli.values import Values, as_value, is_plain

Outline = dict[str, dict[str, str]]
"""For each arm that a fitter returns, the kind of each quantity: `draws`, `normal` and so on."""


class _BadReturnError(Exception):
    pass


def outline(fit: Fit) -> Outline:
    return {
        arm: {name: value.kind if isinstance(value, Predictive) else "draws" for name, value in posterior.items()}
        for arm, posterior in fit.posteriors.items()
    }


@dataclass(frozen=True)
class PythonFitter(Fitter):
    function: PythonFunction
    draws: int
    timeout: float
    labels: dict[str, Any]
    """Data that are not numbers."""
    expected: Outline | None = None

    @property
    def origin(self) -> PythonFunction:
        return self.function

    def load(self) -> Callable[..., Any]:
        return load_function(self.function, "rng, data")

    @cached_property
    def _keywords(self) -> dict[str, int]:
        return {"draws": self.draws} if "draws" in inspect.signature(self.load()).parameters else {}

    def fit(self, request: Request, mapping: Callable[[dict[str, Any]], dict[str, Any]] = dict) -> Fit:
        function, rng = self.load(), np.random.default_rng(request.seed)
        data, start = mapping(self.labels | for_python(request.data)), time.monotonic()
        try:
            with time_limit(self.timeout):
                returned = call(function, self.function.file, rng, data, **self._keywords)
            # The function may have caught the interruption.
            if time.monotonic() - start > self.timeout:
                raise OutOfTime
            return self._as_fit(returned)
        except OutOfTime:
            return Fit.timed_out(self.timeout)
        except UserCodeError as error:
            lacking = f" (its `data` holds {listing(data, 20)})" if isinstance(error.__cause__, KeyError) else ""
            return Fit(Diagnostics(Status.FAILED, f"{error}{lacking}", retry_on_resume=error.is_transient))
        except _BadReturnError as error:
            return Fit(Diagnostics(Status.FAILED, f"{self.function} {error}"))

    def _as_fit(self, returned: Any) -> Fit:
        if not isinstance(returned, Mapping) or not returned:
            found = "an empty dict" if isinstance(returned, Mapping) else type(returned).__name__
            raise _BadReturnError(f"returns {found}, not a dict of names and their draws or predictives")
        is_arm = [isinstance(value, Mapping) for value in returned.values()]
        if any(is_arm) != all(is_arm):
            raise _BadReturnError("mixes arms with quantities; return {quantity: ...} or {arm: {quantity: ...}}")
        posteriors = {
            str(arm): self._thinned({str(name): self._posterior(name, raw) for name, raw in quantities.items()})
            for arm, quantities in (returned if all(is_arm) else {WHOLE: returned}).items()
        }
        fit = Fit(Diagnostics(Status.OK), posteriors)
        if self.expected is not None and outline(fit) != self.expected:
            raise _BadReturnError("returns other names or kinds than for the first dataset")
        return fit

    def _thinned(self, posterior: Values) -> Values:
        counts = {len(value) for value in posterior.values() if isinstance(value, np.ndarray)}
        if len(counts) > 1:
            raise _BadReturnError("returns different numbers of draws for its quantities; the draw is the first axis")
        if counts <= {self.draws}:
            return posterior
        rows = kept_rows(max(counts), self.draws)
        return {name: value[rows] if isinstance(value, np.ndarray) else value for name, value in posterior.items()}

    def _posterior(self, name: str, raw: Any) -> Any:
        if isinstance(raw, Predictive):
            return raw
        try:
            draws = as_value(raw)
        except ValueError as error:
            raise _BadReturnError(f"returns no array of draws for `{name}`: {error}") from None
        if not is_plain(draws) or draws.ndim == 0:
            raise _BadReturnError(f"returns no array of draws for `{name}`; for a mean and sd, use `sbccli.Normal`")
        if len(draws) < self.draws:
            raise _BadReturnError(
                f"returns `{name}` with the shape {list(draws.shape)}, but needs {self.draws} `draws` along the first "
                "axis; merge any chains, return more draws, or lower `fit.draws`"
            )
        return draws
