"""Telling a file's format from its first bytes, and opening those that astropy holds whole."""

import bz2
import gzip
import io
import lzma
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import numpy as np

from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest.files import raw
from astroclust.ingest.files.raw import (
    MAX_LINE_CHARS,
    Opener,
    Piece,
    RawColumn,
    RawTable,
    choose_table,
    failing_as,
    flat_vectors,
    parsing,
    vector_length,
)

if TYPE_CHECKING:
    from astropy.table import Table

_COMPRESSIONS = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
#: The largest ratio of unpacked to packed size. Real tables have 2 to 20.
MOST_EXPANSION = 200
#: Unpacked bytes over which that ratio is taken, so that a bomb is refused early.
_EXPANSION_BYTES = 64 * 2**20
#: By their first bytes, files that we do not read, and what to do with each.
_UNREAD = {
    b"PK\x03\x04": "a zip archive or a spreadsheet. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet. Save the sheet as CSV",
    b"\x89HDF": "an HDF5 file. Save the table as FITS or Parquet",
    b"SQLite format": "a database. Export the table as CSV",
    b"\xff\xfe": "UTF-16 text. Save it as UTF-8",
    b"\xfe\xff": "UTF-16 text. Save it as UTF-8",
}
#: Text formats that describe their own columns, by astropy's name for each.
_DESCRIBED = {
    "ascii.cds": re.compile(rb"^Byte-by-byte Description", re.MULTILINE | re.IGNORECASE),
    "ascii.ipac": re.compile(rb"\A(\\.*\n|\r?\n)*\|.*\|\s*\n\| *(double|char|int|long|real|float)"),
    "ascii.sextractor": re.compile(rb"\A# {2,}1 [A-Z_0-9]+ .*\n# +\d+ [A-Z_]"),
    # Other ECSV files are plain delimited text, which streams.
    "ascii.ecsv": re.compile(rb"\A# %ECSV.*\n(#.*\n)*?#.*(subtype:|\.mask\b)"),
}


def split_path(name: str) -> tuple[Path, str | None]:
    """The file, and the table of it that `file.fits[2]` asks for."""
    name = os.path.expanduser(name)  # noqa: PTH111  (Path's raises for an unknown ~user.)
    match = re.fullmatch(r"(.+)\[([^\[\]]+)\]", name)
    if match and not Path(name).exists():
        return Path(match[1]), match[2]
    return Path(name), None


def _check_expansion(name: str, path: Path, unpack: Any) -> None:
    with path.open("rb") as file, unpack(file, "rb") as stream:
        start = 0
        while size := len(stream.read(_EXPANSION_BYTES)):
            # A short last stretch may come from bytes that were read ahead.
            is_fair = size == _EXPANSION_BYTES or (not start and size > 2**20)
            if is_fair and size > (file.tell() - start) * MOST_EXPANSION:
                raise AstroclustError(
                    f"{name} unpacks to over {MOST_EXPANSION} times its size, the limit for a "
                    "compressed file. If it is a real table, unpack it first."
                )
            start = file.tell()


def open_file(name: str) -> RawTable:
    """Open a table in any format. A format's library is imported only when a file needs it."""
    with failing_as(name, "a file"):
        path, part = split_path(name)
        if path.exists() and not path.is_file():
            raise AstroclustError(f"{name} is a folder or a pipe. Give the path of a file.")
        with path.open("rb") as file:
            magic = file.read(8)
        unpack = next((how for key, how in _COMPRESSIONS.items() if magic.startswith(key)), open)
        if unpack is not open:
            _check_expansion(name, path, unpack)

        def opener() -> BinaryIO:
            return cast(BinaryIO, unpack(path, "rb"))  # type: ignore[operator]

        with opener() as stream:
            head = stream.read(MAX_LINE_CHARS).removeprefix(b"\xef\xbb\xbf")

    for key, what in _UNREAD.items():
        if head.startswith(key):
            raise AstroclustError(f"{name} is {what}.")
    if head.startswith(b"SIMPLE  ="):
        from astroclust.ingest.files.fits import open_fits

        return open_fits(name, opener, part)
    if head.lstrip().startswith(b"<") and b"<VOTABLE" in head:
        return open_votable(name, opener, part)
    if part is not None:
        raise AstroclustError(f"{name}: only FITS and VOTable files hold several tables.")
    if head.startswith(b"PAR1"):
        from astroclust.ingest.files.arrow import open_parquet

        return open_parquet(name, opener)
    if b"\0" in head:
        line = head.count(b"\n", 0, head.index(b"\0")) + 1
        raise AstroclustError(
            f"{name}, line {line}: a zero byte, so this is not UTF-8 text, nor is it FITS, "
            "VOTable or Parquet. Save the table in one of those."
        )
    if head.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        raise AstroclustError(f"{name} is a web page or XML, not a table. Did the download fail?")
    for format_name, pattern in _DESCRIBED.items():
        if pattern.search(head):
            return open_described_text(name, opener, format_name)

    from astroclust.ingest.files.delimited import open_delimited

    return open_delimited(name, opener)


def as_astropy(table: Any) -> "Table":
    """An astropy, pandas or pyarrow table as an astropy one.

    A DataFrame's index becomes a column if it has a name.
    """
    from astropy.table import Table

    if hasattr(table, "colnames"):
        return table
    if not hasattr(table, "__arrow_c_stream__"):
        raise UsageError(
            f"Give a path, or a table of astropy, pandas or pyarrow, not a {type(table).__name__}."
        )
    import pyarrow as pa

    from astroclust.ingest.files.arrow import astropy_column

    with parsing("table", "a table"):
        if hasattr(table, "reset_index"):
            names = [name for name in table.index.names if name and name not in table.columns]
            table = table.reset_index(names) if names else table
            # Arrow refuses a column that mixes words and numbers.
            mixed = {
                name: "string"
                for name, cells in table.items()
                if cells.dtype == object and not cells.head(100).map(np.ndim).any()
            }
            table = pa.Table.from_pandas(table.astype(mixed), preserve_index=False)
        table = pa.table(table)
        columns = map(astropy_column, table.schema, table.columns)
        return Table(list(columns), copy=False)


