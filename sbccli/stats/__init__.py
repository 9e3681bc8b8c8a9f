"""Statistics: arrays in, arrays out. No files, no Stan, no printing."""
