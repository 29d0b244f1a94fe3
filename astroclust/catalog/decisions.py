"""The log of decisions made in review, and what they come to for each result."""

from collections.abc import Mapping
from typing import Any

from sqlite_utils import Database

from astroclust.catalog.rows import insert_row

Decision = dict[str, Any]


def add_decision(db: Database, decision: Mapping[str, Any]) -> None:
    insert_row(db, "decisions", decision)


def mark_undone(db: Database, decision_id: int, reviewer: str) -> None:
    db.execute(
        "UPDATE decisions SET undone_by = ?, undone_at = strftime('%Y-%m-%dT%H:%M:%SZ') "
        "WHERE id = ?",
        [reviewer, decision_id],
    )


def standing(db: Database, command: str) -> list[Decision]:
    """The decisions on this command's runs that have not been undone, oldest first."""
    query = "SELECT * FROM decisions WHERE command = ? AND undone_at IS NULL ORDER BY id"
    return list(db.query(query, [command]))


def replace_review(
    db: Database, run_id: int, number: int, review: Mapping[str, Any] | None
) -> None:
    """Store a result's review in place of its last one. None leaves it without a review."""
    db.execute("DELETE FROM reviews WHERE run_id = ? AND number = ?", [run_id, number])
    if review is not None:
        insert_row(db, "reviews", {"run_id": run_id, "number": number, **review})
