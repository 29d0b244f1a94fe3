"""Matching runs, or the bare candidates, with the stored catalogs of known clusters."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import known, runs
from astroclust.catalog.candidates import read_candidates
from astroclust.engine.reviewed import matching
from astroclust.sky.cosmology import Cosmology

if TYPE_CHECKING:
    from astropy.table import Table


def match_run(db: Database, run: runs.Run, numbers: Collection[int] | None = None) -> None:
    """Match these results of a run, by default all, afresh."""
    known.remove_matches(db, run.id, numbers)
    if catalogs := _stored_catalogs(db):
        ours = known.results_to_match(db, run.id, numbers)
        matches = matching.crossmatch(ours, catalogs, run.cosmology)
        matches["number"] = ours["number"].astype(int)
        compared = matches["match_status"].astype(bool)
        known.add_matches(db, run.id, {name: column[compared] for name, column in matches.items()})


def match_all_runs(catalog: Database) -> None:
    for run in runs.all_runs(catalog):
        match_run(catalog, run)


def match_candidates(catalog: Database) -> "Table":
    """The candidates, matched at their `z_known`. Nothing is stored."""
    from astropy.table import MaskedColumn, Table

    listed = read_candidates(catalog)
    unknown = np.full(len(listed["ra"]), np.nan)
    ours = listed | {"z": listed["z_known"], "center_ra": unknown, "center_dec": unknown}
    columns = {"candidate": listed["name"]} | {k: listed[k] for k in ("ra", "dec", "z_known")}
    columns |= matching.crossmatch(ours, _stored_catalogs(catalog), Cosmology())
    del columns["match_number"]
    table = Table()
    for name, values in columns.items():
        if values.dtype == object:
            table[name] = MaskedColumn(values.astype(str), mask=~values.astype(bool), fill_value="")
        else:
            table[name] = np.ma.masked_invalid(values)
    return table


def _stored_catalogs(db: Database) -> list[matching.KnownCatalog]:
    return [
        matching.KnownCatalog(
            name=record["name"],
            clusters=known.read_clusters(db, record["name"]),
            radius_kpc=record["radius_kpc"],
            adds_position_errors=bool(record["adds_position_errors"]),
            max_dz=record["max_dz"],
        )
        for record in known.summaries(db)
    ]
