"""Storing spectra, and matching them to galaxies."""

from collections.abc import Mapping

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import galaxies
from astroclust.catalog.rows import as_rows, in_ranges, insert_columns, to_columns
from astroclust.science.repeats import MATCH_ARCSEC, distinct_spectra, latest_spectra
from astroclust.sky import geometry, pixels
from astroclust.sky.cosmology import C_KM_S

_MATCHED_AT_ONCE = 100_000
#: A later file beats an earlier one. A fetch beats no file, since it must not undo a correction.
_PRECEDENCE = "iif(import_id IN (SELECT id FROM imports WHERE query IS NOT NULL), 0, import_id)"


def store_spectra(db: Database, import_id: int, columns: Mapping[str, np.ndarray]) -> int:
    """Add the spectra that this import has not stored yet, and say how many."""
    rows = {name: columns.get(name, np.nan) for name in ("ra", "dec", "z_spec", "z_spec_err")}
    rows |= {"healpix": pixels.pixel_of(columns["ra"], columns["dec"]), "import_id": import_id}
    return insert_columns(db, "spectra", rows, "ON CONFLICT DO NOTHING")


def count_changes(db: Database, import_id: int) -> tuple[int, int]:
    """How many of an import's spectra are of new galaxies, and how many correct a redshift."""
    stored = _read(db, None)
    is_new = stored["precedence"] == import_id
    new = {name: values[is_new] for name, values in stored.items()}
    old = distinct_spectra(latest_spectra({k: values[~is_new] for k, values in stored.items()}))
    twin = geometry.nearest_within(new["ra"], new["dec"], old["ra"], old["dec"], MATCH_ARCSEC / 60)
    same = np.ones(len(twin), bool)
    for name in ("z_spec", "z_spec_err"):
        before = np.append(old[name], np.nan)[twin]
        same &= (before == new[name]) | np.isnan(before) & np.isnan(new[name])
    overruling = db.execute(
        "SELECT spectrum_id FROM galaxies INDEXED BY galaxies_by_spectrum "
        "WHERE spectrum_id IS NOT NULL AND coalesce(own_z_spec, cz / ?) != z_spec",
        [C_KM_S],
    )
    corrects = ~same & (twin >= 0) | np.isin(new["id"], overruling.fetchall())
    return int(np.sum(~same & ~corrects)), int(corrects.sum())


def any_spectra(db: Database) -> bool:
    return db.execute("SELECT 1 FROM spectra LIMIT 1").fetchone() is not None


def read_spectra(db: Database, ranges: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """The spectra in HEALPix index ranges (by default all), in sky order.

    Those that a later import has replaced are left out.
    """
    return latest_spectra(_read(db, ranges))


def _read(db: Database, ranges: np.ndarray | None) -> dict[str, np.ndarray]:
    if ranges is None:
        ranges = pixels.index_ranges(np.arange(12), 0)
    source, spans = in_ranges("spectra", ranges)
    sql = (
        f"SELECT spectra.id, ra, dec, z_spec, z_spec_err, {_PRECEDENCE} AS precedence FROM {source}"
    )
    return to_columns(db.execute(sql, [spans]))


def match_spectra(db: Database, survey: str) -> int:
    """Give each galaxy the spectrum at its position, unless it has a later redshift of its own.

    All matches are made afresh, so galaxies and spectra may come in any order. Gives their number.
    """
    db.execute(
        "UPDATE galaxies INDEXED BY galaxies_by_spectrum "
        "SET z_spec = own_z_spec, z_spec_err = own_z_spec_err, spectrum_id = NULL, "
        "own_z_spec = NULL, own_z_spec_err = NULL "
        "WHERE survey = ? AND spectrum_id IS NOT NULL",
        [survey],
    )
    spectra = distinct_spectra(read_spectra(db))
    matched = 0
    for start in range(0, len(spectra["id"]), _MATCHED_AT_ONCE):
        part = {name: array[start : start + _MATCHED_AT_ONCE] for name, array in spectra.items()}
        galaxy = galaxies.nearest_stored(db, survey, part["ra"], part["dec"], MATCH_ARCSEC)
        names = ("z_spec", "z_spec_err", "id", "precedence")
        rows = {name: part[name][galaxy != ""] for name in names}
        matched += db.conn.executemany(
            "UPDATE galaxies SET z_spec = ?, z_spec_err = ?, spectrum_id = ?, "
            "own_z_spec = z_spec, own_z_spec_err = z_spec_err WHERE spectrum_id IS NULL "
            f"AND (? > {galaxies.REDSHIFT_IMPORT} OR coalesce(z_spec, cz) IS NULL) "
            "AND id = ? AND survey = ?",
            as_rows(rows | {"galaxy": galaxy[galaxy != ""], "survey": survey}),
        ).rowcount
    return matched
