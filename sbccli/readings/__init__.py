"""What can be read from a run, one folder each, with its tables, text and plots."""
