"""The default engine: stanli, which runs Stan programs in-process with nothing to compile."""
