"""A run's injected clusters, and the selection function that they give."""

from collections.abc import Mapping
from typing import Any

from sqlite_utils import Database

from astroclust.catalog.rows import insert_row, update_columns
from astroclust.catalog.runs import add_rows
from astroclust.columns import ReadColumns


def injection_set(db: Database, run_id: int) -> dict[str, Any] | None:
    return next(iter(db.table("injection_sets").rows_where("run_id = ?", [run_id])), None)


def replace_injections(
    db: Database, run_id: int, record: Mapping[str, Any], injections: ReadColumns
) -> None:
    db.execute("DELETE FROM injection_sets WHERE run_id = ?", [run_id])
    insert_row(db, "injection_sets", {"run_id": run_id, **record})
    add_rows(db, run_id, {"injections": injections})


def replace_selection(
    db: Database, run_id: int, number: Any, verdicts: ReadColumns, selection: ReadColumns
) -> None:
    update_columns(db, "injections", {"run_id": run_id, "number": number}, verdicts)
    db.execute("DELETE FROM completeness WHERE run_id = ?", [run_id])
    add_rows(db, run_id, {"completeness": selection})
