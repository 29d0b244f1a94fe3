"""Arrow columns as cells."""

from astroclust.ingest.files.parquet import arrow_cells

__all__ = ["arrow_cells"]
