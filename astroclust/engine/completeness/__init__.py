"""The selection function of a run, from clusters injected into its galaxies."""
