"""Between SQLite's rows and column arrays."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlite_utils import Database
from sqlite_utils.db import quote_identifier as quoted

from astroclust.sky import pixels

if TYPE_CHECKING:
    from astropy.table import Column, Table

#: Rows that one statement inserts, in half the time of single ones. SQLite takes 32,766 values.
_ROWS_A_STATEMENT, _MOST_VALUES = 128, 32_766
_DTYPES = {"TEXT": str, "INTEGER": np.int64, "INT": np.int64}


def _in_chunks(columns: Mapping[str, Any], n_rows: int) -> Iterator[np.ndarray]:
    """Python values, of shape (rows, columns). A scalar stands for a whole column."""
    arrays = [np.asarray(values) for values in columns.values()]
    # sqlite3 binds an int far faster than a bool.
    arrays = [a.astype(np.int8) if a.dtype == bool else a for a in arrays]
    [length] = np.broadcast_shapes(*(a.shape for a in arrays))
    for start in range(0, length, n_rows):
        chunk = np.empty((min(n_rows, length - start), len(arrays)), object)
        for place, a in enumerate(arrays):
            chunk[:, place] = a[start : start + n_rows] if a.size > 1 else a.item()
        yield chunk


def as_rows(columns: Mapping[str, Any]) -> Iterator[list[Any]]:
    """Rows of Python values. A scalar stands for a whole column; SQLite stores NaN as NULL."""
    for chunk in _in_chunks(columns, _ROWS_A_STATEMENT):
        yield from chunk.tolist()


def insert_sql(table: str, names: Collection[str]) -> str:
    listed = ", ".join(map(quoted, names))
    return f"INSERT INTO {table} ({listed}) VALUES ({', '.join('?' * len(names))})"


def insert_row(db: Database, table: str, row: Mapping[str, Any]) -> int:
    """Insert one row, with lists and dicts as JSON, and give its id."""
    values = [to_json(v) if isinstance(v, Mapping | list) else v for v in row.values()]
    return db.execute(insert_sql(table, row), values).lastrowid or 0


def insert_columns(
    db: Database,
    table: str,
    columns: Mapping[str, Any],
    on_conflict: str = "",
    *,
    verb: str = "INSERT",
) -> int:
    """Insert rows, and say how many were added or changed."""
    # What is the same in every row is bound once for a statement.
    fixed = {name: np.asarray(v).item() for name, v in columns.items() if not np.ndim(v)}
    varying = {name: values for name, values in columns.items() if name not in fixed}
    row = ", ".join([f"?{place + 1}" for place in range(len(fixed))] + ["?"] * len(varying))
    head = f"{verb} INTO {table} ({', '.join(map(quoted, fixed | varying))}) VALUES"
    sql = cache(lambda n: f"{head} {', '.join([f'({row})'] * n)} {on_conflict}")
    return sum(
        db.conn.execute(sql(len(chunk)), [*fixed.values(), *chunk.ravel().tolist()]).rowcount
        for chunk in _in_chunks(varying, min(_ROWS_A_STATEMENT, _MOST_VALUES // len(columns)))
    )


def update_columns(
    db: Database, table: str, keys: Mapping[str, Any], values: Mapping[str, Any]
) -> int:
    assignments = ", ".join(f"{quoted(name)} = ?" for name in values)
    where = " AND ".join(f"{quoted(name)} = ?" for name in keys)
    rows = as_rows({**values, **keys})
    return db.conn.executemany(f"UPDATE {table} SET {assignments} WHERE {where}", rows).rowcount


def to_columns(cursor: sqlite3.Cursor, *, text: Sequence[str] = ()) -> dict[str, np.ndarray]:
    """Float arrays with NaN for NULL; object arrays for the columns named as text."""
    dtype = [(name, object if name in text else float) for name, *_ in cursor.description]
    records = np.fromiter(cursor, dtype=dtype)
    return {name: np.ascontiguousarray(records[name]) for name, _ in dtype}


def to_table(cursor: sqlite3.Cursor, types: Mapping[str, str] | None = None) -> "Table":
    """A table in which NULL is masked. `types` gives the SQL type of columns with no value."""
    from astropy.table import Table

    names = [name for name, *_ in cursor.description or ()]
    records = np.fromiter(cursor, [(f"f{place}", object) for place in range(len(names))])
    table = Table()
    for place, name in enumerate(names):
        column = to_column(records[f"f{place}"], (types or {}).get(name, ""))
        table.add_column(column, name=name, rename_duplicate=True, copy=False)
    return table


def to_column(values: np.ndarray, sql_type: str = "") -> "Column":
    """An object array of SQLite's values as a column of one type, in which None is masked."""
    from astropy.table import Column, MaskedColumn

    listed = values.tolist()
    kinds = set(map(type, listed))
    has_null = type(None) in kinds
    kinds.discard(type(None))
    dtype: Any = _DTYPES.get(sql_type, float)
    if bytes in kinds:
        listed, dtype = [v.hex() if type(v) is bytes else v for v in listed], str
    elif kinds:
        dtype = str if str in kinds else float if float in kinds else np.int64
    blank = "" if dtype is str else np.nan if dtype is float else 0
    if not has_null:
        return Column(np.array(listed, dtype), copy=False)
    if not kinds:
        data, null = np.full(len(listed), blank), np.ones(len(listed), bool)
    elif dtype is float:
        data = np.array(listed, float)
        null = np.isnan(data)
    else:
        null = np.array([v is None for v in listed])
        data = np.array([blank if v is None else v for v in listed], dtype)
    return MaskedColumn(data, mask=null, fill_value=blank, copy=False)


def to_json(value: Any) -> str:
    """Strict JSON, which SQLite can query: NaN becomes null."""
    loose = json.dumps(value, default=_plain)
    if "NaN" not in loose and "Infinity" not in loose:
        return loose
    return json.dumps(json.loads(loose, parse_constant=lambda _: None))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def one_of(name: str, values: Collection[int] | None) -> str:
    """An SQL condition, which None always meets. Written out, values reach into a compound view."""
    return "true" if values is None else f"{name} IN ({', '.join(str(int(v)) for v in values)})"


def of_results(run_id: int, numbers: Collection[int] | None) -> str:
    """The SQL condition for these results of a run, or for all."""
    return f"run_id = {run_id:d} AND {one_of('number', numbers)}"


def in_ranges(table: str, ranges: np.ndarray | None) -> tuple[str, str]:
    """A FROM clause for the rows in HEALPix index ranges, or for all, and its one parameter."""
    if ranges is None:
        ranges = pixels.index_ranges(np.arange(12), 0)
    return (
        f"json_each(?) AS span CROSS JOIN {table} "
        "ON healpix >= json_extract(span.value, '$[0]') "
        "AND healpix < json_extract(span.value, '$[1]')",
        json.dumps(ranges.tolist()),
    )
