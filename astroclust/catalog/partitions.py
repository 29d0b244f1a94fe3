"""Registered surveys: their files, the rows of each that hold a part of the sky, their members."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import galaxies
from astroclust.catalog.rows import insert_columns, insert_row, to_json
from astroclust.catalog.surveys import SurveyRecord, all_surveys
from astroclust.sky import pixels


@dataclass(frozen=True)
class SurveyFile:
    #: From the survey's folder.
    path: str
    bytes: int
    modified_ns: int
    sha256: str
    #: Rows, from 0, that repeat a galaxy of the file.
    repeats: list[int]
    #: How the file is read, as `Reading.guesses` gave it. Earlier releases did not keep this.
    guesses: dict[str, Any] | None = None


def begin_registration(db: Database, name: str, location: str, filters: str | None) -> None:
    """Make the survey, or forget the files that it had."""
    db.execute(
        "INSERT INTO surveys (name, kind, filters, location) VALUES (?, 'photometry', ?, ?) "
        "ON CONFLICT (name) DO UPDATE "
        "SET kind = excluded.kind, filters = excluded.filters, location = excluded.location",
        [name, filters, location],
    )
    for table in ("survey_files", "survey_spans", "survey_cells"):
        db.execute(f"DELETE FROM {table} WHERE survey = ?", [name])


def add_file(
    db: Database,
    survey: str,
    import_id: int,
    number: int,
    file: SurveyFile,
    spans: Mapping[str, np.ndarray],
) -> None:
    keys = {"survey": survey, "number": number, "import_id": import_id}
    insert_row(db, "survey_files", keys | asdict(file))
    insert_columns(db, "survey_spans", {"survey": survey, "file": number, **spans})
    cells = {"survey": survey, "cell": spans["cell"]}
    insert_columns(db, "survey_cells", cells, "ON CONFLICT DO NOTHING")


def finish_registration(
    db: Database, name: str, *, columns: Sequence[str], n_galaxies: int, revision: str
) -> None:
    galaxies.add_columns(db, columns)
    db.execute(
        "UPDATE surveys SET columns = ?, n_galaxies = ?, revision = ? WHERE name = ?",
        [to_json(list(columns)), n_galaxies, revision, name],
    )


def discount_repeats(db: Database, name: str, merged: int) -> None:
    """Count only once the galaxies that the files list twice."""
    revision = hashlib.sha256(f"{all_surveys(db)[name].revision} merged".encode()).hexdigest()
    db.execute(
        "UPDATE surveys SET n_galaxies = n_galaxies - ?, revision = ? WHERE name = ?",
        [merged, revision, name],
    )


def file_sizes(db: Database, survey: str) -> dict[str, int]:
    return dict(db.execute("SELECT path, bytes FROM survey_files WHERE survey = ?", [survey]))


def registration(db: Database, survey: str) -> dict[str, Any]:
    """The `id` of the import that registered a survey, its `options` and its `columns`.

    `has_repeats` says whether the files list any galaxy twice.
    """
    import_id, options, columns, has_repeats = db.execute(
        "SELECT id, options, columns, rows_read > rows_added FROM imports "
        "WHERE id = (SELECT import_id FROM survey_files WHERE survey = ?)",
        [survey],
    ).fetchone()
    return {
        "id": import_id,
        "options": json.loads(options),
        "columns": json.loads(columns),
        "has_repeats": bool(has_repeats),
    }


def spans_in(db: Database, survey: str, ranges: np.ndarray) -> list[tuple[SurveyFile, np.ndarray]]:
    """The files that reach into index ranges, each with its spans of rows, shape (n, 2)."""
    cells = pixels.coarsen(ranges - [0, 1], pixels.INDEX_ORDER, pixels.CELL_ORDER)
    rows = db.execute(
        "SELECT path, bytes, modified_ns, sha256, repeats, coalesce(guesses, 'null'), spans FROM ("
        "SELECT file, json_group_array(json_array(start_row, stop_row)) AS spans "
        "FROM json_each(?1) AS span CROSS JOIN survey_spans ON survey = ?2 AND cell "
        "BETWEEN json_extract(span.value, '$[0]') AND json_extract(span.value, '$[1]') "
        "GROUP BY file) CROSS JOIN survey_files ON survey = ?2 AND number = file",
        [json.dumps(cells.tolist()), survey],
    )
    return [
        (
            SurveyFile(path, size, time, sha256, json.loads(repeats), json.loads(guesses)),
            np.array(json.loads(spans)),
        )
        for path, size, time, sha256, repeats, guesses, spans in rows
    ]


def keep_galaxies(db: Database, survey: SurveyRecord, found: Mapping[str, np.ndarray]) -> None:
    """Copy galaxies of a registered survey into the catalog."""
    healpix = pixels.pixel_of(found["ra"], found["dec"])
    _, once = np.unique(found["id"].astype(str), return_index=True)
    once = once[np.argsort(healpix[once], kind="stable")]
    rows: dict[str, Any] = {name: found[name][once] for name in survey.columns if name in found}
    rows |= {"survey": survey.name, "healpix": healpix[once]}
    rows["import_id"] = registration(db, survey.name)["id"]
    insert_columns(db, "galaxies", rows, verb="REPLACE")
