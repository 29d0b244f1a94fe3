"""What the stored decisions and known catalogs come to for each result of a run."""
