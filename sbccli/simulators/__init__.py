"""Sources of truths and data: YAML, Python and Stan behind one protocol."""
