"""Running a user's own SQL, which may only read."""

import sqlite3
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sqlite_utils import Database

from astroclust.catalog.rows import to_table
from astroclust.errors import AstroclustError, UsageError

if TYPE_CHECKING:
    from astropy.table import Table

_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_READING_PRAGMAS = {
    "foreign_key_check",
    "foreign_key_list",
    "index_info",
    "index_list",
    "integrity_check",
    "quick_check",
    "table_info",
    "table_list",
    "table_xinfo",
}


def read_only_query(db: Database, query: str, parameters: Sequence[Any]) -> "Table":
    """The rows of one query. The connection stays read-only afterwards."""
    db.execute("PRAGMA query_only = ON")
    db.conn.set_authorizer(_allow_reading)
    try:
        return to_table(db.conn.execute(query, parameters))
    except sqlite3.ProgrammingError as error:
        raise UsageError(f"The query failed: {error}") from error
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_AUTH, sqlite3.SQLITE_READONLY):
            raise AstroclustError("`sql` is read-only: it runs SELECT queries.") from error
        if error.sqlite_errorcode == sqlite3.SQLITE_ERROR:
            raise AstroclustError(f"The query failed: {error}") from error
        raise


def _allow_reading(action: int, name: str | None, *_: str | None) -> int:
    allowed = (
        action in _READING
        or (action == sqlite3.SQLITE_PRAGMA and str(name).lower() in _READING_PRAGMAS)
        # Table-valued functions such as json_each ask for this; query_only stops real writes.
        or (action == sqlite3.SQLITE_UPDATE and name == "sqlite_master")
    )
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY
