"""Where each row came from, the rows that an import replaced, and taking an import back."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sqlite_utils import Database

from astroclust.catalog.rows import quoted, to_json
from astroclust.catalog.runs import Run
from astroclust.photometry import bands_in

_HAS_REDSHIFTS = (
    "EXISTS (SELECT 1 FROM json_each({}.columns) "
    "WHERE json_extract(value, '$[0]') IN ('z_spec', 'cz'))"
)
_NOW = "strftime('%Y-%m-%dT%H:%M:%SZ')"
_KEYS = {"galaxies": ("id", "survey"), "candidates": ("id",)}


def standing(db: Database) -> dict[int, dict[str, Any]]:
    """The imports that have not been removed, by id."""
    return {row["id"]: row for row in db.query("SELECT * FROM imports WHERE removed_at IS NULL")}


def kind_of(db: Database, import_id: int) -> str:
    return db.table("imports").get(import_id)["kind"]


def latest_of(db: Database, survey: str) -> int | None:
    """The id of a survey's latest import that has not been removed, apart from its maps."""
    sql = (
        "SELECT max(id) FROM imports WHERE survey = ? AND removed_at IS NULL "
        "AND kind NOT IN ('footprint', 'depth')"
    )
    return db.execute(sql, [survey]).fetchone()[0]


def earlier_import(db: Database, record: Mapping[str, Any]) -> dict[str, Any] | None:
    """The same input read the same way, unless its rows have been changed since."""
    rows = db.query(
        "SELECT * FROM imports AS old "
        "WHERE kind = ? AND sha256 = ? AND survey IS ? AND options = ? AND removed_at IS NULL "
        "AND NOT rows_edited AND rows_added <= CASE kind "
        "WHEN 'candidates' THEN (SELECT count(*) FROM candidates WHERE import_id = old.id) "
        "WHEN 'spectra' THEN (SELECT count(*) FROM spectra WHERE import_id = old.id) "
        "ELSE rows_added END "
        "AND NOT EXISTS (SELECT 1 FROM imports AS new WHERE id > old.id AND removed_at IS NULL "
        "AND (rows_updated OR shares_spectra) "
        "AND (survey IS old.survey AND (survey IS NOT NULL OR kind = old.kind) "
        f"OR {_HAS_REDSHIFTS.format('old')} AND {_HAS_REDSHIFTS.format('new')} "
        "AND 'spectra' IN (old.kind, new.kind)))",
        [record["kind"], record["sha256"], record["survey"], to_json(record["options"])],
    )
    return next(iter(list(rows)), None)


def input_hashes(db: Database, survey: str, *, candidates: bool = True) -> list[dict[str, Any]]:
    """The imports that a run on this survey rests on. Spectra go only with photometry."""
    rows = db.query(
        "SELECT id, kind, source, sha256, options FROM imports "
        "WHERE removed_at IS NULL AND (survey = :survey "
        "OR (kind = 'candidates' AND :candidates) OR (kind = 'spectra' AND "
        "(SELECT kind FROM surveys WHERE name = :survey) = 'photometry')) ORDER BY id",
        {"survey": survey, "candidates": candidates},
    )
    return [row | {"options": json.loads(row["options"])} for row in rows]


def sources_of(db: Database, survey: str) -> set[tuple[str, str]]:
    """The hash and options of each input that went into a survey."""
    return {
        (row["sha256"], row["options"]) for row in standing(db).values() if row["survey"] == survey
    }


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
    restored = 0 if table == "spectra" else _restore(db, table, import_id)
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


def were_dereddened(db: Database, survey: str, before_import: int) -> bool | None:
    """Whether the latest magnitudes to come in were dereddened; None if none came."""
    rows = db.execute(
        "SELECT query, options, columns FROM imports WHERE survey = ? AND kind = 'galaxies' "
        "AND removed_at IS NULL AND id < ? AND rows_added + rows_updated > 0 ORDER BY id DESC",
        [survey, before_import],
    )
    for query, options, columns in rows.fetchall():
        # Every fetch stores dereddened magnitudes.
        if query is not None:
            return True
        if hows := [how for ours, _, how in json.loads(columns) if bands_in([ours])]:
            said = any(json.loads(options).get(name) for name in ("deredden", "dereddened"))
            return said or any("dereddened" in how for how in hows)
    return None


def any_older(db: Database, survey: str, import_id: int) -> bool:
    """Whether a galaxy that dust may redden has magnitudes which this import left alone."""
    bands = bands_in(db.table("galaxies").columns_dict)
    known = " OR ".join(f"{quoted(f'mag_{band}')} IS NOT NULL" for band in bands)
    sql = (
        f"SELECT 1 FROM galaxies WHERE survey = ? AND import_id < ? AND ebv IS NOT 0 AND ({known})"
    )
    return db.execute(f"{sql} LIMIT 1", [survey, import_id]).fetchone() is not None


def _names(db: Database, table: str) -> list[str]:
    return [quoted(name) for name in db.table(f"replaced_{table}").columns_dict][1:]


@contextmanager
def keeping_replaced(db: Database, table: str, import_id: int) -> Iterator[None]:
    """Keep a copy of each row of `galaxies` or `candidates` that is updated within the block."""
    names = _names(db, table)
    # A galaxy that this import added, or has changed already, has no earlier state to keep.
    db.execute(
        f"CREATE TEMP TRIGGER remember AFTER UPDATE ON {table} "
        f"WHEN old.import_id != {import_id:d} AND NOT EXISTS "
        f"(SELECT 1 FROM replaced_{table} WHERE replaced_by = {import_id:d} AND id = +old.id) "
        f"BEGIN INSERT INTO replaced_{table} (replaced_by, {', '.join(names)}) "
        f"VALUES ({import_id:d}, {', '.join(f'old.{name}' for name in names)}); END"
    )
    try:
        yield
    finally:
        db.execute("DROP TRIGGER IF EXISTS temp.remember")


def any_replaced(db: Database, table: str, import_id: int) -> bool:
    return db.table(f"replaced_{table}").count_where("replaced_by = ?", [import_id]) > 0


def _restore(db: Database, table: str, import_id: int) -> int:
    """Put back the rows that an import changed, and say how many."""
    # Assigning to a key, even its own value, makes SQLite move the row and its index entries.
    fixed = set(map(quoted, (*_KEYS[table], *db.table(table).pks)))
    assignments = ", ".join(f"{n} = old.{n}" for n in _names(db, table) if n not in fixed)
    same = " AND ".join(f"{table}.{key} = old.{key}" for key in _KEYS[table])
    restored = db.execute(
        f"UPDATE {table} SET {assignments} FROM replaced_{table} AS old "
        f"WHERE old.replaced_by = ? AND {same}",
        [import_id],
    ).rowcount
    db.execute(f"DELETE FROM replaced_{table} WHERE replaced_by = ?", [import_id])
    return restored


def inputs_of(db: Database, run: Run) -> list[dict[str, Any]]:
    """The run's inputs, each with its archive query and citation where it has them."""
    stored = {
        row.pop("id"): row
        for row in db.query("SELECT id, survey, query, citation, created_at FROM imports")
    }
    return [given | stored.get(given["id"], {}) for given in run.inputs]


def imported_hashes(db: Database) -> set[str]:
    return {sha256 for (sha256,) in db.execute("SELECT sha256 FROM imports")}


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
