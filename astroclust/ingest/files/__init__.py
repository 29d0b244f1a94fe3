"""Read users' tables, as they were saved, into column arrays under our names."""

from astroclust.ingest.files.aliases import Kind
from astroclust.ingest.files.choices import option
from astroclust.ingest.files.reading import (
    Batch,
    ColumnUse,
    Reading,
    read,
    read_parquet_rows,
    read_table,
)

__all__ = [
    "Batch",
    "ColumnUse",
    "Kind",
    "Reading",
    "option",
    "read",
    "read_parquet_rows",
    "read_table",
]
