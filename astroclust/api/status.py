"""Saying what a catalog holds. It imports no science, so that it starts quickly."""

from typing import Any

from astroclust.catalog import queries
from astroclust.catalog.database import CatalogPath, catalog_path, open_catalog


def status(*, db: CatalogPath = None) -> dict[str, Any]:
    """Count what a catalog holds.

    Returns
    -------
    dict
        The path as `catalog`; the numbers of `galaxies`, `candidates`, `spectra`, `runs` and
        standing `decisions`; and a record for each of the `known_catalogs` and `surveys`.
    """
    with open_catalog(db) as catalog:
        return {"catalog": str(catalog_path(db)), **queries.contents(catalog)}
