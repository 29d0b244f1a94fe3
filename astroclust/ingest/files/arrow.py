"""Parquet files, read whole or by chosen rows, and Arrow arrays as the cells of a column."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from astroclust.ingest.files import raw
from astroclust.ingest.files.raw import (
    Cells,
    Opener,
    Piece,
    RawColumn,
    RawTable,
    failing_as,
    parsing,
    units_in_yaml,
)

if TYPE_CHECKING:
    from astropy.table import MaskedColumn

#: Rows that are looked at to learn the length of a list column's vectors.
_SAMPLE_ROWS = 100
#: Bytes read from the disk at a time, so that a large row group is not held whole.
_BUFFER_BYTES = 2**20


def open_parquet(name: str, opener: Opener, rows: np.ndarray | None = None) -> RawTable:
    """Open a Parquet file, or only the given `rows` of it, which are sorted and count from 0."""
    with parsing(name, "Parquet"), opener() as stream:
        file = parquet.ParquetFile(stream)
        schema, metadata = file.schema_arrow, file.metadata
        header = (schema.metadata or {}).get(b"table_meta_yaml")
        units = units_in_yaml(header.decode().splitlines()) if header else {}
        columns = []
        for index, field in enumerate(schema):
            length = 0
            if pa.types.is_nested(field.type) and hasattr(field.type, "value_type"):
                first: Any = next(file.iter_batches(_SAMPLE_ROWS, columns=[field.name]), [[]])[0]
                length = max((len(cell) for cell in first if cell.is_valid), default=0)
            unit = units.get(field.name) or (field.metadata or {}).get(b"unit", b"").decode()
            columns.append(RawColumn(index, field.name, unit, length))

    def pieces(wanted: Sequence[int]) -> Iterator[Piece]:
        names = [columns[i].name for i in wanted]
        # Astropy writes the mask of a masked column as a column of its own.
        masks = [f"{label}.mask" for label in names if f"{label}.mask" in schema.names]
        names = list(dict.fromkeys(names + masks))
        with failing_as(name, "Parquet"), opener() as stream:
            file = parquet.ParquetFile(
                stream, metadata=metadata, pre_buffer=False, buffer_size=_BUFFER_BYTES
            )
            start = 0
            for batch in _all_rows(file, names) if rows is None else _some_rows(file, names, rows):
                cells = {i: _column_cells(batch, columns[i]) for i in wanted}
                places = np.arange(start, start + len(batch))
                yield Piece(cells, (places if rows is None else rows[places]) + 1)
                start += len(batch)

    return RawTable(name, columns, pieces, metadata.num_rows if rows is None else len(rows))


def _all_rows(file: parquet.ParquetFile, names: list[str]) -> Iterator[pa.RecordBatch]:
    return file.iter_batches(raw.BATCH_ROWS, columns=names, use_threads=False)


def _some_rows(
    file: parquet.ParquetFile, names: list[str], rows: np.ndarray
) -> Iterator[pa.RecordBatch]:
    """These rows, from the row groups that hold them, in batches as long as `_all_rows` gives."""
    sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    starts = np.cumsum([0, *sizes])
    taken = []
    for group in np.unique(np.searchsorted(starts, rows, side="right") - 1).tolist():
        start = starts[group]
        for batch in file.iter_batches(row_groups=[group], columns=names, use_threads=False):
            first, last = np.searchsorted(rows, [start, start + len(batch)])
            taken.append(batch.take(rows[first:last] - start))
            start += len(batch)
            if start > rows[-1]:
                break
    if taken:
        yield from pa.Table.from_batches(taken).combine_chunks().to_batches(raw.BATCH_ROWS)


def _column_cells(batch: pa.RecordBatch, column: RawColumn) -> Cells:
    values = batch[column.name]
    if f"{column.name}.mask" in batch.schema.names and not column.length:
        hidden = batch[f"{column.name}.mask"].to_numpy(zero_copy_only=False)
        values = values.take(pa.array(np.arange(len(values)), mask=hidden))
    return arrow_cells(values, column.length)


def arrow_cells(values: pa.Array, length: int) -> Cells:
    """An Arrow array as a column's cells; `length` is that of its vectors, or 0."""
    if length:
        vectors = values.cast(pa.list_(values.type.value_type, length))
        flat = arrow_cells(vectors.flatten(), 0)
        flat = flat if isinstance(flat, np.ndarray) else np.array(flat.to_pylist(), dtype=str)
        result = np.ma.masked_all((len(values), length), flat.dtype)
        result[np.asarray(vectors.is_valid())] = flat.reshape(-1, length)
        return result
    if pa.types.is_integer(values.type) or pa.types.is_boolean(values.type):
        filled = values.fill_null(pa.scalar(0).cast(values.type))
        return np.ma.array(np.asarray(filled), mask=np.asarray(values.is_null()))
    if pa.types.is_floating(values.type) or pa.types.is_nested(values.type):
        return values.to_numpy(zero_copy_only=False)
    return values.cast(pa.string()).fill_null("")


def astropy_column(field: pa.Field, chunks: pa.ChunkedArray) -> "MaskedColumn":
    """A column of an Arrow table, masked where it is null, with the unit in its metadata."""
    from astropy.table import MaskedColumn

    values, length = chunks.combine_chunks(), 0
    if pa.types.is_nested(field.type) and hasattr(field.type, "value_type"):
        length = values.value_lengths().fill_null(0).to_numpy().max(initial=0)
    cells = arrow_cells(values, int(length))
    if not isinstance(cells, np.ndarray):
        cells = np.ma.array(cells.to_numpy(zero_copy_only=False), mask=np.asarray(values.is_null()))
    unit = (field.metadata or {}).get(b"unit", b"").decode()
    return MaskedColumn(cells, name=field.name, unit=unit or None)
