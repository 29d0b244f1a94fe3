"""Reading a catalog as tables, also by a user's own SQL."""

import sqlite3
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from sqlite_utils import Database

from astroclust.catalog import known
from astroclust.catalog.rows import one_of, quoted, to_table
from astroclust.catalog.surveys import all_surveys
from astroclust.errors import AstroclustError, UsageError

if TYPE_CHECKING:
    from astropy.table import Table

# SQLite gives no type for a view's expressions, and a column that is all NULL shows none either.
_TEXTS = (
    *("status", "z_best_origin", "shares_members_with", "details", "lx_origin", "reason"),
    *("confirmed_by", "estimator", "survey"),
)
_INTEGERS = (
    *("n_spec", "n_spec_rival", "n_members", "flag_500kpc", "flag_1arcmin", "peak"),
    *("volume_limited", "surveys_disagree", "dynamics_run_id", "dynamics_number"),
)
_EXPRESSION_TYPES = dict.fromkeys(_TEXTS, "TEXT") | dict.fromkeys(_INTEGERS, "INTEGER")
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


def rows_of(db: Database, source: str, clauses: str, values: Sequence[Any] = ()) -> "Table":
    """Every column of a table or view."""
    # A compound view does not tell its types.
    typed = "results" if source == "clusters" else source
    types = {row[1]: row[2] for row in db.execute(f"PRAGMA table_info({typed})")}
    cursor = db.execute(f"SELECT * FROM {source} {clauses}", values)
    return to_table(cursor, types | _EXPRESSION_TYPES)


def rows_of_run(db: Database, source: str, run_id: int, order: str, **equal: Any) -> "Table":
    """A run's rows of a table or view, with these values in the columns that are not None."""
    equal = {"run_id": run_id} | {name: value for name, value in equal.items() if value is not None}
    where = " AND ".join(f"{name} = ?" for name in equal)
    return rows_of(db, source, f"WHERE {where} ORDER BY {order}", list(equal.values()))


def cluster_rows(db: Database, candidate_ids: Collection[int] | None) -> "Table":
    """These rows of the view `clusters`, by default all, in the order of the list."""
    where = one_of("candidate_id", candidate_ids)
    return rows_of(db, "clusters", f"WHERE {where} ORDER BY candidate_id")


def cluster_members(db: Database) -> "Table":
    """The rows of `memberships` behind the view `clusters`, with each cluster's `survey`."""
    types = {row[1]: row[2] for row in db.execute("PRAGMA table_info(memberships)")}
    query = (
        "SELECT m.*, c.candidate_id, c.survey FROM clusters AS c "
        "CROSS JOIN memberships AS m ON m.run_id = c.run_id AND m.number = c.number "
        "ORDER BY c.candidate_id, probability DESC, galaxy"
    )
    return to_table(db.execute(query), types | _EXPRESSION_TYPES)


def result_cells(db: Database, run_id: int, names: Sequence[str]) -> dict[str, list[Any]]:
    """Columns of a run's results as lists, with None for NULL."""
    query = f"SELECT {', '.join(map(quoted, names))} FROM results WHERE run_id = ? ORDER BY number"
    rows = db.execute(query, [run_id]).fetchall()
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}


def list_decisions(db: Database) -> "Table":
    return rows_of(db, "decisions", "ORDER BY id")


def list_runs(db: Database) -> "Table":
    query = (
        "SELECT runs.*, "
        "(SELECT count(*) FROM detections WHERE run_id = runs.id) AS n_results, "
        "(SELECT count(*) FROM results WHERE run_id = runs.id AND status = 'confirmed') "
        "AS n_confirmed, n_randoms "
        "FROM runs LEFT JOIN calibrations ON run_id = runs.id ORDER BY runs.id"
    )
    return to_table(db.execute(query))


def list_imports(db: Database) -> "Table":
    query = (
        "SELECT id, kind, source, survey, rows_read, rows_added, rows_updated, sha256, "
        "options, columns, notes, query, citation, created_at "
        "FROM imports WHERE removed_at IS NULL ORDER BY id"
    )
    return to_table(db.execute(query), dict.fromkeys(("survey", "query", "citation"), "TEXT"))


def contents(db: Database) -> dict[str, Any]:
    """How much the catalog holds of each thing."""
    surveys = [survey for survey in all_surveys(db).values() if survey.n_galaxies]
    # Each import keeps its own copy of a spectrum.
    distinct = "SELECT count(*) FROM (SELECT DISTINCT healpix, z_spec FROM spectra)"
    return {
        "galaxies": sum(survey.n_galaxies for survey in surveys),
        "candidates": db.table("candidates").count,
        "spectra": db.execute(distinct).fetchone()[0],
        "runs": db.table("runs").count,
        "decisions": db.table("decisions").count_where("undone_at IS NULL"),
        "known_catalogs": known.summaries(db),
        "surveys": [
            {"name": s.name, "galaxies": s.n_galaxies, "columns": list(s.columns)} for s in surveys
        ],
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
