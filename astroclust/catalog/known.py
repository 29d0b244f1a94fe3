"""Catalogs of known clusters, and each result's match in them."""

import json
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog.rows import insert_columns, insert_row, to_columns


def summaries(db: Database) -> list[dict[str, Any]]:
    """Each catalog's record, with its citation and its number of clusters."""
    count = "SELECT count(*) FROM known_clusters WHERE catalog = known_catalogs.name"
    return list(db.query(f"SELECT *, ({count}) AS n_clusters FROM known_catalogs ORDER BY name"))


def remove_catalog(db: Database, name: str) -> bool:
    return db.execute("DELETE FROM known_catalogs WHERE name = ?", [name]).rowcount > 0


def store_catalog(
    db: Database, record: Mapping[str, Any], clusters: Mapping[str, np.ndarray]
) -> None:
    """Store a catalog in place of any of its name."""
    remove_catalog(db, record["name"])
    insert_row(db, "known_catalogs", record)
    keys = {"catalog": record["name"], "number": np.arange(len(clusters["ra"]))}
    insert_columns(db, "known_clusters", {**keys, **clusters})


def read_clusters(db: Database, name: str) -> dict[str, np.ndarray]:
    query = (
        "SELECT name, ra, dec, position_err_arcsec, z FROM known_clusters "
        "WHERE catalog = ? ORDER BY number"
    )
    return to_columns(db.execute(query, [name]), text=["name"])


def results_to_match(
    db: Database, run_id: int, numbers: Collection[int] | None
) -> dict[str, np.ndarray]:
    """The positions and redshifts of these results, or of all, with review applied."""
    where, values = _selection(run_id, numbers)
    query = (
        "SELECT number, r.ra, r.dec, d.position_err_arcsec, r.center_ra, r.center_dec, "
        "coalesce(r.z_best, r.z_known) AS z "
        f"FROM results AS r JOIN detections AS d USING (run_id, number) WHERE {where}"
    )
    return to_columns(db.execute(query, values))


def remove_matches(db: Database, run_id: int, numbers: Collection[int] | None) -> None:
    where, values = _selection(run_id, numbers)
    db.execute(f"DELETE FROM matches WHERE {where}", values)


def add_matches(db: Database, run_id: int, matches: Mapping[str, np.ndarray]) -> None:
    insert_columns(db, "matches", {"run_id": run_id, **matches})


def _selection(run_id: int, numbers: Collection[int] | None) -> tuple[str, list[Any]]:
    if numbers is None:
        return "run_id = ?", [run_id]
    listed = json.dumps(list(numbers))
    return "run_id = ? AND number IN (SELECT value FROM json_each(?))", [run_id, listed]
