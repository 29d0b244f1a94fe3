"""Asking the catalog a question in SQL."""

from typing import TYPE_CHECKING, Any

from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.user_queries import read_only_query

if TYPE_CHECKING:
    from astropy.table import Table


def sql(query: str, *parameters: Any, db: CatalogPath = None) -> "Table":
    """Run one query, which cannot change anything.

    Parameters
    ----------
    query : str
        One SELECT, in SQLite's dialect.
    *parameters
        A value for each `?` in the query.
    db : path, optional
        The catalog. The default is $ASTROCLUST_DB, else ./astroclust.db.

    Returns
    -------
    astropy.table.Table
        The query's rows. NULL is masked.
    """
    with open_catalog(db) as catalog:
        return read_only_query(catalog, query, parameters)
