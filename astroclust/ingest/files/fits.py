"""FITS binary and ASCII tables, decoded by astropy one piece at a time."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from astropy.io import fits

from astroclust.errors import AstroclustError
from astroclust.ingest.files import raw
from astroclust.ingest.files.raw import (
    Opener,
    Piece,
    RawColumn,
    RawTable,
    choose_table,
    flat_vectors,
    parsing,
    vector_length,
)

#: TFORM codes of arrays that lie outside the rows (P, Q), of bit fields (X) and of empty columns.
_UNREAD_FORMAT = re.compile(r"\d*[PQX]|0[A-Z]")
#: The values of TZERO by which FITS stores unsigned integers (FITS Standard 4.0, section 7.3.2).
_UNSIGNED_OFFSETS = (2**15, 2**31, 2**63)
#: FITS data fill whole blocks of this size (FITS Standard 4.0, section 3.1).
_BLOCK_BYTES = 2880


def open_fits(name: str, opener: Opener, part: str | None) -> RawTable:
    """Open a FITS file's only table, or the one whose number or name is `part`."""
    with parsing(name, "FITS"), opener() as stream, fits.open(stream, memmap=False) as hdus:
        sizes = {
            number: (hdu.name, hdu.header["NAXIS2"])
            for number, hdu in enumerate(hdus)
            if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)
        }
        hdu = hdus[choose_table(name, sizes, part)]
        header, offset = hdu.header.copy(), hdu.fileinfo()["datLoc"]
        if header.get("ZTABLE"):
            raise AstroclustError(f"{name} is a compressed FITS table. Run funpack on it first.")
        rows, row_bytes = int(header["NAXIS2"]), int(header["NAXIS1"])
        dtype = hdu.columns.dtype
        # An ASCII table may leave blanks after its last column.
        adds_up = dtype.itemsize == row_bytes or isinstance(hdu, fits.TableHDU)
        if not adds_up or not 0 < row_bytes <= raw.PIECE_BYTES or rows < 0:
            raise ValueError("its columns do not add up to its rows")
        is_unsigned = [column.bzero in _UNSIGNED_OFFSETS for column in hdu.columns]
        columns, unread = [], []
        for i, column in enumerate(hdu.columns):
            if _UNREAD_FORMAT.match(str(column.format)):
                unread.append(column.name)
            else:
                unit, length = str(column.unit or ""), vector_length(dtype[i].shape)
                about = header.comments[f"TTYPE{i + 1}"]
                columns.append(RawColumn(i, column.name, unit, length, about))
    step = min(raw.BATCH_ROWS, raw.PIECE_BYTES // row_bytes)

    # Astropy reads a whole table at once, from a gzipped file even into memory. So each run of
    # rows is handed to it as a small table of its own, under the file's header.
    def pieces(wanted: Sequence[int]) -> Iterator[Piece]:
        with raw.failing_as(name, "FITS"), opener() as stream:
            stream.seek(offset)
            for start in range(0, rows, step):
                count = min(step, rows - start)
                content = stream.read(count * row_bytes)
                if len(content) < count * row_bytes:
                    raise AstroclustError(
                        f"{name} ends after {start + len(content) // row_bytes:,} of its "
                        f"{rows:,} rows. Copy or download it again."
                    )
                with parsing(name, "FITS"):
                    header.update(NAXIS2=count, PCOUNT=0, THEAP=len(content))
                    padding = bytes(-len(content) % _BLOCK_BYTES)
                    content = b"".join(
                        [header.tostring().encode("ascii", "replace"), content, padding]
                    )
                    # With `uint`, astropy fails on a 64-bit column that has some other offset.
                    records = {
                        uint: hdu.fromstring(content, uint=uint, character_as_bytes=True).data
                        for uint in set(is_unsigned)
                    }
                    cells = {i: _cells(records[is_unsigned[i]], i) for i in wanted}
                yield Piece(cells, np.arange(start, start + count) + 1)

    table = RawTable(name, columns, pieces, rows)
    if unread:
        table.notes.remark(f"Bit and variable-length columns left out: {', '.join(sorted(unread))}")
    return table


def _cells(records: fits.FITS_rec, index: int) -> np.ndarray:
    """One column's physical values, masked where FITS calls them undefined."""
    column, values = records.columns[index], np.asarray(records.field(index))
    # A copy, so that the bytes of the other columns can be freed.
    values = flat_vectors(values.astype(values.dtype.newbyteorder("=")))
    # Astropy gives 0 or False for an undefined cell, so the mask comes from the stored value.
    stored = flat_vectors(np.asarray(records)[column.name])
    if column.ascii:
        marks = [b"", str(column.null or "").strip().encode()]
        return np.ma.array(values, mask=np.isin(np.char.strip(stored), marks))
    if values.dtype == bool:
        return np.ma.array(values, mask=stored == 0)
    if isinstance(column.null, int) and stored.dtype.kind in "iu":
        return np.ma.array(values, mask=stored == column.null)
    return values
