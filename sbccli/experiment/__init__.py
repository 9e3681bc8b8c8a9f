"""The experiment file: its schema, loading and data."""
