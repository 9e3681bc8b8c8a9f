"""Whether the code or the sampler is behind a verdict other than `pass`."""
