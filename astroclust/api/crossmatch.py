"""Comparing results with catalogs of known clusters."""

from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlite_utils import Database

from astroclust.api.results import results
from astroclust.catalog import known, runs
from astroclust.catalog.candidates import read_candidates
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.columns import Columns
from astroclust.engine.tiles import concatenate
from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest import files
from astroclust.ingest.rows import MOST_CANDIDATES, position_names
from astroclust.reviews import matching
from astroclust.science.redshifts import MAX_DZ
from astroclust.sky.cosmology import Cosmology

if TYPE_CHECKING:
    from astropy.table import Table

    from astroclust.api.import_ import Source

RADIUS_KPC = 500.0
_LARGEST_RADIUS_KPC = 5000.0
_READ = ("name", "ra", "dec", "z_known", "position_err_arcsec")


def crossmatch(
    source: "Source | None" = None,
    *,
    catalog: str | None = None,
    name: str | None = None,
    columns: Mapping[str, str] | None = None,
    radius_kpc: float | None = None,
    max_dz: float = MAX_DZ,
    citation: str | None = None,
    run: int | None = None,
    db: CatalogPath = None,
) -> "Table":
    """Store a table of known clusters under `name`, and match every run with it, later ones too.

    The table is `source`, or the `catalog` of that name at VizieR, such as "mcxc".
    The radius is by default 500 kpc, widened for each pair by the position errors of the candidate
    and the entry. A given `radius_kpc` is the largest offset, whatever the errors.
    Redshifts agree within `max_dz` (1 + z). Returns the run's results, whose `match_*` columns
    cover all stored catalogs; before any run, the candidates matched at their `z_known`.
    `meta["notes"]` tells how the source was read.
    """
    if radius_kpc is not None and not 0 < radius_kpc <= _LARGEST_RADIUS_KPC:
        raise UsageError(f"The radius lies above 0 and at most at {_LARGEST_RADIUS_KPC:g} kpc.")
    if not 0 < max_dz <= 1:
        raise UsageError("The redshift tolerance lies above 0 and at most at 1.")
    if source is not None and catalog is not None:
        raise UsageError("Give a file or --catalog, not both.")
    notes = []
    with open_catalog(db) as stored:
        if run is not None:
            runs.find_run(stored, run)
        record = {
            "radius_kpc": radius_kpc or RADIUS_KPC,
            "adds_position_errors": radius_kpc is None,
            "max_dz": max_dz,
            "citation": citation,
        }
        if catalog is not None:
            source = fetched = _fetched(catalog)
            record |= {"source": fetched.meta["catalog"], "citation": fetched.meta["citation"]}
            name = name or fetched.meta["catalog"]
        if source is not None:
            notes = _store(stored, files.read(source, "candidates", columns=columns), name, record)
        elif not known.summaries(stored):
            raise UsageError("There is nothing to compare with yet. Give a file, or --catalog.")
        table = None if runs.all_runs(stored) else _match_candidates(stored)
    table = results(run, db=db) if table is None else table
    table.meta["notes"] = notes
    return table


def remove_crossmatch(name: str, *, db: CatalogPath = None) -> None:
    """Forget a catalog of known clusters, and match every run with those that remain."""
    with open_catalog(db) as catalog, writing(catalog):
        if not known.remove_catalog(catalog, name):
            raise UsageError(
                f"No known catalog is called {name!r}; `astroclust status` lists them."
            )
        _match_all_runs(catalog)


def _fetched(name: str) -> "Table":
    from astroclust.ingest.archives.catalog_fetch import cluster_catalog

    # The whole sky, so that the catalog also serves candidates that are added later.
    table = cluster_catalog(name, "all")
    if not np.isfinite(table["z_known"]).any():
        raise AstroclustError(f"{name} gave no cluster with a redshift, so nothing is compared.")
    return table


def _store(
    catalog: Database, reading: files.Reading, name: str | None, options: dict[str, Any]
) -> list[str]:
    clusters = _read(reading)
    source = Path(reading.name).name
    record = {"name": name or Path(source.removesuffix(".gz")).stem, "source": source}
    with writing(catalog):
        hashes = {stored["name"]: stored["sha256"] for stored in known.summaries(catalog)}
        if not name and hashes.get(record["name"], reading.sha256) != reading.sha256:
            raise UsageError(
                f"Another table is stored as {record['name']!r}. Give that name with --name to "
                "replace it, or another to keep both."
            )
        known.store_catalog(catalog, record | {"sha256": reading.sha256} | options, clusters)
        _match_all_runs(catalog)
    notes = [
        "  {:7}  <- {} ({})".format(*astuple(use)) for use in reading.columns if use.ours in _READ
    ]
    notes += reading.notes
    errors = f", plus {matching.ERROR_SIGMAS:g} sigma of any position errors"
    notes.append(
        f"Stored {len(clusters['z']):,} known clusters as {record['name']}, "
        f"to match within {options['radius_kpc']:,g} kpc"
        f"{errors if options['adds_position_errors'] else ''}."
    )
    if np.isnan(clusters["z"]).all():
        notes.append("They have no redshifts, so only positions count. See --column z_known=NAME.")
    return notes


def _read(reading: files.Reading) -> Columns:
    parts, count = [], 0
    for batch in reading.batches():
        if (count := count + len(batch.lines)) > MOST_CANDIDATES:
            raise AstroclustError(
                f"{reading.name} has over {MOST_CANDIDATES:,} rows, too many for known clusters."
            )
        ra, dec = batch.columns["ra"], batch.columns["dec"]
        names = np.array(batch.columns.get("name", np.full(len(ra), "")), object)
        names[names == ""] = position_names(ra[names == ""], dec[names == ""], 4)
        unknown = np.full(len(ra), np.nan)
        z, error = (batch.columns.get(k, unknown) for k in ("z_known", "position_err_arcsec"))
        parts.append({"name": names, "ra": ra, "dec": dec, "z": z, "position_err_arcsec": error})
    return concatenate(parts)


def _match_all_runs(catalog: Database) -> None:
    for run in runs.all_runs(catalog):
        known.write_matches(catalog, run)


def _match_candidates(catalog: Database) -> "Table":
    from astropy.table import MaskedColumn, Table

    listed = read_candidates(catalog)
    unknown = np.full(len(listed["ra"]), np.nan)
    ours = listed | {"z": listed["z_known"], "center_ra": unknown, "center_dec": unknown}
    columns = {"candidate": listed["name"]} | {k: listed[k] for k in ("ra", "dec", "z_known")}
    columns |= matching.crossmatch(ours, known.read_catalogs(catalog), Cosmology())
    table = Table()
    for name, values in columns.items():
        if values.dtype == object:
            table[name] = MaskedColumn(values.astype(str), mask=~values.astype(bool), fill_value="")
        else:
            table[name] = np.ma.masked_invalid(values)
    return table
