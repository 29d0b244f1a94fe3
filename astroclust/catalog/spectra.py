"""Storing spectra, and matching them to galaxies."""

from collections.abc import Mapping

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import galaxies
from astroclust.catalog.rows import as_rows, in_ranges, insert_columns, to_columns
from astroclust.science.repeats import MATCH_ARCSEC, distinct_spectra
from astroclust.sky import pixels

_MATCHED_AT_ONCE = 100_000


def store_spectra(db: Database, import_id: int, columns: Mapping[str, np.ndarray]) -> int:
    """Add the spectra that are not stored yet, and say how many."""
    rows = {name: columns.get(name, np.nan) for name in ("ra", "dec", "z_spec", "z_spec_err")}
    rows |= {"healpix": pixels.pixel_of(columns["ra"], columns["dec"]), "import_id": import_id}
    return insert_columns(db, "spectra", rows, "ON CONFLICT DO NOTHING")


def any_spectra(db: Database) -> bool:
    return db.execute("SELECT 1 FROM spectra LIMIT 1").fetchone() is not None


def read_spectra(db: Database, ranges: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """The spectra in HEALPix index ranges (by default all), in sky order."""
    if ranges is None:
        ranges = pixels.index_ranges(np.arange(12), 0)
    source, spans = in_ranges("spectra", ranges)
    sql = f"SELECT spectra.id, ra, dec, z_spec, z_spec_err FROM {source}"
    return to_columns(db.execute(sql, [spans]))


def match_spectra(db: Database, survey: str) -> int:
    """Give each galaxy the spectrum at its position, unless its own file gave it a redshift.

    All matches are made afresh, so the order of imports does not matter. Gives their number.
    """
    db.execute(
        "UPDATE galaxies INDEXED BY galaxies_by_spectrum "
        "SET z_spec = NULL, z_spec_err = NULL, spectrum_id = NULL "
        "WHERE survey = ? AND spectrum_id IS NOT NULL",
        [survey],
    )
    spectra = distinct_spectra(read_spectra(db))
    matched = 0
    for start in range(0, len(spectra["id"]), _MATCHED_AT_ONCE):
        part = {name: array[start : start + _MATCHED_AT_ONCE] for name, array in spectra.items()}
        galaxy = galaxies.nearest_stored(db, survey, part["ra"], part["dec"], MATCH_ARCSEC)
        rows = {name: part[name][galaxy != ""] for name in ("z_spec", "z_spec_err", "id")}
        matched += db.conn.executemany(
            "UPDATE galaxies SET z_spec = ?, z_spec_err = ?, spectrum_id = ? "
            "WHERE id = ? AND survey = ? AND z_spec IS NULL",
            as_rows(rows | {"galaxy": galaxy[galaxy != ""], "survey": survey}),
        ).rowcount
    return matched
