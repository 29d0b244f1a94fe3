"""Catalogs of known clusters, and each result's match in them."""

import json
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog.rows import insert_columns, insert_row, to_columns
from astroclust.reviews.matching import KnownCatalog, crossmatch

if TYPE_CHECKING:
    from astroclust.catalog.runs import Run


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


def read_catalogs(db: Database) -> list[KnownCatalog]:
    query = (
        "SELECT name, ra, dec, position_err_arcsec, z FROM known_clusters "
        "WHERE catalog = ? ORDER BY number"
    )
    return [
        KnownCatalog(
            name=record["name"],
            clusters=to_columns(db.execute(query, [record["name"]]), text=["name"]),
            radius_kpc=record["radius_kpc"],
            adds_position_errors=bool(record["adds_position_errors"]),
            max_dz=record["max_dz"],
        )
        for record in summaries(db)
    ]


def write_matches(db: Database, run: "Run", numbers: Collection[int] | None = None) -> None:
    """Match these results of a run, by default all, afresh."""
    where, values = "run_id = ?", list[Any]([run.id])
    if numbers is not None:
        where += " AND number IN (SELECT value FROM json_each(?))"
        values.append(json.dumps(list(numbers)))
    db.execute(f"DELETE FROM matches WHERE {where}", values)
    if catalogs := read_catalogs(db):
        query = (
            "SELECT number, r.ra, r.dec, d.position_err_arcsec, r.center_ra, r.center_dec, "
            "coalesce(r.z_best, r.z_known) AS z "
            f"FROM results AS r JOIN detections AS d USING (run_id, number) WHERE {where}"
        )
        ours = to_columns(db.execute(query, values))
        matches = crossmatch(ours, catalogs, run.cosmology) | {"number": ours["number"].astype(int)}
        compared = matches["match_status"].astype(bool)
        rows = {name: column[compared] for name, column in matches.items()}
        insert_columns(db, "matches", {"run_id": run.id, **rows})
