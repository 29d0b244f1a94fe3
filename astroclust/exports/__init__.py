"""Writing a run's results for other programs."""
