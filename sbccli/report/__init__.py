"""What all readings share to show what they find: CSV, plots, the page and the terminal."""
