"""Storing spectra, and their copies on the galaxies that they belong to."""

from collections.abc import Mapping

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import galaxies
from astroclust.catalog.rows import as_rows, in_ranges, insert_columns, to_columns
from astroclust.sky import pixels
from astroclust.sky.cosmology import C_KM_S

#: A later file beats an earlier one. A fetch beats no file, since it must not undo a correction.
_PRECEDENCE = "iif(import_id IN (SELECT id FROM imports WHERE query IS NOT NULL), 0, import_id)"


def store_spectra(db: Database, import_id: int, columns: Mapping[str, np.ndarray]) -> int:
    """Add the spectra that this import has not stored yet, and say how many."""
    rows = {name: columns.get(name, np.nan) for name in ("ra", "dec", "z_spec", "z_spec_err")}
    rows |= {"healpix": pixels.pixel_of(columns["ra"], columns["dec"]), "import_id": import_id}
    return insert_columns(db, "spectra", rows, "ON CONFLICT DO NOTHING")


def any_spectra(db: Database) -> bool:
    return db.execute("SELECT 1 FROM spectra LIMIT 1").fetchone() is not None


def stored_spectra(db: Database, ranges: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Every spectrum in HEALPix index ranges (by default all), with its `precedence`."""
    source, spans = in_ranges("spectra", ranges)
    sql = (
        f"SELECT spectra.id, ra, dec, z_spec, z_spec_err, {_PRECEDENCE} AS precedence FROM {source}"
    )
    return to_columns(db.execute(sql, [spans]))


def overruling_ids(db: Database) -> list[int]:
    """The spectra that stand in for a different redshift of a galaxy's own."""
    rows = db.execute(
        "SELECT spectrum_id FROM galaxies INDEXED BY galaxies_by_spectrum "
        "WHERE spectrum_id IS NOT NULL AND coalesce(own_z_spec, cz / ?) != z_spec",
        [C_KM_S],
    )
    return [spectrum_id for (spectrum_id,) in rows]


def detach_all(db: Database, survey: str) -> None:
    """Give a survey's galaxies their own redshifts back."""
    db.execute(
        "UPDATE galaxies INDEXED BY galaxies_by_spectrum "
        "SET z_spec = own_z_spec, z_spec_err = own_z_spec_err, spectrum_id = NULL, "
        "own_z_spec = NULL, own_z_spec_err = NULL "
        "WHERE survey = ? AND spectrum_id IS NOT NULL",
        [survey],
    )


def attach(
    db: Database, survey: str, galaxy_ids: np.ndarray, spectra: Mapping[str, np.ndarray]
) -> int:
    """Copy each spectrum to its galaxy, unless that has a later redshift. Gives the copies made."""
    rows = {name: spectra[name] for name in ("z_spec", "z_spec_err", "id", "precedence")}
    return db.conn.executemany(
        "UPDATE galaxies SET z_spec = ?, z_spec_err = ?, spectrum_id = ?, "
        "own_z_spec = z_spec, own_z_spec_err = z_spec_err WHERE spectrum_id IS NULL "
        f"AND (? > {galaxies.REDSHIFT_IMPORT} OR coalesce(z_spec, cz) IS NULL) "
        "AND id = ? AND survey = ?",
        as_rows(rows | {"galaxy": galaxy_ids, "survey": survey}),
    ).rowcount
