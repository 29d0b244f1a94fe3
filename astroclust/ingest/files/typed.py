"""Formats that state their columns' types and units: FITS, Parquet, VOTable, CDS, astropy's own."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from astroclust.errors import AstroclustError
from astroclust.ingest.files import raw
from astroclust.ingest.files.raw import Cells, Opener, Piece, RawColumn, RawTable, failing_as

if TYPE_CHECKING:
    from astropy.table import Table


@contextmanager
def _parsing(name: str, expected: str) -> Iterator[None]:
    # Most published files break their standard in small ways that the user can do nothing about.
    with failing_as(name, expected), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _length(shape: tuple[int, ...]) -> int:
    """Values per row; a vector of one value is a plain column."""
    count = int(np.prod(shape))
    return 0 if count == 1 else count


def _flat(values: np.ndarray) -> np.ndarray:
    length = _length(values.shape[1:])
    return values.reshape((len(values), length) if length else -1)


def from_table(name: str, table: "Table") -> RawTable:
    columns: list[RawColumn] = []
    arrays: list[np.ndarray] = []

    def add(label: str, column: Any) -> None:
        values = np.asarray(getattr(column, "unmasked", column))
        if values.dtype.names is None and np.any(getattr(column, "mask", False)):
            values = np.ma.array(values, mask=np.asarray(column.mask))
        unit = str(getattr(column, "unit", None) or "")
        about = str(getattr(column, "description", None) or "")
        columns.append(RawColumn(len(columns), label, unit, _length(values.shape[1:]), about))
        arrays.append(_flat(values))

    with _parsing(name, "a table"):
        for label in table.colnames:
            if hasattr(table[label], "transform_to"):
                position = table[label].icrs
                add("ra", position.ra.to("deg"))
                add("dec", position.dec.to("deg"))
            else:
                add(label, table[label])

    def pieces(wanted: Sequence[int]) -> Iterator[Piece]:
        for start in range(0, len(table), raw.BATCH_ROWS):
            stop = min(start + raw.BATCH_ROWS, len(table))
            yield Piece({i: arrays[i][start:stop] for i in wanted}, np.arange(start, stop) + 1)

    return RawTable(name, columns, pieces, len(table))


def _whole(name: str, opener: Opener) -> bytes:
    with opener() as stream:
        content = stream.read(raw.MAX_WHOLE_BYTES + 1)
    if len(content) > raw.MAX_WHOLE_BYTES:
        raise AstroclustError(
            f"{name} is over {raw.MAX_WHOLE_BYTES / 1e6:g} MB uncompressed, the limit for a format "
            "that must be read whole. Save it as a FITS binary table, Parquet or CSV."
        )
    return content


def _choose(name: str, tables: dict[int, tuple[str, int]], part: str | None) -> int:
    """The number of the table to read, given each one's title and row count."""
    if not tables:
        raise AstroclustError(f"{name} holds no table.")
    if part is None:
        chosen = [number for number, (_, rows) in tables.items() if rows] or list(tables)[:1]
    else:
        chosen = [n for n, (title, _) in tables.items() if part.lower() in (str(n), title.lower())]
    if len(chosen) == 1:
        return chosen[0]
    listing = "; ".join(f"[{n}] {title} with {rows:,} rows" for n, (title, rows) in tables.items())
    stem = name.removesuffix(f"[{part}]")
    raise AstroclustError(
        f"{stem} holds these tables: {listing}. Name one, as in '{stem}[{next(iter(tables))}]'."
    )


def open_described_text(name: str, opener: Opener, format_name: str) -> RawTable:
    from astropy.io import ascii

    style = format_name.removeprefix("ascii.")
    with _parsing(name, f"a table in {style.upper()} format"):
        lines = _whole(name, opener).decode("utf-8-sig").splitlines()
        if style != "cds":
            return from_table(name, ascii.read(lines, format=style, guess=False))
        reader = ascii.get_reader(reader_cls=ascii.Cds)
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


def open_votable(name: str, opener: Opener, part: str | None) -> RawTable:
    from astropy.io import votable

    with _parsing(name, "a VOTable"):
        content = _whole(name, opener)
        if re.search(rb"<(\w+:)?STREAM\b[^<]*?\bhref\s*=", content):
            raise AstroclustError(f"{name} only links to its rows. Save it with the rows inside.")
        if any(int(rows) > len(content) for rows in re.findall(rb"nrows\s*=\s*.(\d+)", content)):
            raise AstroclustError(f"{name} claims more rows than it holds. Download it again.")
        document = votable.parse(io.BytesIO(content), verify="ignore")
        status = {info.value: info for info in document.iter_info() if info.name == "QUERY_STATUS"}
        if "ERROR" in status:
            cause = " ".join((status["ERROR"].content or "").split())[:200]
            raise AstroclustError(f"{name} is an archive's error message, not a table: {cause}")
        tables = dict(enumerate(document.iter_tables(), 1))
        sizes = {n: (table.name or "", len(table.array)) for n, table in tables.items()}
        chosen = tables[_choose(name, sizes, part)]
        result = from_table(name, chosen.to_table(use_names_over_ids=True))
    if "OVERFLOW" in status:
        result.notes.remark("The archive cut this table short at its row limit")
    return result


