"""CSV and ECSV.

Arrow writes the rows of both. Astropy writes only the header of ECSV, because it takes 36 s for
the rows of 100,000 results, where the whole `export` takes 4 s.
"""

import io
import re
from typing import BinaryIO

import pyarrow as pa
import pyarrow.csv
from astropy.table import Column, Table

from astroclust.exports import cells, seal

# A sign is harmless before a number, or digits such as those of "+30 12" and "-00:52:40".
_SIGNED_DIGITS = re.compile(r"\s*[+-][\d .:]*(\d[eE][+-]?\d+)?")
_LINE_BREAKS = "[\x00\x0a-\x0d\x1c-\x1e\x85\u2028\u2029]"
_FORMULA_START = r"^\s*[=@+\-]|^[\t\r]"


def write_csv(table: Table, file: BinaryIO) -> list[str]:
    notes, columns = [], []
    for name, column in table.columns.items():
        values = safe = cells.to_arrow(column)
        if cells.is_text(values):
            safe = cells.change_where(values, _FORMULA_START, _as_text)
        if safe is not values and not safe.equals(values):
            notes.append(f"In {name}, a ' stands before text that a spreadsheet would run.")
        columns.append(safe)
    _write(file, columns, [_as_text(name) for name in table.colnames], header=True)
    return notes


def write_ecsv(table: Table, file: BinaryIO) -> list[str]:
    notes: list[str] = []
    columns = [cells.to_arrow(column) for column in table.itercols()]
    columns = [
        cells.escaped(name, values, _LINE_BREAKS, notes) if cells.is_text(values) else values
        for name, values in zip(table.colnames, columns, strict=True)
    ]
    empty, header = header_table(table, columns), io.StringIO()
    names = [re.sub(r"^#|\s", "_", name) for name in table.colnames]
    empty.rename_columns(empty.colnames, cells.unique_names(names))
    empty.meta["seal"] = seal.BLANK
    empty.write(header, format="ascii.ecsv", delimiter=",")
    file.write(header.getvalue().encode())
    _write(file, columns, table.colnames, header=False)
    return notes


def header_table(table: Table, columns: list[pa.Array]) -> Table:
    """No rows, but the table's descriptions with the types of `columns`."""
    dtypes = {pa.string(): "U1", pa.int64(): "i8", pa.float64(): "f8"}
    return Table(
        [
            Column(
                name=column.name,
                dtype=dtypes[values.type],
                unit=column.unit,
                description=column.description,
                meta={"ucd": column.meta["ucd"]} if column.meta.get("ucd") else None,
            )
            for column, values in zip(table.itercols(), columns, strict=True)
        ],
        meta=dict(table.meta),
    )


def _as_text(text: str) -> str:
    runs = re.match(_FORMULA_START, text) and not _SIGNED_DIGITS.fullmatch(text)
    return f"'{text}" if runs else text


def _write(file: BinaryIO, columns: list[pa.Array], names: list[str], *, header: bool) -> None:
    if len(columns) == 1 and columns[0].null_count:
        # Readers skip an empty line.
        columns = [columns[0].cast(pa.string()).fill_null("")]
    options = pyarrow.csv.WriteOptions(include_header=header, batch_size=4096)
    pyarrow.csv.write_csv(pa.table(columns, names=names), file, options)
