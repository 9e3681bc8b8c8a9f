"""Simulation-based calibration for Stan models, from Python or as the `sbc` command.

`run`, `check`, `simulate`, `design`, `bias` and `ensemble` do what those commands do, and `load` opens a stored run.
A Python fitter may return its posterior as a `Normal`, `Mixture`, `Discrete` or `Rank`, in place of draws.
"""

import importlib
from typing import TYPE_CHECKING, Any

from sbccli.errors import InputError, SbcError, ToolchainError

if TYPE_CHECKING:
    from sbccli.api.checking import CheckResult
    from sbccli.api.commands import bias, check, design, ensemble, load, run, simulate
    from sbccli.api.results import Result
    from sbccli.api.stored_result import StoredResult
    from sbccli.stats.predictives import Discrete, Mixture, Normal, Rank

__version__ = "0.3.0"
__all__ = [
    "CheckResult",
    "Discrete",
    "InputError",
    "Mixture",
    "Normal",
    "Rank",
    "Result",
    "SbcError",
    "StoredResult",
    "ToolchainError",
    "bias",
    "check",
    "design",
    "ensemble",
    "load",
    "run",
    "simulate",
]

# Imported on demand, so that `sbc --help` does not wait for NumPy, nor a worker for the reports.
_MODULES = {
    **dict.fromkeys(("bias", "check", "design", "ensemble", "load", "run", "simulate"), "api.commands"),
    **dict.fromkeys(("Discrete", "Mixture", "Normal", "Rank"), "stats.predictives"),
    **{"CheckResult": "api.checking", "Result": "api.results", "StoredResult": "api.stored_result"},
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'sbccli' has no attribute {name!r}")
    return getattr(importlib.import_module(f"sbccli.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
