"""Statistics of samples and of series of runs."""
