"""Run an experiment: is the posterior calibrated? Running it again resumes."""
