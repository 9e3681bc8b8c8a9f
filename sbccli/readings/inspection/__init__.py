"""`sbc inspect`: the worst simulations of a run, and one of them again. It adds nothing to the report."""
