"""The log of decisions made in review, and what they come to for each result.

That includes the members and richness that were measured again, at a chosen centre or redshift.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sqlite_utils import Database

from astroclust.catalog.queries import rows_of
from astroclust.catalog.rows import insert_columns, insert_row, of_results
from astroclust.columns import ReadColumns

if TYPE_CHECKING:
    from astropy.table import Table

Decision = dict[str, Any]
#: Detections of two searches are the same within this, about 500 kpc at z = 0.4.
SAME_DETECTION_ARCMIN = 1.5
#: The columns of `reviews` and of `remeasurements` that say where members are counted.
PLACE = ("members_ra", "members_dec", "members_z")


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
    return rows_of(db, "results", f"WHERE {of_results(run_id, numbers)} ORDER BY number")


def reviews_of(db: Database, run_id: int, numbers: list[int]) -> list[dict[str, Any]]:
    return list(db.query(f"SELECT * FROM reviews WHERE {of_results(run_id, numbers)}"))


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
    """Replace a result's review, or remove it. Members measured at another place are dropped."""
    result = of_results(run_id, [number])
    db.execute(f"DELETE FROM reviews WHERE {result}")
    if review is not None:
        insert_row(db, "reviews", {"run_id": run_id, "number": number, **review})
    if not measured_at(db, run_id, number, review or {}):
        db.execute(f"DELETE FROM remeasurements WHERE {result}")
        db.execute(f"DELETE FROM members WHERE {result} AND peak = 0")


def measured_at(db: Database, run_id: int, number: int, place: Mapping[str, Any]) -> dict[str, Any]:
    """What was measured for a result at this very place; empty if nothing was."""
    same = " AND ".join(f"{name} IS ?" for name in PLACE)
    row = db.execute(
        f"SELECT measured FROM remeasurements WHERE run_id = ? AND number = ? AND {same}",
        [run_id, number, *(place.get(name) for name in PLACE)],
    ).fetchone()
    return json.loads(row[0]) if row else {}


def unmeasured(db: Database, run_id: int) -> dict[int, dict[str, Any]]:
    """The reviews of a run whose members have yet to be measured again, by number."""
    query = (
        "SELECT v.* FROM reviews AS v LEFT JOIN remeasurements AS a USING (run_id, number) "
        "WHERE run_id = ? AND v.members_ra IS NOT NULL AND a.measured IS NULL"
    )
    return {review["number"]: review for review in db.query(query, [run_id])}


def add_remeasurement(
    db: Database, review: Mapping[str, Any], measured: Mapping[str, Any], members: ReadColumns
) -> None:
    """Store what was measured at the place that a review asks for. The members go under peak 0."""
    result = {name: review[name] for name in ("run_id", "number")}
    place = {name: review[name] for name in PLACE}
    insert_row(db, "remeasurements", result | place | {"measured": measured})
    insert_columns(db, "members", {**members, **result, "peak": 0})
