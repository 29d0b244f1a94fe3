"""Read users' tables, as they were saved, into column arrays under our names."""

from astroclust.ingest.files.aliases import Kind
from astroclust.ingest.files.astropy_tables import as_astropy
from astroclust.ingest.files.choices import option
from astroclust.ingest.files.opening import read, read_parquet_rows, read_reply, read_table
from astroclust.ingest.files.reading import Batch, ColumnUse, Reading

__all__ = [
    "Batch",
    "ColumnUse",
    "Kind",
    "Reading",
    "as_astropy",
    "option",
    "read",
    "read_parquet_rows",
    "read_reply",
    "read_table",
]
