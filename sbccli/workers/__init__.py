"""Processes that run tasks, so that a crash or an endless loop costs only its own task."""
