"""Listing the imports, and removing an import or a survey."""

from typing import TYPE_CHECKING

from astroclust.catalog import queries
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.catalog.imports import kind_of
from astroclust.engine.reviewed.refresh import refresh_all_runs
from astroclust.ingest import removal

if TYPE_CHECKING:
    from astropy.table import Table


def imports(*, db: CatalogPath = None) -> "Table":
    """List what has been imported or fetched.

    Returns
    -------
    astropy.table.Table
        One row for each import that has not been removed, the earliest first.
    """
    with open_catalog(db) as catalog:
        return queries.list_imports(catalog)


def remove_import(number: int, *, db: CatalogPath = None) -> list[str]:
    """Take an import back: delete the rows it added, and restore the values it replaced.

    Parameters
    ----------
    number
        The import's `id`, as `imports` lists it.

    Returns
    -------
    list of str
        Sentences on what was done, and on the runs that are now stale.

    Raises
    ------
    AstroclustError
        If the earlier state cannot be restored exactly. Nothing is changed then.
    """
    with open_catalog(db) as catalog, writing(catalog):
        notes = removal.remove_import(catalog, number)
        if kind_of(catalog, number) == "candidates":
            refresh_all_runs(catalog)
        return notes


def remove_survey(name: str, *, db: CatalogPath = None) -> list[str]:
    """Remove a survey with all its imports. The files of a registered one are left alone.

    Returns
    -------
    list of str
        Sentences on what was done, and on the runs that are now stale.
    """
    with open_catalog(db) as catalog, writing(catalog):
        return removal.remove_survey(catalog, name)
