"""Comparing results with catalogs of known clusters."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from astroclust.catalog import known, runs
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.engine.results import read_results
from astroclust.engine.reviewed.crossmatch import match_candidates
from astroclust.errors import UsageError
from astroclust.ingest import files
from astroclust.reviews import known_catalogs
from astroclust.science.redshifts import MAX_DZ

if TYPE_CHECKING:
    from astropy.table import Table

    from astroclust.api.import_ import Source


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
    options = known_catalogs.tolerances(radius_kpc, max_dz) | {"citation": citation}
    if source is not None and catalog is not None:
        raise UsageError("Give a file or --catalog, not both.")
    notes = []
    with open_catalog(db) as stored:
        if run is not None:
            runs.find_run(stored, run)
        if catalog is not None:
            source = fetched = known_catalogs.fetch_catalog(catalog)
            options |= {"source": fetched.meta["catalog"], "citation": fetched.meta["citation"]}
            name = name or fetched.meta["catalog"]
        if source is not None:
            needed = ("name", "ra", "dec", "z_known", "position_err_arcsec")
            reading = files.read(source, "candidates", columns=columns, only=needed)
            notes = known_catalogs.add_catalog(stored, reading, name, options)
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
    with open_catalog(db) as catalog:
        known_catalogs.remove_catalog(catalog, name)
