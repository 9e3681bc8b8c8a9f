"""Posterior SBC: truths from fits to the observed data, and their replicates pooled with those data."""
