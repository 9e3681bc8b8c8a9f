"""The loop: draw a truth, simulate data, fit, store."""
