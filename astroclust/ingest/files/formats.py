"""Tell a file's format from its first bytes, and open it."""

import bz2
import gzip
import lzma
import re
from pathlib import Path
from typing import Any, BinaryIO, cast

from astroclust.errors import AstroclustError
from astroclust.ingest.files import astropy_tables
from astroclust.ingest.files.raw import MAX_LINE_CHARS, RawTable, failing_as

_COMPRESSIONS = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
#: The largest ratio of unpacked to packed size. Our choice: real tables have 2 to 20.
MOST_EXPANSION = 200
#: Unpacked bytes over which that ratio is taken, so that a bomb is refused early. Our choice.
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
        return astropy_tables.open_votable(name, opener, part)
    if part is not None:
        raise AstroclustError(f"{name}: only FITS and VOTable files hold several tables.")
    if head.startswith(b"PAR1"):
        from astroclust.ingest.files.parquet import open_parquet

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
            return astropy_tables.open_described_text(name, opener, format_name)

    from astroclust.ingest.files.delimited import open_delimited

    return open_delimited(name, opener)
