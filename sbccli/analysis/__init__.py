"""From the store to tables."""
