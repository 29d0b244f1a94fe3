"""Taking an import's rows, or a survey's, out of the catalog."""

from collections.abc import Mapping
from typing import Any

from sqlite_utils import Database

from astroclust.catalog import replaced

_NOW = "strftime('%Y-%m-%dT%H:%M:%SZ')"


def later_overlapping(db: Database, record: Mapping[str, Any]) -> list[int]:
    """The later imports that may have changed or repeated this one's rows, the latest first.

    Any import that added fewer rows than it read counts, since it is not known whose they were.
    """
    rows = db.execute(
        "SELECT id FROM imports WHERE id > :id AND removed_at IS NULL AND survey IS :survey "
        "AND (survey IS NOT NULL OR kind = :kind) "
        "AND iif(kind = 'spectra', shares_spectra, rows_read > rows_added) ORDER BY id DESC",
        dict(record),
    )
    return [import_id for (import_id,) in rows]


def mark_removed(db: Database, import_id: int) -> None:
    """The sky that a fetch covered is forgotten too, so that it can be fetched again."""
    fetched = "SELECT id FROM fetches WHERE import_id = ?"
    db.execute(f"DELETE FROM fetched_sky WHERE fetch_id IN ({fetched})", [import_id])
    db.execute("DELETE FROM fetches WHERE import_id = ?", [import_id])
    db.execute("DELETE FROM sky_maps WHERE import_id = ?", [import_id])
    db.execute(f"UPDATE imports SET removed_at = {_NOW} WHERE id = ?", [import_id])


def take_back(db: Database, table: str, import_id: int) -> tuple[int, int]:
    """Undo an import in its table. Gives the rows deleted and the rows restored."""
    restored = 0 if table == "spectra" else replaced.restore(db, table, import_id)
    return db.execute(f"DELETE FROM {table} WHERE import_id = ?", [import_id]).rowcount, restored


def empty_survey(db: Database, name: str) -> None:
    """Delete a survey's galaxies. Its record stays only while runs refer to it."""
    of_survey = ("survey_files", "survey_spans", "survey_cells", "survey_cache", "changed_cells")
    for table in ("galaxies", "replaced_galaxies", *of_survey):
        db.execute(f"DELETE FROM {table} WHERE survey = ?", [name])
    db.execute(
        "UPDATE surveys SET location = NULL, n_galaxies = 0, revision = '' WHERE name = ?", [name]
    )
    if not db.table("runs").count_where("survey = ?", [name]):
        db.execute("DELETE FROM models WHERE survey = ?", [name])
        db.execute("DELETE FROM surveys WHERE name = ?", [name])
