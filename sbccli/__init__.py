"""Simulation-based calibration for Stan models. The interface is the `sbc` command."""

__version__ = "0.1.0"
