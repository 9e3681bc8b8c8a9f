"""Sources of posteriors, behind one protocol."""
