"""Running a method over a survey: its record, tiles, workers, checkpoints and randoms."""
