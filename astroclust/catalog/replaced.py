"""Rows as they were before an import changed them, so that the import can be taken back."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlite_utils import Database

from astroclust.catalog.rows import quoted

_KEYS = {"galaxies": ("id", "survey"), "candidates": ("id",)}


def _names(db: Database, table: str) -> list[str]:
    return [quoted(name) for name in db.table(f"replaced_{table}").columns_dict][1:]


@contextmanager
def remembering(db: Database, table: str, import_id: int) -> Iterator[None]:
    """Keep a copy of each row of `galaxies` or `candidates` that is updated within the block."""
    names = _names(db, table)
    # A galaxy that this import added, or has changed already, has no earlier state to keep.
    db.execute(
        f"CREATE TEMP TRIGGER remember AFTER UPDATE ON {table} "
        f"WHEN old.import_id != {import_id:d} AND NOT EXISTS "
        f"(SELECT 1 FROM replaced_{table} WHERE replaced_by = {import_id:d} AND id = +old.id) "
        f"BEGIN INSERT INTO replaced_{table} (replaced_by, {', '.join(names)}) "
        f"VALUES ({import_id:d}, {', '.join(f'old.{name}' for name in names)}); END"
    )
    try:
        yield
    finally:
        db.execute("DROP TRIGGER IF EXISTS temp.remember")


def any_kept(db: Database, table: str, import_id: int) -> bool:
    return db.table(f"replaced_{table}").count_where("replaced_by = ?", [import_id]) > 0


def restore(db: Database, table: str, import_id: int) -> int:
    """Put back the rows that an import changed, and say how many."""
    # Assigning to a key, even its own value, makes SQLite move the row and its index entries.
    fixed = set(map(quoted, (*_KEYS[table], *db.table(table).pks)))
    assignments = ", ".join(f"{n} = old.{n}" for n in _names(db, table) if n not in fixed)
    same = " AND ".join(f"{table}.{key} = old.{key}" for key in _KEYS[table])
    restored = db.execute(
        f"UPDATE {table} SET {assignments} FROM replaced_{table} AS old "
        f"WHERE old.replaced_by = ? AND {same}",
        [import_id],
    ).rowcount
    db.execute(f"DELETE FROM replaced_{table} WHERE replaced_by = ?", [import_id])
    return restored
