"""Find how much wider a run's posteriors must be to cover, and apply that to real draws. It fits nothing."""