def from_table(name: str, table: "Table", piece_rows: int | None = None) -> RawTable:
    """Wrap an astropy table. A SkyCoord column becomes `ra` and `dec`, in ICRS degrees."""
    columns: list[RawColumn] = []
    arrays: list[np.ndarray] = []

    def add(label: str, column: Any) -> None:
        values = np.asarray(getattr(column, "unmasked", column))
        if values.dtype.names is None and np.any(getattr(column, "mask", False)):
            values = np.ma.array(values, mask=np.asarray(column.mask))
        unit = str(getattr(column, "unit", None) or "")
        about = str(getattr(column, "description", None) or "")
        columns.append(RawColumn(len(columns), label, unit, vector_length(values.shape[1:]), about))
        arrays.append(flat_vectors(values))

    with parsing(name, "a table"):
        for label in table.colnames:
            if hasattr(table[label], "transform_to"):
                position = table[label].icrs
                add("ra", position.ra.to("deg"))
                add("dec", position.dec.to("deg"))
            else:
                add(label, table[label])

    def pieces(wanted: Sequence[int]) -> Iterator[Piece]:
        step = piece_rows or raw.BATCH_ROWS
        for start in range(0, len(table), step):
            stop = min(start + step, len(table))
            yield Piece({i: arrays[i][start:stop] for i in wanted}, np.arange(start, stop) + 1)

    return RawTable(name, columns, pieces, len(table))


def _read_whole(name: str, opener: Opener) -> bytes:
    with opener() as stream:
        content = stream.read(raw.MAX_WHOLE_BYTES + 1)
    if len(content) > raw.MAX_WHOLE_BYTES:
        raise AstroclustError(
            f"{name} is over {raw.MAX_WHOLE_BYTES / 1e6:g} MB uncompressed, the limit for a format "
            "that must be read whole. Save it as a FITS binary table, Parquet or CSV."
        )
    return content


def open_described_text(name: str, opener: Opener, format_name: str) -> RawTable:
    """Open text that describes its own columns, in the format that astropy calls `format_name`."""
    from astropy.io import ascii

    style = format_name.removeprefix("ascii.")
    with parsing(name, f"a table in {style.upper()} format"):
        lines = _read_whole(name, opener).decode("utf-8-sig").splitlines()
        if style != "cds":
            return from_table(name, ascii.read(lines, format=style, guess=False))
        reader = ascii.get_reader(reader_cls=ascii.Cds)
        rules = [n for n, line in enumerate(lines) if line.startswith(("------", "======"))]
        if rules and lines[rules[-1] + 1 :][:1] and lines[rules[-1] + 1].startswith("Note"):
            raise AstroclustError(
                f"{name}, line {rules[-1] + 2}: the notes run into the rows. Put a line of "
                "dashes between the last note and the first row."
            )
        table = reader.read(lines)
        _check_byte_ranges(name, reader.header.cols, reader.data.data_lines)
        return from_table(name, table)


def _check_byte_ranges(name: str, columns: list[Any], rows: list[str]) -> None:
    """Refuse a CDS description that cuts digits off a number, as astropy's writer can."""
    covered = {place for column in columns for place in range(column.start, column.end)}
    for column in columns:
        for place in {column.start - 1, column.end} - covered - {-1}:
            for number, row in enumerate(rows, 1):
                if row[place : place + 1].isdigit():
                    raise AstroclustError(
                        f"{name}, row {number}, column {column.name}: the value runs past bytes "
                        f"{column.start + 1}-{column.end}. Correct the byte-by-byte description."
                    )


def with_long_integers(content: bytes) -> bytes:
    """A VOTable of text cells, with every integer column declared 64 bits wide.

    Archives declare ids `short` that are not, and astropy would clip them all to 32767.
    """
    if re.search(rb"<(\w+:)?(BINARY|FITS)", content):
        return content
    return re.sub(rb"""(\sdatatype\s*=\s*["'])(short|int)\b""", rb"\1long", content)


def open_votable(name: str, opener: Opener, part: str | None) -> RawTable:
    """Open a VOTable's only table, or the one whose number or name is `part`."""
    from astropy.io import votable

    with parsing(name, "a VOTable"):
        content = _read_whole(name, opener)
        if re.search(rb"<(\w+:)?STREAM\b[^<]*?\bhref\s*=", content):
            raise AstroclustError(f"{name} only links to its rows. Save it with the rows inside.")
        if any(int(rows) > len(content) for rows in re.findall(rb"nrows\s*=\s*.(\d+)", content)):
            raise AstroclustError(f"{name} claims more rows than it holds. Download it again.")
        document = votable.parse(io.BytesIO(with_long_integers(content)), verify="ignore")
        status = {info.value: info for info in document.iter_info() if info.name == "QUERY_STATUS"}
        if "ERROR" in status:
            cause = " ".join((status["ERROR"].content or "").split())[:200]
            raise AstroclustError(f"{name} is an archive's error message, not a table: {cause}")
        tables = dict(enumerate(document.iter_tables(), 1))
        sizes = {n: (table.name or "", len(table.array)) for n, table in tables.items()}
        chosen = tables[choose_table(name, sizes, part)]
        result = from_table(name, chosen.to_table(use_names_over_ids=True))
    if "OVERFLOW" in status:
        result.notes.remark("The archive cut this table short at its row limit")
    return result
