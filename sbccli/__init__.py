"""Simulation-based calibration for Stan models. The interface is the `sbc` command.

A Python fitter may return its posterior as one of the predictives here, in place of draws.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sbccli.stats.predictives import Discrete, Mixture, Normal, Rank

__version__ = "0.3.0"
__all__ = ["Discrete", "Mixture", "Normal", "Rank"]


def __getattr__(name: str) -> Any:
    # On demand, so that `sbc --help` does not wait for NumPy.
    if name not in __all__:
        raise AttributeError(f"module 'sbccli' has no attribute {name!r}")
    from sbccli.stats import predictives

    return getattr(predictives, name)
