"""The surveys of a catalog: their records, cells, cached fits and trained models."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog.rows import to_json
from astroclust.errors import AstroclustError, UsageError

#: The survey, with no galaxies, of a run on velocities in a catalog that has only spectra.
SPECTRA_ONLY = "imported spectra"
_SURVEYS = """
SELECT *,
    (SELECT group_concat(sha256 || options) FROM (
        SELECT sha256, options, max(id) FROM imports
        WHERE survey = name AND kind IN ('footprint', 'depth') AND removed_at IS NULL
        GROUP BY kind)) AS maps,
    (SELECT max(id) FROM models WHERE survey = name AND instr(columns, '"z_phot_trained"'))
        AS photo_z_model
FROM surveys ORDER BY name
"""


@dataclass(frozen=True)
class SurveyRecord:
    name: str
    #: "photometry", or "velocities" for a list that only `virgo` uses.
    kind: str
    filters: str | None
    columns: tuple[str, ...]
    n_galaxies: int
    #: A hash of the galaxies' own measurements.
    revision: str
    #: The folder of Parquet files, for a survey that is registered and not stored.
    location: str | None = None
    #: The hashes and options of the footprint and depth map in use.
    maps: str | None = None
    #: The latest model, if `train` has given the galaxies photo-z.
    photo_z_model: int | None = None

    @property
    def fingerprint(self) -> dict[str, Any]:
        """The survey's part of a fingerprint. See staleness.py."""
        return {"galaxies": self.revision, "filters": self.filters, "maps": self.maps}

    @property
    def has_redshifts(self) -> bool:
        """Whether any galaxy has a spectroscopic redshift from its own file."""
        return bool({"z_spec", "cz"} & set(self.columns))

    @property
    def is_registered(self) -> bool:
        """Whether the galaxies are read from `location`, and so cannot be changed.

        The `galaxies` table then holds only copies of the runs' members.
        """
        return self.location is not None


def all_surveys(db: Database) -> dict[str, SurveyRecord]:
    rows: list[dict[str, Any]] = list(db.query(_SURVEYS))
    for row in rows:
        row["columns"] = tuple(json.loads(row["columns"]))
    return {row["name"]: SurveyRecord(**row) for row in rows}


def filled_survey(db: Database, name: str) -> SurveyRecord | None:
    """The survey of this name, unless there is none or it has no galaxies."""
    survey = all_surveys(db).get(name)
    return survey if survey and survey.n_galaxies else None


def find_survey(db: Database, name: str | None, *, kind: str = "photometry") -> SurveyRecord:
    """The named survey; with no name, the only one stored, or the only one of the kind."""
    if kind == "velocities" and name == SPECTRA_ONLY and name in all_surveys(db):
        return all_surveys(db)[name]
    surveys = {key: survey for key, survey in all_surveys(db).items() if survey.n_galaxies}
    if not surveys:
        raise AstroclustError(
            "The catalog has no galaxies. Add some with "
            "`astroclust import galaxies FILE --survey NAME` or `astroclust fetch`."
        )
    if name is not None:
        if name.lower() not in surveys:
            raise UsageError(f"There is no survey {name!r}; the catalog has {', '.join(surveys)}.")
        return surveys[name.lower()]
    choices = [s for s in surveys.values() if s.kind == kind] or list(surveys.values())
    if len(choices) > 1:
        raise UsageError(f"Choose a survey with --survey: {', '.join(s.name for s in choices)}.")
    return choices[0]


def ensure_survey(db: Database, name: str, *, kind: str, filters: str | None) -> SurveyRecord:
    """The survey to store galaxies in, made if it is new."""
    require_stored(all_surveys(db).get(name))
    # What remains of a removed survey, for its runs' sake, says nothing about the new one.
    db.execute(
        "UPDATE surveys SET kind = ?, filters = ?, columns = '[]' "
        "WHERE name = ? AND NOT n_galaxies",
        [kind, filters, name],
    )
    db.execute(
        "INSERT INTO surveys (name, kind, filters) VALUES (?, ?, ?) "
        "ON CONFLICT (name) DO UPDATE SET filters = coalesce(excluded.filters, filters)",
        [name, kind, filters],
    )
    return all_surveys(db)[name]


def require_stored(survey: SurveyRecord | None) -> None:
    if survey and survey.is_registered:
        raise AstroclustError(
            f"The survey {survey.name} is read from {survey.location}, so the catalog cannot add "
            "to it. Change the files and import the folder again, or name another --survey."
        )


def cells_of(db: Database, survey: str) -> np.ndarray:
    """The sorted cells that hold galaxies, without those of an import that is under way."""
    rows = db.execute("SELECT cell FROM survey_cells WHERE survey = ? ORDER BY cell", [survey])
    return np.array(rows.fetchall(), np.int64).ravel()


def read_cache(db: Database, survey: SurveyRecord) -> dict[str, Any]:
    rows = db.execute(
        "SELECT key, value FROM survey_cache WHERE survey = ? AND revision = ?",
        [survey.name, _cache_revision(survey)],
    )
    return {key: json.loads(value) for key, value in rows}


def write_cache(db: Database, survey: SurveyRecord, cache: Mapping[str, Any]) -> None:
    revision = _cache_revision(survey)
    db.execute(
        "DELETE FROM survey_cache WHERE survey = ? AND revision != ?", [survey.name, revision]
    )
    db.conn.executemany(
        "INSERT OR REPLACE INTO survey_cache VALUES (?, ?, ?, ?)",
        [(survey.name, key, revision, to_json(value)) for key, value in cache.items()],
    )


def _cache_revision(survey: SurveyRecord) -> str:
    return hashlib.sha256(to_json(survey.fingerprint).encode()).hexdigest()


def latest_model_id(db: Database, survey: str, method: str) -> int | None:
    sql = "SELECT max(id) FROM models WHERE survey = ? AND method = ? AND withdrawn_at IS NULL"
    return db.execute(sql, [survey, method]).fetchone()[0]


def read_model(db: Database, model_id: int | None) -> dict[str, Any] | None:
    row = db.execute("SELECT model FROM models WHERE id = ?", [model_id]).fetchone()
    return json.loads(row[0]) if row else None
