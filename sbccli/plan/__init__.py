"""From an experiment to the jobs that workers run."""
