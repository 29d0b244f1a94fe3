"""What a run rests on, beyond its own record."""

import json
from typing import TYPE_CHECKING, Any

from sqlite_utils import Database

from astroclust.catalog.rows import to_table
from astroclust.catalog.runs import Run

if TYPE_CHECKING:
    from astropy.table import Table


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


def has_spectroscopy(db: Database, run: Run) -> bool:
    sql = "SELECT 1 FROM detections WHERE run_id = ? AND z_spec IS NOT NULL LIMIT 1"
    return db.execute(sql, [run.id]).fetchone() is not None


def candidate_extras(db: Database) -> dict[int, dict[str, Any]]:
    """The other columns of the imported list, by `candidate_id`."""
    rows = db.execute("SELECT id, extra FROM candidates WHERE extra != '{}'").fetchall()
    parsed = json.loads(f"[{','.join(extra for _, extra in rows)}]")
    return {key: extra for (key, _), extra in zip(rows, parsed, strict=True)}


def verdicts(db: Database, run: Run) -> "Table":
    """Each candidate's status, and what was decided about it by eye, by rising `number`."""
    sql = "SELECT number, status, review FROM results WHERE run_id = ? ORDER BY number"
    return to_table(db.execute(sql, [run.id]), {"status": "TEXT", "review": "TEXT"})
