"""Could the data answer the question? Gives interval widths before there are any data."""
