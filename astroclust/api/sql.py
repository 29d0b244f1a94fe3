"""Asking the catalog a question in SQL."""

from functools import cache
from typing import Any

from astropy.table import Table

from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.queries import read_only_query


def sql(query: str, *parameters: Any, db: CatalogPath = None) -> Table:
    """Run one query, which cannot change anything.

    Parameters
    ----------
    query : str
        One SELECT, in SQLite's dialect. `doubts(candidate)`, or `doubts(candidate, run_id)`, gives
        the reasons that `doubtful` lists, or NULL.
    *parameters
        A value for each `?` in the query.

    Returns
    -------
    astropy.table.Table
        The query's rows. NULL is masked.
    """

    @cache
    def doubts_in(run: int | None) -> dict[str, str]:
        from astroclust.api.review import doubtful

        return dict(doubtful(run, db=db).iterrows("candidate", "doubts"))

    with open_catalog(db) as catalog:
        catalog.conn.create_function("doubts", -1, lambda name, run=None: doubts_in(run).get(name))
        return read_only_query(catalog, query, parameters)
