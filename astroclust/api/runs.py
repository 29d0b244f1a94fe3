"""Listing, comparing and deleting runs."""

from typing import TYPE_CHECKING

from astroclust.catalog import queries
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.catalog.runs import all_runs, find_run, remove_run
from astroclust.catalog.staleness import later_inputs
from astroclust.reviews.run_differences import differences

if TYPE_CHECKING:
    from astropy.table import Table


def runs(*, db: CatalogPath = None) -> "Table":
    """List the runs of a catalog.

    Returns
    -------
    astropy.table.Table
        One row for each run, with its settings and its numbers of results, confirmed candidates
        and random positions. `stale` is 1 if what it rests on has changed since.
    """
    with open_catalog(db) as catalog:
        table = queries.list_runs(catalog)
        table["stale"] = [int(bool(later_inputs(catalog, run))) for run in all_runs(catalog)]
    del table["fingerprint"]
    return table


def delete_run(run: int, *, db: CatalogPath = None) -> None:
    """Delete a run with its results, members and randoms. Decisions made in review are kept.

    Parameters
    ----------
    run : int
        The run's number.
    """
    with open_catalog(db) as catalog, writing(catalog):
        remove_run(catalog, find_run(catalog, run).id)


def diff_runs(a: int, b: int, *, db: CatalogPath = None) -> "Table":
    """Put two runs' computed values side by side. Review is left out, as it would hide changes.

    Parameters
    ----------
    a, b : int
        The runs' numbers.

    Returns
    -------
    astropy.table.Table
        One row for each candidate of either run. `changes` names what differs notably, and is
        empty where nothing does. `meta["settings"]` has the pairs of settings that differ.
    """
    with open_catalog(db) as catalog:
        return differences(catalog, find_run(catalog, a), find_run(catalog, b))
