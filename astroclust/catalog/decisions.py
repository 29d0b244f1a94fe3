"""The log of decisions made in review, and what they come to for each result."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sqlite_utils import Database

from astroclust.catalog.queries import rows_of, rows_of_run
from astroclust.catalog.rows import insert_row

if TYPE_CHECKING:
    from astropy.table import Table

Decision = dict[str, Any]
#: Detections of two searches are the same within this, about 500 kpc at z = 0.4.
SAME_DETECTION_ARCMIN = 1.5


def add_decision(db: Database, decision: Mapping[str, Any]) -> None:
    insert_row(db, "decisions", decision)


def mark_undone(db: Database, decision_id: int, reviewer: str) -> None:
    db.execute(
        "UPDATE decisions SET undone_by = ?, undone_at = strftime('%Y-%m-%dT%H:%M:%SZ') "
        "WHERE id = ?",
        [reviewer, decision_id],
    )


def standing(
    db: Database, command: str, near_dec: float | None = None, *, undone: bool = False
) -> list[Decision]:
    """The decisions on this command's runs that have not been undone, oldest first.

    `near_dec` limits them to those that could bear on a result at this declination. `undone` adds
    the undone ones.
    """
    query = "SELECT * FROM decisions WHERE command = ? AND (undone_at IS NULL OR ?)"
    values: list[Any] = [command, undone]
    if near_dec is not None:
        query += " AND dec BETWEEN ? AND ?"
        values += [near_dec + side * SAME_DETECTION_ARCMIN / 60 for side in (-1, 1)]
    return list(db.query(f"{query} ORDER BY id", values))


def standing_of(db: Database, command: str, spellings: Collection[str]) -> list[Decision]:
    """One reviewer's standing decisions, oldest first: what places each, and its verdict."""
    query = (
        "SELECT id, candidate, ra, dec, seen_z_phot, verdict FROM decisions WHERE command = ? "
        "AND reviewer IN (SELECT value FROM json_each(?)) AND undone_at IS NULL ORDER BY id"
    )
    return list(db.query(query, [command, json.dumps(list(spellings))]))


def reviewers(db: Database) -> list[str]:
    """The names in the log, in the order in which they first appear."""
    query = "SELECT reviewer FROM decisions GROUP BY reviewer ORDER BY min(id)"
    return [name for (name,) in db.execute(query)]


def disputed(db: Database, run_id: int) -> set[int]:
    """The results of a run on which the reviewers have not agreed."""
    query = "SELECT number FROM reviews WHERE run_id = ? AND dispute IS NOT NULL"
    return {number for (number,) in db.execute(query, [run_id])}


def results_among(db: Database, run_id: int, numbers: Collection[int] | None) -> "Table":
    """These rows of the view `results`, by default all of the run, by rising number."""
    if numbers is None:
        return rows_of_run(db, "results", run_id, "number")
    clauses = "WHERE run_id = ? AND number IN (SELECT value FROM json_each(?)) ORDER BY number"
    return rows_of(db, "results", clauses, [run_id, json.dumps(list(numbers))])


def reviews_of(db: Database, run_id: int, numbers: list[int]) -> list[dict[str, Any]]:
    query = "SELECT * FROM reviews WHERE run_id = ? AND number IN (SELECT value FROM json_each(?))"
    return list(db.query(query, [run_id, json.dumps(numbers)]))


@contextmanager
def in_place_of_reviews(db: Database, reviews: list[dict[str, Any]]) -> Iterator[None]:
    """Within it, this connection's views give the results as if `reviews` had only these rows.

    Temporary tables and views hide those of the same name, and leave the file untouched.
    """
    views = db.execute("SELECT sql FROM main.sqlite_master WHERE type = 'view'").fetchall()
    db.execute("BEGIN")
    try:
        db.execute("CREATE TEMP TABLE reviews AS SELECT * FROM main.reviews WHERE false")
        db.execute("CREATE UNIQUE INDEX temp.reviews_by_result ON reviews (run_id, number)")
        for review in reviews:
            insert_row(db, "reviews", review)
        for (sql,) in views:
            db.execute(sql.replace("CREATE VIEW", "CREATE TEMP VIEW", 1))
        yield
    finally:
        db.conn.rollback()


def replace_review(
    db: Database, run_id: int, number: int, review: Mapping[str, Any] | None
) -> None:
    """Store a result's review in place of its last one. None leaves it without a review."""
    db.execute("DELETE FROM reviews WHERE run_id = ? AND number = ?", [run_id, number])
    if review is not None:
        insert_row(db, "reviews", {"run_id": run_id, "number": number, **review})
