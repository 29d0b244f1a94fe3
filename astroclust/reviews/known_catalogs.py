"""Adding and removing catalogs of known clusters. Every run is then matched afresh."""

from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import known
from astroclust.catalog.database import writing
from astroclust.columns import Columns, concatenate
from astroclust.engine.reviewed import matching
from astroclust.engine.reviewed.crossmatch import match_all_runs
from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest import files
from astroclust.ingest.rows import MOST_CANDIDATES, extra_json, position_names

if TYPE_CHECKING:
    from astropy.table import Table

#: The default matching radius, before position errors widen it: about R500 of a group.
RADIUS_KPC = 500.0
#: Beyond the extent of any cluster, so a larger radius is a slip.
_LARGEST_RADIUS_KPC = 5000.0
_READ = ("name", "ra", "dec", "z_known", "position_err_arcsec")


def tolerances(radius_kpc: float | None, max_dz: float) -> dict[str, Any]:
    """How closely a catalog's entries must match, checked, as `add_catalog` takes it."""
    if radius_kpc is not None and not 0 < radius_kpc <= _LARGEST_RADIUS_KPC:
        raise UsageError(f"The radius lies above 0 and at most at {_LARGEST_RADIUS_KPC:g} kpc.")
    if not 0 < max_dz <= 1:
        raise UsageError("The redshift tolerance lies above 0 and at most at 1.")
    return {
        "radius_kpc": radius_kpc or RADIUS_KPC,
        "adds_position_errors": radius_kpc is None,
        "max_dz": max_dz,
    }


def remove_catalog(catalog: Database, name: str) -> None:
    with writing(catalog):
        if not known.remove_catalog(catalog, name):
            raise UsageError(
                f"No known catalog is called {name!r}; `astroclust status` lists them."
            )
        match_all_runs(catalog)


def fetch_catalog(name: str) -> "Table":
    """A published catalog of clusters, from VizieR."""
    from astroclust.ingest.archives.catalog_fetch import cluster_catalog

    # The whole sky, so that the catalog also serves candidates that are added later.
    table = cluster_catalog(name, "all")
    if not np.isfinite(table["z_known"]).any():
        raise AstroclustError(f"{name} gave no cluster with a redshift, so nothing is compared.")
    return table


def add_catalog(
    catalog: Database, reading: files.Reading, name: str | None, options: dict[str, Any]
) -> list[str]:
    """Store a table of known clusters, and give notes on how it was read.

    `options` holds the `tolerances`, and may set the record's `source` and `citation`.
    """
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
        match_all_runs(catalog)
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
        parts[-1]["extra"] = extra_json(batch)
    return concatenate(parts)
