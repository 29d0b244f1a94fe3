"""Open a file, a table in memory or an archive's reply for reading."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from astroclust.ingest.files.aliases import Kind
from astroclust.ingest.files.astropy_tables import as_astropy, from_table
from astroclust.ingest.files.cells import ColumnPiece
from astroclust.ingest.files.choices import restore_choices
from astroclust.ingest.files.conditions import NamedColumns
from astroclust.ingest.files.formats import open_file
from astroclust.ingest.files.mapping import Match, match_columns
from astroclust.ingest.files.raw import RawTable
from astroclust.ingest.files.reading import Batch, Reading, unique_labels
from astroclust.ingest.producers import Producer

if TYPE_CHECKING:
    from astropy.table import Table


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
    producer: Producer | None = None,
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
    producer : Producer, optional
        The table's producer, where it is known. By default it is told from the columns.

    Returns
    -------
    Reading
        The matched table, whose rows are still to be read.

    Raises
    ------
    AstroclustError
        If the file cannot be read without a guess.
    UsageError
        If `columns` names a column that does not exist.
    """
    table = _open(source)
    match = match_columns(table, kind, columns or {}, only=only, bands=bands, producer=producer)
    return Reading(table, kind, match, in_memory=not isinstance(source, str | os.PathLike))


def read_parquet_rows(path: Path, rows: np.ndarray, guesses: Mapping[str, Any]) -> Iterator[Batch]:
    """Read some galaxies of a Parquet file as they were read when the whole file was.

    Parameters
    ----------
    path : Path
        The Parquet file.
    rows : ndarray of int
        The rows to read, sorted and counted from 0.
    guesses : mapping
        `Reading.guesses` from the reading of the whole file.

    Returns
    -------
    iterator of Batch
        The rows that are not skipped. `Batch.lines` counts in the whole file, from 1.
    """
    from astroclust.ingest.files.parquet import open_parquet

    table = open_parquet(str(path), lambda: path.open("rb"), rows)
    choices = restore_choices(table, guesses["columns"])
    return Reading(table, "galaxies", Match(choices), guesses=guesses).batches()


def read_reply(
    reply: Any, kind: Kind, producer: Producer, columns: Mapping[str, str] | None = None
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Read an archive's reply by its producer's record, as a file of the same columns is read.

    Parameters
    ----------
    reply : mapping of str to ndarray, or a table
        The reply's columns, under the producer's names.
    kind, producer, columns
        As for `read`.

    Returns
    -------
    columns : dict of ndarray
        Every row under our names, as in `Batch.columns`. Magnitudes are as the reply gives them,
        and raw ones come with `extinction_<band>` or `ebv`.
    skipped : dict of ndarray of bool
        The rows to leave out for each reason: a key of `SCREENS`, or "having no ...".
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

    Parameters
    ----------
    source : str, path or table
        As for `read`.

    Returns
    -------
    astropy.table.Table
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
