"""Adding and removing catalogs of known clusters. Every run is then matched afresh."""

from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import Table
from sqlite_utils import Database

from astroclust.catalog import known, runs
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.columns import Columns, concatenate
from astroclust.engine.results import read_results
from astroclust.engine.reviewed import matching
from astroclust.engine.reviewed.matching import match_all_runs, match_candidates
from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest import files
from astroclust.ingest.rows import MOST_CANDIDATES, extra_json, position_names
from astroclust.science.redshifts import MAX_DZ

if TYPE_CHECKING:
    from astroclust.api.import_ import Source

#: The default matching radius, before position errors widen it: about R500 of a group.
RADIUS_KPC = 500.0
#: Beyond the extent of any cluster, so a larger radius is a slip.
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
) -> Table:
    """Store a table of known clusters, and match every run with it, later ones too.

    Parameters
    ----------
    source : path or table, optional
        The known clusters. With neither this nor `catalog`, the matches so far are returned.
    catalog : str, optional
        A catalog to fetch from VizieR instead, such as "mcxc".
    name : str, optional
        The name to store it under. The default is that of the file or catalog.
    columns : mapping, optional
        The source's name for each of our columns, where it is not recognized.
    radius_kpc : float, optional
        The largest offset, whatever the position errors. The default is 500 kpc, widened for
        each pair by the position errors of the candidate and the entry.
    max_dz : float, optional
        Redshifts agree if they differ by at most `max_dz` (1 + z).
    citation : str, optional
        The reference to store with `source`.

    Returns
    -------
    astropy.table.Table
        The run's results, whose `match_*` columns cover all stored catalogs. Before any run, the
        candidates matched at their `z_known`. `meta["notes"]` tells how the source was read.
    """
    options = _tolerances(radius_kpc, max_dz) | {"citation": citation}
    if source is not None and catalog is not None:
        raise UsageError("Give a file or --catalog, not both.")
    notes = []
    with open_catalog(db) as stored:
        if run is not None:
            runs.find_run(stored, run)
        if catalog is not None:
            source = fetched = _fetch_catalog(catalog)
            options |= {"source": fetched.meta["catalog"], "citation": fetched.meta["citation"]}
            name = name or fetched.meta["catalog"]
        if source is not None:
            reading = files.read(source, "candidates", columns=columns, only=_READ)
            notes = _add_catalog(stored, reading, name, options)
        elif not known.summaries(stored):
            raise UsageError("There is nothing to compare with yet. Give a file, or --catalog.")
        table = None if runs.all_runs(stored) else match_candidates(stored)
    table = read_results(run, db=db) if table is None else table
    table.meta["notes"] = notes
    return table


def remove_crossmatch(name: str, *, db: CatalogPath = None) -> None:
    """Forget a catalog of known clusters, and match every run with those that remain.

    Parameters
    ----------
    name : str
        The name it was stored under.
    """
    with open_catalog(db) as catalog, writing(catalog):
        if not known.remove_catalog(catalog, name):
            raise UsageError(
                f"No known catalog is called {name!r}; `astroclust status` lists them."
            )
        match_all_runs(catalog)


def _tolerances(radius_kpc: float | None, max_dz: float) -> dict[str, Any]:
    """How closely a catalog's entries must match, checked, as `_add_catalog` takes it."""
    if radius_kpc is not None and not 0 < radius_kpc <= _LARGEST_RADIUS_KPC:
        raise UsageError(f"The radius lies above 0 and at most at {_LARGEST_RADIUS_KPC:g} kpc.")
    if not 0 < max_dz <= 1:
        raise UsageError("The redshift tolerance lies above 0 and at most at 1.")
    return {
        "radius_kpc": radius_kpc or RADIUS_KPC,
        "adds_position_errors": radius_kpc is None,
        "max_dz": max_dz,
    }


def _fetch_catalog(name: str) -> Table:
    """A published catalog of clusters, from VizieR."""
    from astroclust.ingest.archives.catalog_fetch import cluster_catalog

    # The whole sky, so that the catalog also serves candidates that are added later.
    table = cluster_catalog(name, "all")
    if not np.isfinite(table["z_known"]).any():
        raise AstroclustError(f"{name} gave no cluster with a redshift, so nothing is compared.")
    return table


def _add_catalog(
    catalog: Database, reading: files.Reading, name: str | None, options: dict[str, Any]
) -> list[str]:
    """Store a table of known clusters, and give notes on how it was read.

    `options` holds the `_tolerances`, and may set the record's `source` and `citation`.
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
