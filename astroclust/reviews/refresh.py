"""Keeping each run's reviews and matches in step with the decisions and the known catalogs."""

from sqlite_utils import Database

from astroclust.catalog import runs


def refresh_run(db: Database, run: runs.Run) -> None:
    """Apply the standing decisions and the known catalogs to a run."""
    runs.refresh(db, run)


def refresh_all_runs(db: Database) -> None:
    for run in runs.all_runs(db):
        refresh_run(db, run)
