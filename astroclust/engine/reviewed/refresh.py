"""Keeping each run's reviews and matches in step with the decisions and the known catalogs.

These functions are called inside the transaction that made the change.
"""

from collections.abc import Collection

from sqlite_utils import Database

from astroclust.catalog.decisions import replace_review
from astroclust.catalog.detections import write_centrals
from astroclust.catalog.physics import write_known_redshifts
from astroclust.catalog.runs import Run, all_runs
from astroclust.engine.reviewed.matching import match_run
from astroclust.engine.reviewed.standing import decisions_by_number, resolve


def refresh_run(db: Database, run: Run, numbers: Collection[int] | None = None) -> None:
    """Apply the standing decisions and the known catalogs to these results, by default all."""
    if numbers is None:
        write_known_redshifts(db, run)
    decided = decisions_by_number(db, run, numbers)
    for number in decided if numbers is None else numbers:
        review = resolve(db, run, number, decided[number]) if number in decided else None
        replace_review(db, run.id, number, review)
    write_centrals(db, run.id, numbers)
    # Matches come last, because they use the redshift and centre chosen in review.
    match_run(db, run, numbers)


def refresh_all_runs(db: Database) -> None:
    for run in all_runs(db):
        refresh_run(db, run)
