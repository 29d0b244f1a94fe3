"""Reading a catalog as tables."""

import sqlite3
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sqlite_utils import Database

from astroclust.catalog import known
from astroclust.catalog.database import CatalogPath, catalog_path, open_catalog
from astroclust.catalog.rows import to_table
from astroclust.catalog.runs import find_run
from astroclust.catalog.surveys import all_surveys
from astroclust.errors import AstroclustError, UsageError
from astroclust.science.physics import add_physics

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
# SQLite gives no type for a view's expressions, and a column that is all NULL shows none either.
_EXPRESSION_TYPES = {
    **dict.fromkeys(("status", "z_best_origin", "shares_members_with", "details"), "TEXT"),
    **dict.fromkeys(
        ("n_spec", "n_spec_rival", "n_members", "flag_500kpc", "flag_1arcmin", "peak"), "INTEGER"
    ),
}


def rows_of(db: Database, source: str, clauses: str, values: Sequence[Any]) -> "Table":
    """Every column of a table or view."""
    types = {row[1]: row[2] for row in db.execute(f"PRAGMA table_info({source})")}
    cursor = db.execute(f"SELECT * FROM {source} {clauses}", values)
    return to_table(cursor, types | _EXPRESSION_TYPES)


def _of_run(source: str, order: str, run: int | None, db: CatalogPath, **equal: Any) -> "Table":
    with open_catalog(db) as catalog:
        record = find_run(catalog, run)
        equal = {"run_id": record.id} | {k: v for k, v in equal.items() if v is not None}
        where = " AND ".join(f"{name} = ?" for name in equal)
        table = rows_of(catalog, source, f"WHERE {where} ORDER BY {order}", list(equal.values()))
    table.meta.update(run=record.id, method=record.method, survey=record.survey)
    if source == "results":
        on_scale = record.provenance.get("richness_scale") == "redmapper"
        add_physics(table, record.cosmology, redmapper_richness=on_scale)
        # A FITS header takes names of up to eight characters.
        verdicts = {"rule": record.rule, "p_cut": record.max_p_false}
        table.meta.update({key: value for key, value in verdicts.items() if value is not None})
    return table


def one_result(run: int, number: int, *, db: CatalogPath = None) -> "Table":
    return _of_run("results", "number", run, db, number=number)


def results(run: int | None = None, *, db: CatalogPath = None) -> "Table":
    """One row for each candidate of a run, by default the latest. Unknown values are masked.

    The columns are those of the view `results`, and then luminosity, masses and radius.
    """
    return _of_run("results", "number", run, db)


def memberships(
    run: int | None = None, *, candidate: str | None = None, db: CatalogPath = None
) -> "Table":
    """The likely galaxies of a run's candidates, or of one, the likeliest first."""
    return _of_run("memberships", "number, probability DESC, galaxy", run, db, candidate=candidate)


def densities(run: int | None = None, *, db: CatalogPath = None) -> "Table":
    """Galaxy densities by redshift bin, of known clusters and of random positions."""
    return _of_run("densities", "sample, z_min", run, db)


def decisions(*, db: CatalogPath = None) -> "Table":
    """Every decision made in review, oldest first, with those that were undone."""
    with open_catalog(db) as catalog:
        return rows_of(catalog, "decisions", "ORDER BY id", [])


def runs(*, db: CatalogPath = None) -> "Table":
    """One row for each run, with its numbers of results and of confirmed candidates."""
    with open_catalog(db) as catalog:
        return to_table(
            catalog.execute(
                "SELECT runs.*, "
                "(SELECT count(*) FROM detections WHERE run_id = runs.id) AS n_results, "
                "(SELECT count(*) FROM results WHERE run_id = runs.id AND status = 'confirmed') "
                "AS n_confirmed, n_randoms "
                "FROM runs LEFT JOIN calibrations ON run_id = runs.id ORDER BY runs.id"
            )
        )


def imports(*, db: CatalogPath = None) -> "Table":
    """One row for each import or fetch that has not been removed, the earliest first."""
    with open_catalog(db) as catalog:
        return to_table(
            catalog.execute(
                "SELECT id, kind, source, survey, rows_read, rows_added, rows_updated, sha256, "
                "options, columns, notes, query, citation, created_at "
                "FROM imports WHERE removed_at IS NULL ORDER BY id"
            ),
            dict.fromkeys(("survey", "query", "citation"), "TEXT"),
        )


def status(*, db: CatalogPath = None) -> dict[str, Any]:
    """What the catalog holds."""
    with open_catalog(db) as catalog:
        surveys = [survey for survey in all_surveys(catalog).values() if survey.n_galaxies]
        # Each import keeps its own copy of a spectrum.
        distinct = "SELECT count(*) FROM (SELECT DISTINCT healpix, z_spec FROM spectra)"
        return {
            "catalog": str(catalog_path(db)),
            "galaxies": sum(survey.n_galaxies for survey in surveys),
            "candidates": catalog.table("candidates").count,
            "spectra": catalog.execute(distinct).fetchone()[0],
            "runs": catalog.table("runs").count,
            "decisions": catalog.table("decisions").count_where("undone_at IS NULL"),
            "known_catalogs": known.summaries(catalog),
            "surveys": [
                {"name": s.name, "galaxies": s.n_galaxies, "columns": list(s.columns)}
                for s in surveys
            ],
        }


def sql(query: str, *parameters: Any, db: CatalogPath = None) -> "Table":
    """The rows of one query, with `?` for each parameter. It cannot change anything."""
    with open_catalog(db) as catalog:
        catalog.execute("PRAGMA query_only = ON")
        catalog.conn.set_authorizer(_allow_reading)
        try:
            return to_table(catalog.conn.execute(query, parameters))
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
