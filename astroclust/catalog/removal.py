"""Taking an import's rows, or a survey's, out of the catalog."""

from collections.abc import Mapping
from typing import Any

from sqlite_utils import Database

from astroclust.catalog import replaced, surveys
from astroclust.catalog.rows import quoted
from astroclust.sky import pixels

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
    of_survey = ("survey_files", "survey_spans", "survey_cells", "survey_cache")
    for table in ("galaxies", "replaced_galaxies", *of_survey):
        db.execute(f"DELETE FROM {table} WHERE survey = ?", [name])
    db.execute("UPDATE surveys SET location = NULL, n_galaxies = 0 WHERE name = ?", [name])
    surveys.record_change(db, name, cause="removed", columns=[])
    withdraw_models(db, name, since="")
    if not db.table("runs").count_where("survey = ?", [name]):
        db.execute("DELETE FROM models WHERE survey = ?", [name])
        db.execute("DELETE FROM surveys WHERE name = ?", [name])


def withdraw_models(db: Database, survey: str, *, since: str) -> bool:
    """Withdraw the models trained since a time, with the photo-z that training gave."""
    withdrawn = db.execute(
        f"UPDATE models SET withdrawn_at = {_NOW} "
        "WHERE survey = ? AND created_at >= ? AND withdrawn_at IS NULL",
        [survey, since],
    ).rowcount
    for table in ("galaxies", "replaced_galaxies") if withdrawn else ():
        db.execute(
            f"UPDATE {table} SET z_phot = NULL, z_phot_err = NULL, z_phot_trained = NULL "
            "WHERE survey = ? AND z_phot = z_phot_trained",
            [survey],
        )
    return withdrawn > 0


def recount_survey(db: Database, name: str, *, cause: str) -> None:
    """Bring a stored survey's count, columns and cells in line with the galaxies that it has."""
    # A restored row may bring back a kind of redshift that the survey had lost.
    redshifts = ("z_spec", "z_spec_err", "cz", "cz_err")
    columns = list(dict.fromkeys(surveys.all_surveys(db)[name].columns + redshifts))
    # A copy of a spectrum is not a column of the survey.
    own = {k: f"iif(spectrum_id IS NULL, {k}, own_{k})" for k in ("z_spec", "z_spec_err")}
    counted = ", ".join(f"count({own.get(column, quoted(column))})" for column in columns)
    sql = f"SELECT count(*), {counted} FROM galaxies WHERE survey = ?"
    n_galaxies, *counts = db.execute(sql, [name]).fetchone()
    if not n_galaxies:
        empty_survey(db, name)
        return
    db.execute("UPDATE surveys SET columns = '[]', n_galaxies = 0 WHERE name = ?", [name])
    known = [column for column, n in zip(columns, counts, strict=True) if n]
    surveys.record_change(db, name, cause=cause, columns=known, added=n_galaxies)
    db.execute(
        "DELETE FROM survey_cells WHERE survey = ?1 AND NOT EXISTS (SELECT 1 FROM galaxies "
        "WHERE survey = ?1 AND healpix >= cell << ?2 AND healpix < (cell + 1) << ?2)",
        [name, 2 * (pixels.INDEX_ORDER - pixels.CELL_ORDER)],
    )
