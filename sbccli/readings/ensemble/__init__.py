"""What does the prior imply? A prior predictive check, which needs no model."""
