"""A run's injected clusters, and the selection function that they give."""

from collections.abc import Mapping
from typing import Any

from sqlite_utils import Database

from astroclust.catalog.rows import insert_row, to_columns, update_columns
from astroclust.catalog.runs import add_rows
from astroclust.columns import Columns, ReadColumns


def injection_set(db: Database, run_id: int) -> dict[str, Any] | None:
    return next(iter(db.table("injection_sets").rows_where("run_id = ?", [run_id])), None)


def replace_injections(
    db: Database, run_id: int, record: Mapping[str, Any], tables: Mapping[str, ReadColumns]
) -> None:
    db.execute("DELETE FROM injection_sets WHERE run_id = ?", [run_id])
    insert_row(db, "injection_sets", {"run_id": run_id, **record})
    add_rows(db, run_id, tables)


def read_searched_sky(db: Database, run_id: int) -> Columns:
    sql = "SELECT pixel, covered, z_complete FROM searched_sky WHERE run_id = ? ORDER BY pixel"
    return to_columns(db.execute(sql, [run_id]), text=["covered"])


def replace_selection(
    db: Database, run_id: int, number: Any, verdicts: ReadColumns, selection: ReadColumns
) -> None:
    update_columns(db, "injections", {"run_id": run_id, "number": number}, verdicts)
    db.execute("DELETE FROM completeness WHERE run_id = ?", [run_id])
    add_rows(db, run_id, {"completeness": selection})
