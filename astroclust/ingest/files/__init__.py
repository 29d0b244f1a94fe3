"""Reading a file, a table in memory or an archive's reply into column arrays under our names."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from astroclust.ingest.files.aliases import Kind
from astroclust.ingest.files.cells import NamedColumns
from astroclust.ingest.files.choices import option, restore_choices
from astroclust.ingest.files.formats import as_astropy, from_table, open_file
from astroclust.ingest.files.mapping import Match, Matcher
from astroclust.ingest.files.reading import Batch, ColumnUse, Reading
from astroclust.ingest.producers import Producer

__all__ = ["Batch", "ColumnUse", "Kind", "Reading", "as_astropy", "option", "read"]


def read(
    source: Any,
    kind: Kind,
    *,
    columns: Mapping[str, str] | None = None,
    only: Collection[str] = (),
    bands: Sequence[str] = (),
    cameras: str | None = None,
    keep_others: bool = False,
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
    keep_others : bool
        Whether `Batch.extra` has the other columns. For candidates it always has.
    """
    is_file = isinstance(source, str | os.PathLike)
    table = open_file(os.fspath(source)) if is_file else from_table("table", as_astropy(source))
    match = Matcher(table, kind, columns or {}, only).match(bands=bands, cameras=cameras)
    return Reading(table, kind, match, in_memory=not is_file, keep_others=keep_others)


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
    match = Matcher(table, kind, columns or {}).match(producer=producer)
    # A small box of sky is no fair sample, so its values must settle nothing.
    reading = Reading(table, kind, match, guesses={"cz_placeholders": ()})
    return reading.interpret(NamedColumns(table).first_piece(table.columns))
