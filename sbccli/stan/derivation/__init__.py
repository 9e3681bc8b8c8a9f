"""Programs that are derived from a model: to simulate from it, to fit pooled data, and to sample its prior."""
