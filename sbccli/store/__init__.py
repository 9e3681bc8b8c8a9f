"""What a report folder keeps of its runs: the SQLite file, and the fingerprints under which it has them."""
