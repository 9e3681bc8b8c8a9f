"""`simulator: from_model`: deriving and checking a simulator, in both modes."""
