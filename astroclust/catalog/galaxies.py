"""Storing galaxies, and reading them back by sky region."""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from itertools import count

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import replaced
from astroclust.catalog.rows import as_rows, in_ranges, insert_columns, quoted, to_columns
from astroclust.sky import geometry, pixels

#: One id may move this far between files; further, and it names another galaxy. Our own choice.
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
    for name in sorted(set(names) - set(db.table("galaxies").columns_dict)):
        for table in ("galaxies", "replaced_galaxies"):
            db.execute(f"ALTER TABLE {table} ADD COLUMN {quoted(name)} REAL")


def store_galaxies(
    db: Database, survey: str, import_id: int, columns: Mapping[str, np.ndarray]
) -> tuple[int, int]:
    """Add galaxies, or update those whose id an earlier import stored. Gives both counts.

    `columns` needs healpix, id, ra and dec. An unknown value never replaces a known one.
    """
    add_columns(db, columns)
    order = np.argsort(columns["healpix"], kind="stable")
    rows = {"survey": survey, "import_id": import_id} | {k: v[order] for k, v in columns.items()}
    values = [quoted(name) for name in rows if name not in _KEYS + _REDSHIFTS]
    updated = count()
    db.conn.create_function("is_near", 4, _is_near, deterministic=True)
    db.conn.create_function("count_update", 0, updated.__next__)
    near = (
        "(ra = excluded.ra AND dec = excluded.dec OR is_near(ra, dec, excluded.ra, excluded.dec))"
    )
    assignments = [f"{name} = coalesce(excluded.{name}, {name})" for name in values]
    given = [quoted(name) for name in rows if name not in _KEYS]
    differs = " OR ".join(["0", *(f"coalesce(excluded.{n}, {n}) IS NOT {n}" for n in given)])
    differs += " OR excluded.cz IS NOT NULL AND spectrum_id IS NOT NULL"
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
    ]
    # SQLite does not tell updates from inserts, so each update reports itself.
    assignments.append("import_id = excluded.import_id + 0 * count_update()")
    # An id that has moved is noted and given no RA, which the table refuses.
    moved: list[tuple[str, float, float]] = []
    db.conn.create_function("note_moved", 3, lambda *row: moved.append(row))
    on_conflict = (
        f"ON CONFLICT (id, survey) DO UPDATE SET {', '.join(assignments)}, "
        f"ra = iif({near}, ra, note_moved(id, excluded.ra, excluded.dec)) "
        f"WHERE NOT {near} OR import_id != excluded.import_id AND ({differs})"
    )
    try:
        with replaced.remembering(db, "galaxies", import_id):
            changed = insert_columns(db, "galaxies", rows, on_conflict)
    except sqlite3.IntegrityError as error:
        places = list(zip(map(str, columns["id"]), columns["ra"], columns["dec"], strict=True))
        raise IdClashError(places.index(moved[0])) from error
    n_updated = next(updated)
    return changed - n_updated, n_updated


def _is_near(ra1: float, dec1: float, ra2: float, dec2: float) -> bool:
    return bool(geometry.separation_arcmin(ra1, dec1, ra2, dec2) * 60 <= SAME_ID_ARCSEC)


def update_by_id(db: Database, survey: str, columns: Mapping[str, np.ndarray]) -> int:
    """Set values of stored galaxies, found by `id`. Gives the number found."""
    values = {name: array for name, array in columns.items() if name not in _KEYS}
    add_columns(db, values)
    assignments = ", ".join(f"{quoted(name)} = coalesce(?, {quoted(name)})" for name in values)
    return db.conn.executemany(
        f"UPDATE galaxies SET {assignments} WHERE id = ? AND survey = ?",
        as_rows({**values, "id": columns["id"], "survey": survey}),
    ).rowcount


def delete_by_id(db: Database, survey: str, ids: np.ndarray) -> None:
    rows = as_rows({"id": ids, "survey": survey})
    db.conn.executemany("DELETE FROM galaxies WHERE id = ? AND survey = ?", rows)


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
    if ranges is None:
        ranges = pixels.index_ranges(np.arange(12), 0)
    source, spans = in_ranges("galaxies", ranges)
    listed = ", ".join(f"galaxies.{quoted(name)}" for name in names)
    earlier = "" if before_import is None else f" AND import_id < {before_import:d}"
    sql = f"SELECT {listed} FROM {source} WHERE survey = ?{earlier}"
    return to_columns(db.execute(sql, [spans, survey]), text=["id"])


def nearest_stored(
    db: Database,
    survey: str,
    ra: np.ndarray,
    dec: np.ndarray,
    radius_arcsec: float,
    *,
    before_import: int | None = None,
) -> np.ndarray:
    """The id of the nearest stored galaxy within the radius of each position, or ""."""
    if not len(ra):
        return np.empty(0, object)
    ranges = pixels.ranges_near(ra, dec, radius_arcsec / 60)
    near = read_galaxies(db, survey, ["id", "ra", "dec"], ranges, before_import=before_import)
    index = geometry.nearest_within(ra, dec, near["ra"], near["dec"], radius_arcsec / 60)
    return np.append(near["id"], "")[index]


def read_redshifts(db: Database, survey: str) -> dict[str, np.ndarray]:
    """The galaxies whose own file gave them a spectroscopic redshift."""
    own = "z_spec > 0 AND spectrum_id IS NULL"
    sql = f"SELECT ra, dec, z_spec FROM galaxies WHERE survey = ? AND {own}"
    return to_columns(db.execute(sql, [survey]))
