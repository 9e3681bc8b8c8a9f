"""From tables to what people read: CSV, plots, the page and the terminal."""