def open_fits(name: str, opener: Opener, part: str | None) -> RawTable:
    from astropy.io import fits

    with _parsing(name, "FITS"), opener() as stream, fits.open(stream, memmap=False) as hdus:
        sizes = {
            number: (hdu.name, hdu.header["NAXIS2"])
            for number, hdu in enumerate(hdus)
            if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)
        }
        hdu = hdus[_choose(name, sizes, part)]
        rows, row_bytes = int(hdu.header["NAXIS2"]), int(hdu.header["NAXIS1"])
        if isinstance(hdu, fits.TableHDU):
            from astropy.table import Table

            _whole(name, opener)
            return from_table(name, Table.read(hdu, unit_parse_strict="silent"))
        if hdu.header.get("ZTABLE"):
            raise AstroclustError(f"{name} is a compressed FITS table. Run funpack on it first.")
        offset = hdu.fileinfo()["datLoc"]
        described = list(hdu.columns)
        dtype = hdu.columns.dtype.newbyteorder(">")
        if dtype.itemsize != row_bytes or not 0 < row_bytes <= raw.PIECE_BYTES or rows < 0:
            raise ValueError("its columns do not add up to its rows")
        columns = [
            RawColumn(
                i,
                column.name,
                str(column.unit or ""),
                _length(dtype[i].shape),
                hdu.header.comments[f"TTYPE{i + 1}"],
            )
            for i, column in enumerate(described)
            # Arrays of varying length lie outside the rows; bit fields are of no use here.
            if not re.match(r"\d*[PQX]|0[A-Z]", str(column.format))
        ]
    step = min(raw.BATCH_ROWS, raw.PIECE_BYTES // row_bytes)

    def pieces(wanted: Sequence[int]) -> Iterator[Piece]:
        with failing_as(name, "FITS"), opener() as stream:
            stream.seek(offset)
            for start in range(0, rows, step):
                count = min(step, rows - start)
                content = stream.read(count * row_bytes)
                if len(content) < count * row_bytes:
                    raise AstroclustError(
                        f"{name} ends after {start + len(content) // row_bytes:,} of its "
                        f"{rows:,} rows. Copy or download it again."
                    )
                records = np.frombuffer(content, dtype)
                cells = {i: _fits_cells(records[dtype.names[i]], described[i]) for i in wanted}
                yield Piece(cells, np.arange(start, start + count) + 1)

    table = RawTable(name, columns, pieces, rows)
    if len(columns) < len(described):
        left = {column.name for column in described} - {column.name for column in columns}
        table.notes.remark(f"Bit and variable-length columns left out: {', '.join(sorted(left))}")
    return table


def _fits_cells(stored: np.ndarray, column: Any) -> np.ndarray:
    """Stored values as physical ones. Astropy does this only for a table that is read whole."""
    stored = _flat(stored.astype(stored.dtype.newbyteorder("=")))
    if column.format.format == "L":
        return np.ma.array(stored == ord("T"), mask=stored == 0)
    if stored.dtype.kind not in "iuf":
        return stored
    values, scale, zero = stored, column.bscale or 1, column.bzero or 0
    if stored.dtype.kind == "i" and scale == 1 and zero == 2 ** (8 * stored.itemsize - 1):
        unsigned = stored.view(f"u{stored.itemsize}")
        values = unsigned ^ unsigned.dtype.type(int(zero))
    elif scale != 1 or zero != 0:
        values = stored.astype(float) * scale + zero
    if isinstance(column.null, int) and stored.dtype.kind != "f":
        return np.ma.array(values, mask=stored == column.null)
    return values


def open_parquet(name: str, opener: Opener) -> RawTable:
    import pyarrow as pa
    from pyarrow import parquet

    with _parsing(name, "Parquet"), opener() as stream:
        file = parquet.ParquetFile(stream)
        schema, rows = file.schema_arrow, file.metadata.num_rows
        header = (schema.metadata or {}).get(b"table_meta_yaml")
        units = units_in_yaml(header.decode().splitlines()) if header else {}
        columns = []
        for index, described in enumerate(schema):
            length = 0
            if pa.types.is_nested(described.type) and hasattr(described.type, "value_type"):
                first: Any = next(file.iter_batches(100, columns=[described.name]), [[]])[0]
                length = max((len(cell) for cell in first if cell.is_valid), default=0)
            unit = (
                units.get(described.name) or (described.metadata or {}).get(b"unit", b"").decode()
            )
            columns.append(RawColumn(index, described.name, unit, length))

    def pieces(wanted: Sequence[int]) -> Iterator[Piece]:
        names = [columns[i].name for i in wanted]
        # Astropy writes the mask of a masked column as a column of its own.
        masks = [f"{label}.mask" for label in names if f"{label}.mask" in schema.names]
        start = 1
        with failing_as(name, "Parquet"), opener() as stream:
            file = parquet.ParquetFile(stream, pre_buffer=False, buffer_size=2**20)
            reading = list(dict.fromkeys(names + masks))
            for batch in file.iter_batches(raw.BATCH_ROWS, columns=reading, use_threads=False):
                cells = {}
                for index, label in zip(wanted, names, strict=True):
                    values = batch[label]
                    if f"{label}.mask" in masks and not columns[index].length:
                        hidden = batch[f"{label}.mask"].to_numpy(zero_copy_only=False)
                        values = values.take(pa.array(np.arange(len(values)), mask=hidden))
                    cells[index] = arrow_cells(values, columns[index].length)
                yield Piece(cells, np.arange(start, start + len(batch)))
                start += len(batch)

    return RawTable(name, columns, pieces, rows)


def arrow_cells(values: Any, length: int) -> Cells:
    """An Arrow array as a column's cells; `length` is that of its vectors, or 0."""
    import pyarrow as pa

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


def units_in_yaml(lines: list[str]) -> dict[str, str]:
    """Units by column name, from the header that astropy writes into ECSV and Parquet."""
    from astropy.table.meta import get_header_from_yaml

    described = get_header_from_yaml(lines)["datatype"]
    return {str(column["name"]): str(column.get("unit", "")) for column in described}
