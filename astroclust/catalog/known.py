"""Catalogs of known clusters, and each result's match in them."""

import json
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog.rows import insert_columns, insert_row, of_results, to_columns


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


def matched_columns(db: Database, run_id: int) -> dict[int, dict[str, Any]]:
    """The other columns of the known cluster that each result of a run matches, by `number`."""
    query = (
        "SELECT m.number, extra FROM matches AS m JOIN known_clusters AS k "
        "ON k.catalog = match_catalog AND k.number = match_number WHERE run_id = ?"
    )
    return {number: json.loads(extra) for number, extra in db.execute(query, [run_id])}


def results_to_match(
    db: Database, run_id: int, numbers: Collection[int] | None
) -> dict[str, np.ndarray]:
    """The positions and redshifts of these results, or of all, with review applied."""
    query = (
        "SELECT number, ra, dec, position_err_arcsec, center_ra, center_dec, "
        f"coalesce(z_best, z_known) AS z FROM results WHERE {of_results(run_id, numbers)}"
    )
    return to_columns(db.execute(query))


def remove_matches(db: Database, run_id: int, numbers: Collection[int] | None) -> None:
    db.execute(f"DELETE FROM matches WHERE {of_results(run_id, numbers)}")
