"""Storing galaxies, and reading them back by sky region."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import blocks, imports
from astroclust.catalog.rows import as_rows, in_ranges, insert_columns, quoted, to_columns
from astroclust.columns import take_rows
from astroclust.sky import geometry, pixels

#: One id may move this far between files, as by rounding to 0.001 degrees. Further off, it names
#: another galaxy.
SAME_ID_ARCSEC = 3.0
_KEYS = ("survey", "healpix", "id", "ra", "dec", "import_id")
_REDSHIFTS = ("z_spec", "z_spec_err", "cz", "cz_err")
_GIVES_REDSHIFT = "coalesce(excluded.z_spec, excluded.cz) IS NOT NULL"
REDSHIFT_ORIGIN = ("redshift_import_id", "import_id", "spectrum_id")
#: SQL for the import that gave a galaxy its own redshift.
REDSHIFT_IMPORT = "coalesce(redshift_import_id, import_id)"


class IdClashError(Exception):
    """The id of this row is already stored, at another position."""

    def __init__(self, row: int) -> None:
        self.row = row


def add_columns(db: Database, names: Iterable[str]) -> None:
    stored = {*names, *db.table("galaxies").columns_dict}
    for table in ("galaxies", "replaced_galaxies"):
        for name in sorted(stored - set(db.table(table).columns_dict)):
            db.execute(f"ALTER TABLE {table} ADD COLUMN {quoted(name)} REAL")


def store_galaxies(
    db: Database, survey: str, import_id: int, columns: Mapping[str, np.ndarray]
) -> tuple[int, int]:
    """Add galaxies, or update those whose id an earlier import stored. Gives both counts.

    `columns` needs healpix, id, ra and dec. An unknown value never replaces a known one.
    """
    add_columns(db, columns)
    in_order = take_rows(columns, np.argsort(columns["healpix"], kind="stable"))
    rows = {"survey": survey, "import_id": import_id, **in_order}
    with blocks.unwatched(db):
        added = insert_columns(db, "galaxies", rows, verb="INSERT OR IGNORE")
    if added == len(columns["id"]):
        blocks.note_added(db, survey, import_id, in_order)
        return added, 0
    if added:
        blocks.note_changed(db, survey, columns["healpix"])
    stored = read_by_id(db, survey, columns["id"].tolist(), ["ra", "dec"])
    arcmin = geometry.separation_arcmin(stored["ra"], stored["dec"], columns["ra"], columns["dec"])
    if (moved := 60 * arcmin > SAME_ID_ARCSEC).any():
        raise IdClashError(int(moved.argmax()))
    with imports.keeping_replaced(db, "galaxies", import_id):
        return added, insert_columns(db, "galaxies", rows, _updating(rows))


def _updating(names: Collection[str]) -> str:
    """The clause by which these columns update a galaxy of an earlier import, if they differ."""
    values = [quoted(name) for name in names if name not in _KEYS + _REDSHIFTS]
    assignments = [f"{name} = coalesce(excluded.{name}, {name})" for name in values]
    given = [quoted(name) for name in names if name not in _KEYS]
    differences = [f"coalesce(excluded.{name}, {name}) IS NOT {name}" for name in given]
    differences.append("excluded.cz IS NOT NULL AND spectrum_id IS NOT NULL")
    # A new redshift displaces the old one with its error, whether that was a z_spec or a cz.
    same_z, same_cz = "excluded.z_spec = z_spec", "excluded.cz = cz"
    unchanged = f"coalesce({same_z} AND {same_cz}, {same_z}, {same_cz}, 0)"
    corrected = f"({_GIVES_REDSHIFT} AND NOT {unchanged})"
    assignments += [
        f"{name} = iif({corrected}, excluded.{name}, coalesce(excluded.{name}, {name}))"
        for name in _REDSHIFTS
    ]
    assignments += [
        f"spectrum_id = iif({corrected} OR excluded.z_spec IS NOT NULL, NULL, spectrum_id)",
        f"redshift_import_id = iif({_GIVES_REDSHIFT}, excluded.import_id, {REDSHIFT_IMPORT})",
        "import_id = excluded.import_id",
    ]
    return (
        f"ON CONFLICT (id, survey) DO UPDATE SET {', '.join(assignments)} "
        f"WHERE import_id != excluded.import_id AND ({' OR '.join(differences)})"
    )


def read_by_id(
    db: Database, survey: str, ids: Sequence[str | None], names: Sequence[str]
) -> dict[str, np.ndarray]:
    """These columns of the galaxies with these ids, in their order; NaN where there is none."""
    if not names:
        return {}
    query = (
        f"SELECT {', '.join(f'g.{quoted(name)}' for name in names)} FROM json_each(?) AS wanted "
        "LEFT JOIN galaxies AS g INDEXED BY galaxies_by_id ON g.id = wanted.value AND g.survey = ?"
    )
    return to_columns(db.execute(query, [json.dumps(list(ids)), survey]))


def update_by_id(db: Database, survey: str, columns: Mapping[str, np.ndarray]) -> int:
    """Set values of stored galaxies, found by `id`. Gives the number found."""
    values = {name: array for name, array in columns.items() if name not in _KEYS}
    add_columns(db, values)
    assignments = ", ".join(f"{quoted(name)} = coalesce(?, {quoted(name)})" for name in values)
    return db.conn.executemany(
        f"UPDATE galaxies SET {assignments} WHERE id = ? AND survey = ?",
        as_rows({**values, "id": columns["id"], "survey": survey}),
    ).rowcount


def delete_by_id(db: Database, survey: str, ids: np.ndarray) -> int:
    rows = as_rows({"id": ids, "survey": survey})
    return db.conn.executemany("DELETE FROM galaxies WHERE id = ? AND survey = ?", rows).rowcount


def ids_before(db: Database, survey: str, import_id: int, ranges: np.ndarray) -> set[str]:
    """The galaxies in HEALPix index ranges that were stored before this import."""
    source, spans = in_ranges("galaxies", ranges)
    changed = "SELECT id FROM replaced_galaxies WHERE replaced_by = ?3"
    earlier = f"import_id != ?3 OR galaxies.id IN ({changed})"
    sql = f"SELECT galaxies.id FROM {source} WHERE survey = ? AND ({earlier})"
    return {each for (each,) in db.execute(sql, [spans, survey, import_id])}


def redshift_imports(found: Mapping[str, np.ndarray]) -> np.ndarray:
    """The import that gave each galaxy its redshift, from the columns of `REDSHIFT_ORIGIN`."""
    given, last, spectrum = (found[name] for name in REDSHIFT_ORIGIN)
    # A copy of a spectrum has no claim of its own against that spectrum.
    return np.where(np.isfinite(spectrum), -1, np.where(np.isfinite(given), given, last))


def read_galaxies(
    db: Database,
    survey: str,
    names: Sequence[str],
    ranges: np.ndarray | None = None,
    *,
    before_import: int | None = None,
) -> dict[str, np.ndarray]:
    """Columns of the galaxies in HEALPix index ranges (by default all), in sky order."""
    source, spans = in_ranges("galaxies", ranges)
    listed = ", ".join(f"galaxies.{quoted(name)}" for name in names)
    earlier = "" if before_import is None else f" AND import_id < {before_import:d}"
    sql = f"SELECT {listed} FROM {source} WHERE survey = ?{earlier}"
    return to_columns(db.execute(sql, [spans, survey]), text=["id"])


def nearest_stored(
    db: Database, survey: str, ra: np.ndarray, dec: np.ndarray, radius_arcsec: float
) -> np.ndarray:
    """The id of the nearest stored galaxy within the radius of each position, or ""."""
    if not len(ra):
        return np.empty(0, object)
    ranges = pixels.ranges_near(ra, dec, radius_arcsec / 60)
    near = read_galaxies(db, survey, ["id", "ra", "dec"], ranges)
    index = geometry.nearest_within(ra, dec, near["ra"], near["dec"], radius_arcsec / 60)
    return np.append(near["id"], "")[index]


def read_redshifts(db: Database, survey: str) -> dict[str, np.ndarray]:
    """The galaxies whose own file gave them a spectroscopic redshift."""
    own = "z_spec > 0 AND spectrum_id IS NULL"
    sql = f"SELECT ra, dec, z_spec FROM galaxies WHERE survey = ? AND {own}"
    return to_columns(db.execute(sql, [survey]))
