"""Reading a file, a table in memory or an archive's reply into column arrays under our names."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from astroclust.ingest.files.aliases import Kind
from astroclust.ingest.files.cells import ColumnPiece, NamedColumns
from astroclust.ingest.files.choices import option, restore_choices
from astroclust.ingest.files.formats import as_astropy, from_table, open_file
from astroclust.ingest.files.mapping import Match, match_columns
from astroclust.ingest.files.raw import RawTable
from astroclust.ingest.files.reading import Batch, ColumnUse, Reading, unique_labels
from astroclust.ingest.producers import Producer

if TYPE_CHECKING:
    from astropy.table import Table

__all__ = ["Batch", "ColumnUse", "Kind", "Reading", "as_astropy", "option", "read"]


def _open(source: Any) -> RawTable:
    if isinstance(source, str | os.PathLike):
        return open_file(os.fspath(source))
    return from_table("table", as_astropy(source))


def read(
    source: Any,
    kind: Kind,
    *,
    columns: Mapping[str, str] | None = None,
    only: Collection[str] | None = None,
    bands: Sequence[str] = (),
    cameras: str | None = None,
) -> Reading:
    """Open a file or a table and match its columns to ours.

    Parameters
    ----------
    source : str, path, or a table of astropy, pandas or pyarrow
        The table. One of several in a file is named as in ``file.fits[2]``.
    kind : {"galaxies", "candidates", "spectra", "velocities", "attachments"}
        What the rows are, which sets the columns that are looked for.
    columns : mapping, optional
        Our names to theirs, as ``--column ours=theirs`` gives them.
    only : collection of str, optional
        Our columns that are needed. Others are not read, so they cannot stop the reading.
    bands : sequence of str
        Bands to look for beside the usual ones.
    cameras : str, optional
        One of `Reading.all_filters`. Only the rows that were observed through it are read.
    """
    table = _open(source)
    match = match_columns(table, kind, columns or {}, only=only, bands=bands, cameras=cameras)
    return Reading(table, kind, match, in_memory=not isinstance(source, str | os.PathLike))


def read_parquet_rows(path: Path, rows: np.ndarray, guesses: Mapping[str, Any]) -> Iterator[Batch]:
    """Read galaxies of a Parquet file, by sorted `rows` from 0, with its `Reading.guesses`."""
    from astroclust.ingest.files.arrow import open_parquet

    table = open_parquet(str(path), lambda: path.open("rb"), rows)
    choices = restore_choices(table, guesses["columns"])
    return Reading(table, "galaxies", Match(choices), guesses=guesses).batches()


def read_reply(
    reply: Any, kind: Kind, producer: Producer, columns: Mapping[str, str] | None = None
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Read an archive's reply by its producer's record, as a file of the same columns is read.

    Gives every row under our names, and the rows to leave out for each reason.
    """
    from astropy.table import Table

    whole = Table(dict(reply), copy=False) if isinstance(reply, Mapping) else as_astropy(reply)
    table = from_table(f"The reply from {producer.title}", whole, piece_rows=max(len(whole), 1))
    match = match_columns(table, kind, columns or {}, producer=producer)
    # A small box of sky is no fair sample, so its values must settle nothing.
    reading = Reading(table, kind, match, guesses={"cz_placeholders": ()})
    return reading.interpret(NamedColumns(table).first_piece(table.columns))


def read_table(source: Any) -> "Table":
    """The whole table under its own column names, without titles, comments and empty rows.

    Empty cells are masked. Text that holds only numbers becomes numbers.
    """
    from astropy.table import Table

    table = _open(source)
    columns = unique_labels(list(table.columns))
    pieces = list(table.pieces([column.index for column in columns.values()]))
    if not pieces:
        return Table(names=list(columns))
    lines = np.concatenate([piece.lines for piece in pieces])
    result = Table()
    for label, column in columns.items():
        parts = [piece.cells[column.index] for piece in pieces]
        if isinstance(parts[0], np.ndarray):
            cells = (np.ma if any(map(np.ma.is_masked, parts)) else np).concatenate(parts)
        else:
            import pyarrow as pa

            cells = pa.concat_arrays(parts)
        values = ColumnPiece(table, label, cells, lines).natural()
        result[label] = values if np.ma.is_masked(values) else np.ma.getdata(values)
    return result
