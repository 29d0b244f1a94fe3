"""What a run rests on, beyond its own record."""

import json
from typing import Any

from sqlite_utils import Database

from astroclust.catalog.runs import Run


def inputs_of(db: Database, run: Run) -> list[dict[str, Any]]:
    """The run's inputs, each with its archive query and citation where it has them."""
    stored = {
        row.pop("id"): row
        for row in db.query("SELECT id, survey, query, citation, created_at FROM imports")
    }
    return [given | stored.get(given["id"], {}) for given in run.inputs]


def imported_hashes(db: Database) -> set[str]:
    return {sha256 for (sha256,) in db.execute("SELECT sha256 FROM imports")}


def known_catalogs(db: Database) -> list[dict[str, Any]]:
    """The cluster catalogs that results are cross-matched with."""
    return list(db.table("known_catalogs").rows)


def candidate_lists(db: Database) -> list[dict[str, Any]]:
    """The imports that the candidates came from."""
    query = (
        "SELECT id, kind, source, sha256, query, citation, created_at FROM imports "
        "WHERE kind = 'candidates' AND removed_at IS NULL ORDER BY id"
    )
    return list(db.query(query))


def candidate_extras(db: Database) -> dict[int, dict[str, Any]]:
    """The other columns of the imported list, by `candidate_id`."""
    rows = db.execute("SELECT id, extra FROM candidates WHERE extra != '{}'").fetchall()
    parsed = json.loads(f"[{','.join(extra for _, extra in rows)}]")
    return {key: extra for (key, _), extra in zip(rows, parsed, strict=True)}
