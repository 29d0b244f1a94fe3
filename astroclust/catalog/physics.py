"""What luminosities and masses rest on: the catalog's settings, the energy bands, and z_known."""

from collections.abc import Mapping
from typing import Any

from sqlite_utils import Database

from astroclust.catalog.rows import insert_columns, to_columns
from astroclust.catalog.runs import Run

_FLUXES = (
    "FROM candidates AS c JOIN imports AS i ON i.id = coalesce(c.flux_import_id, c.import_id) "
    "WHERE c.flux IS NOT NULL"
)


def read_settings(db: Database) -> dict[str, Any]:
    """The name of the relation chosen for each observable, and `prefer_z_known`, where set."""
    return dict(db.execute("SELECT name, value FROM physics_settings").fetchall())


def write_settings(db: Database, settings: Mapping[str, Any]) -> None:
    db.conn.executemany("INSERT OR REPLACE INTO physics_settings VALUES (?, ?)", settings.items())


def sources_with_fluxes(db: Database) -> list[str]:
    return [row[0] for row in db.execute(f"SELECT DISTINCT i.source {_FLUXES} ORDER BY 1")]


def store_flux_band(db: Database, source: str, min_kev: float, max_kev: float) -> int:
    """State the band of the fluxes that came from a source, and say how many they are."""
    query = (
        f"INSERT OR REPLACE INTO flux_bands SELECT c.id, c.flux, ?, ? {_FLUXES} AND i.source = ?"
    )
    return db.execute(query, [min_kev, max_kev, source]).rowcount


def store_luminosity_band(db: Database, min_kev: float, max_kev: float) -> int:
    """State the band of the luminosities, and say how many they are."""
    query = (
        "UPDATE candidates SET luminosity_min_kev = ?, luminosity_max_kev = ? "
        "WHERE luminosity IS NOT NULL"
    )
    return db.execute(query, [min_kev, max_kev]).rowcount


def write_known_redshifts(db: Database, run: Run) -> None:
    """Note the `z_known` of a run's candidates, which may then become their `z_best`."""
    db.execute("DELETE FROM known_redshifts WHERE run_id = ?", [run.id])
    if not run.kind.lists_candidates or run.kind.uses_velocities:
        return
    query = (
        "SELECT number, z_known AS z FROM identified_detections WHERE run_id = ? "
        "AND candidate IN (SELECT name FROM candidates WHERE z_known > 0) AND z_known > 0"
    )
    known = to_columns(db.execute(query, [run.id]))
    scale = run.cosmology.kpc_per_arcmin(known["z"])
    insert_columns(db, "known_redshifts", {"run_id": run.id, **known, "kpc_per_arcmin": scale})
