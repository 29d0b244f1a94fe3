"""What luminosities and masses rest on: the catalog's settings, and the candidates' redshifts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sqlite_utils import Database

from astroclust.catalog.rows import insert_columns, to_columns, to_table
from astroclust.catalog.runs import Run

if TYPE_CHECKING:
    from astropy.table import Table


def read_settings(db: Database) -> dict[str, Any]:
    """The name of the relation chosen for each observable, and `prefer_z_known`, where set."""
    return dict(db.execute("SELECT name, value FROM physics_settings").fetchall())


def write_settings(db: Database, settings: Mapping[str, Any]) -> None:
    db.conn.executemany("INSERT OR REPLACE INTO physics_settings VALUES (?, ?)", settings.items())


def store_luminosity_band(db: Database, min_kev: float, max_kev: float) -> int:
    """State the band of the luminosities, and say how many they are."""
    query = (
        "UPDATE candidates SET luminosity_min_kev = ?, luminosity_max_kev = ? "
        "WHERE luminosity IS NOT NULL"
    )
    return db.execute(query, [min_kev, max_kev]).rowcount


def candidates_at_known_redshifts(db: Database) -> "Table":
    """The candidates with their X-ray values, and `z_known` as their `z_best`."""
    query = (
        "SELECT name AS candidate, ra, dec, z_known AS z_best, "
        "iif(z_known IS NULL, NULL, 'known') AS z_best_origin, z_known, z_known_kind, x.* "
        "FROM candidates JOIN xray AS x USING (id) ORDER BY id"
    )
    text = dict.fromkeys(("z_best_origin", "z_known_kind", "lx_origin"), "TEXT")
    table = to_table(db.execute(query), text)
    del table["id"]
    return table


def write_known_redshifts(db: Database, run: Run) -> None:
    """Note the `z_known` of a run's candidates, which may then become their `z_best`."""
    db.execute("DELETE FROM known_redshifts WHERE run_id = ?", [run.id])
    if not run.kind.lists_candidates or run.kind.uses_velocities:
        return
    query = "SELECT number, z_known AS z FROM results WHERE run_id = ? AND z_known > 0"
    known = to_columns(db.execute(query, [run.id]))
    scale = run.cosmology.kpc_per_arcmin(known["z"])
    insert_columns(db, "known_redshifts", {"run_id": run.id, **known, "kpc_per_arcmin": scale})
