"""Arrow arrays, from Parquet files or from memory, as the cells of a column."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from astroclust.ingest.files.raw import Cells

if TYPE_CHECKING:
    from astropy.table import MaskedColumn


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
