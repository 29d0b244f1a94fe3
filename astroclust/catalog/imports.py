"""Where each row came from."""

import json
from collections.abc import Mapping
from typing import Any

from sqlite_utils import Database

from astroclust.catalog.rows import insert_row, to_json

_HAS_REDSHIFTS = (
    "EXISTS (SELECT 1 FROM json_each({}.columns) "
    "WHERE json_extract(value, '$[0]') IN ('z_spec', 'cz'))"
)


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
    """The same input read the same way, unless a later import has changed stored values."""
    rows = db.query(
        "SELECT * FROM imports AS old "
        "WHERE kind = ? AND sha256 = ? AND survey IS ? AND options = ? AND removed_at IS NULL "
        "AND NOT EXISTS (SELECT 1 FROM imports AS new WHERE id > old.id AND removed_at IS NULL "
        "AND (rows_updated OR shares_spectra) "
        "AND (survey IS old.survey AND (survey IS NOT NULL OR kind = old.kind) "
        f"OR {_HAS_REDSHIFTS.format('old')} AND {_HAS_REDSHIFTS.format('new')} "
        "AND 'spectra' IN (old.kind, new.kind)))",
        [record["kind"], record["sha256"], record["survey"], to_json(record["options"])],
    )
    return next(iter(list(rows)), None)


def begin_import(db: Database, record: Mapping[str, Any]) -> int:
    return insert_row(db, "imports", record)


def finish_import(db: Database, import_id: int, outcome: Mapping[str, Any]) -> None:
    db.table("imports").update(import_id, dict(outcome))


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
