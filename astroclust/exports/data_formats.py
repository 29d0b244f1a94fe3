"""The formats that programs read: CSV, ECSV, Parquet, FITS, healsparse, VOTable and DS9 regions.

The rows of the text formats are written through Arrow. For 100,000 results, astropy's writers and
the `regions` package take about 30 s each, where the whole `export` takes 4 s.
"""

import io
import re
from pathlib import Path
from typing import BinaryIO
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from astropy.io import fits
from astropy.table import Column, Table
from astropy.table.meta import get_yaml_from_table

from astroclust.catalog.rows import to_json
from astroclust.errors import UsageError
from astroclust.exports import cells
from astroclust.exports.provenance import meta_lines

# A sign is harmless before a number, or digits such as those of "+30 12" and "-00:52:40".
_SIGNED_DIGITS = re.compile(r"\s*[+-][\d .:]*(\d[eE][+-]?\d+)?")
_LINE_BREAKS = "[\x00\x0a-\x0d\x1c-\x1e\x85\u2028\u2029]"
_FORMULA_START = r"^\s*[=@+\-]|^[\t\r]"
_NULL = np.iinfo(np.int64).min
_KEYWORDS = {
    "software": "CREATOR",
    "run": "RUN",
    "method": "METHOD",
    "survey": "SURVEY",
    "seed": "SEED",
    "h0": "H0",
    "omega_m": "OMEGA_M",
    "cosmology": "COSMO",
    "rule": "RULE",
}
_COLORS = {"confirmed": "green", "unconfirmed": "yellow", "rejected": "red", "no_data": "white"}
# These would end the label or the region, or be read as another property.
_UNSAFE_IN_DS9 = r"""[^ -~]|[{};"'|]"""


def write_csv(table: Table, file: BinaryIO) -> list[str]:
    notes, columns = [], []
    for name, column in table.columns.items():
        values = safe = cells.to_arrow(column)
        if cells.is_text(values):
            safe = cells.change_where(values, _FORMULA_START, _as_text)
        if safe is not values and not safe.equals(values):
            notes.append(f"In {name}, a ' stands before text that a spreadsheet would run.")
        columns.append(safe)
    _write_delimited(file, columns, [_as_text(name) for name in table.colnames], header=True)
    return notes


def write_ecsv(table: Table, file: BinaryIO) -> list[str]:
    notes: list[str] = []
    columns = [cells.to_arrow(column) for column in table.itercols()]
    columns = [
        cells.escaped(name, values, _LINE_BREAKS, notes) if cells.is_text(values) else values
        for name, values in zip(table.colnames, columns, strict=True)
    ]
    empty, header = _header_table(table, columns), io.StringIO()
    names = [re.sub(r"^#|\s", "_", name) for name in table.colnames]
    empty.rename_columns(empty.colnames, cells.unique_names(names))
    empty.meta["seal"] = cells.BLANK_SEAL
    empty.write(header, format="ascii.ecsv", delimiter=",")
    file.write(header.getvalue().encode())
    _write_delimited(file, columns, table.colnames, header=False)
    return notes


def _header_table(table: Table, columns: list[pa.Array]) -> Table:
    """No rows, but the table's descriptions with the types of `columns`."""
    dtypes = {pa.string(): "U1", pa.int64(): "i8", pa.float64(): "f8"}
    return Table(
        [
            Column(
                name=column.name,
                dtype=dtypes[values.type],
                unit=column.unit,
                description=column.description,
                meta={"ucd": column.meta["ucd"]} if column.meta.get("ucd") else None,
            )
            for column, values in zip(table.itercols(), columns, strict=True)
        ],
        meta=dict(table.meta),
    )


def _as_text(text: str) -> str:
    runs = re.match(_FORMULA_START, text) and not _SIGNED_DIGITS.fullmatch(text)
    return f"'{text}" if runs else text


def _write_delimited(
    file: BinaryIO, columns: list[pa.Array], names: list[str], *, header: bool
) -> None:
    if len(columns) == 1 and columns[0].null_count:
        # Readers skip an empty line.
        columns = [columns[0].cast(pa.string()).fill_null("")]
    options = pyarrow.csv.WriteOptions(include_header=header, batch_size=4096)
    pyarrow.csv.write_csv(pa.table(columns, names=names), file, options)


def write_parquet(table: Table, file: BinaryIO) -> list[str]:
    columns = [_for_any_reader(cells.to_arrow(column)) for column in table.itercols()]
    metadata = {
        "seal": cells.BLANK_SEAL,
        "provenance": to_json(table.meta),
        "table_meta_yaml": "\n".join(get_yaml_from_table(_header_table(table, columns))),
    }
    for name, values in zip(table.colnames, columns, strict=True):
        if cells.is_text(values):
            metadata[f"table::len::{name}"] = str(cells.width(values))
    written = pa.table(columns, names=table.colnames)
    with pyarrow.parquet.ParquetWriter(file, written.schema, store_schema=False) as writer:
        writer.write_table(written)
        writer.add_key_value_metadata(metadata)
    return []


def _for_any_reader(values: pa.Array) -> pa.Array:
    """Astropy reads a null text as "None"; it and pandas round long integers beside a null."""
    if pa.types.is_integer(values.type) and values.null_count:
        exact_as_float = (pc.max(pc.abs(values)).as_py() or 0) <= 2**53
        values = values.cast(pa.float64() if exact_as_float else pa.string())
    return values.fill_null("") if cells.is_text(values) else values


def write_fits(table: Table, file: BinaryIO) -> list[str]:
    notes: list[str] = []
    names = cells.plain_names(table.colnames)
    arrays = [_for_fits(column, notes) for column in table.itercols()]
    hdu = fits.table_to_hdu(Table(arrays, names=names, copy=False), character_as_bytes=True)
    hdu.name, header = "CATALOG", hdu.header
    for number, (column, array) in enumerate(zip(table.itercols(), arrays, strict=True), 1):
        cards = {
            "TUNIT": column.unit and column.unit.to_string("fits"),
            "TNULL": array.dtype.kind == "i" and _NULL,
            "TUCD": column.meta.get("ucd"),
            "TCOMM": cells.escape(column.description or ""),
        }
        header.update({f"{key}{number}": value for key, value in cards.items() if value})
    header.update(RADESYS="ICRS", LONGSTRN="OGIP 1.0")
    for name, keyword in _KEYWORDS.items():
        if (value := table.meta.get(name)) is not None:
            header[keyword] = cells.escape(value) if isinstance(value, str) else value
    for line in [*meta_lines(table.meta), *notes]:
        header.add_comment(cells.escape(line))
    primary = fits.PrimaryHDU()
    primary.header["SEAL"] = cells.BLANK_SEAL
    fits.HDUList([primary, hdu]).writeto(file)
    return notes


def _for_fits(column: Column, notes: list[str]) -> np.ndarray:
    values = cells.to_arrow(column.ravel())
    if cells.is_text(values):
        texts = cells.escaped(column.name, values, cells.NOT_ASCII, notes).fill_null("")
        return np.array(texts.to_pylist(), f"S{cells.width(texts)}").reshape(column.shape)
    if pa.types.is_integer(values.type):
        values = values.fill_null(_NULL)
    return np.asarray(values.to_numpy(zero_copy_only=False)).reshape(column.shape)


def write_healsparse(table: Table, file: BinaryIO) -> list[str]:
    """The `zmask` of a search, as redMaPPer writes its volume-limited mask."""
    from healsparse import HealSparseMap

    layers = (
        table["fracgood", "zmax"].filled(0).as_array().astype([("fracgood", "f4"), ("zmax", "f4")])
    )
    sparse = HealSparseMap.make_empty(32, table.meta["nside"], layers.dtype, primary="zmax")
    sparse[np.asarray(table["pixel"])] = layers
    sparse.metadata = {"SEAL": cells.BLANK_SEAL, "RUN": table.meta["run"]}
    # Healsparse writes only to a name of its own. Drafts lie in a folder that is removed.
    draft = Path(f"{file.name}.hsp")
    sparse.write(str(draft))
    file.write(draft.read_bytes())
    return []


def write_votable(table: Table, file: BinaryIO) -> list[str]:
    notes: list[str] = []
    fields, columns = [], []
    identifiers = cells.unique_names(
        f"_{name}" if name[0].isdigit() else name for name in cells.plain_names(table.colnames)
    )
    for identifier, column in zip(identifiers, table.itercols(), strict=True):
        values = cells.to_arrow(column)
        attributes = {
            "ID": identifier,
            "name": column.name,
            "datatype": "long" if pa.types.is_integer(values.type) else "double",
            "unit": column.unit and column.unit.to_string("cds"),
            "ucd": column.meta.get("ucd"),
        }
        if cells.is_text(values):
            values = cells.escaped(column.name, values, cells.CONTROL, notes)
            is_ascii = pc.all(pc.string_is_ascii(values), min_count=0).as_py()
            attributes |= {"datatype": "char" if is_ascii else "unicodeChar", "arraysize": "*"}
            values = cells.change_where(values, "[<>&]", escape)
        description = escape(cells.escape(column.description or "", cells.CONTROL))
        fields.append(
            f"<FIELD{_listed(attributes)}><DESCRIPTION>{description}</DESCRIPTION></FIELD>"
        )
        columns.append(values)
    facts = (line.split(": ", 1) for line in meta_lines(dict(table.meta) | {"notes": notes}))
    cells.write_lines(
        file,
        [
            '<?xml version="1.0" encoding="utf-8"?>',
            f"<!-- {cells.BLANK_SEAL} -->",
            '<VOTABLE version="1.3" xmlns="http://www.ivoa.net/xml/VOTable/v1.3">',
            '<RESOURCE type="results">',
            *(f"<INFO{_listed({'name': name, 'value': value or '-'})}/>" for name, value in facts),
            '<COOSYS ID="coordinates-icrs" system="ICRS"/>',
            '<TABLE name="catalog-table">',
            *fields,
            "<DATA><TABLEDATA>",
        ],
    )
    cells.write_rows(file, columns, "<TR><TD>", "</TD><TD>", "</TD></TR>\n")
    cells.write_lines(file, ["</TABLEDATA></DATA>", "</TABLE>", "</RESOURCE>", "</VOTABLE>"])
    return notes


def _listed(attributes: dict[str, str | None]) -> str:
    return "".join(
        f" {name}={quoteattr(cells.escape(value, cells.CONTROL))}"
        for name, value in attributes.items()
        if value
    )


def write_regions(table: Table, file: BinaryIO) -> list[str]:
    if not {"ra", "dec"} <= set(table.colnames):
        raise UsageError("DS9 regions need the columns ra and dec.")
    notes: list[str] = []

    def column(name: str, kind: pa.DataType) -> pa.Array:
        values = cells.to_arrow(table[name]) if name in table.colnames else pa.nulls(len(table))
        return values.cast(kind)

    def numbers(name: str) -> pa.Array:
        return cells.printed(column(name, pa.float64()), ".7f")

    def region(*parts: pa.Array | str) -> pa.Array:
        """Null where a part is."""
        return pc.binary_join_element_wise(*parts, "")

    status, review = column("status", pa.string()), column("review", pa.string())
    named_by = next((n for n in ("galaxy", "candidate") if n in table.colnames), table.colnames[0])
    remark = pc.coalesce(
        pc.if_else(pc.equal(status, "rejected"), " (rejected)", None),
        region(" (by eye: ", review, ")"),
    )
    label = cells.joined(column(named_by, pa.string()), remark)
    label = cells.escaped(named_by, label, _UNSAFE_IN_DS9, notes)
    # The `regions` package would read such a label as a number, and change its digits.
    label = pc.replace_substring_regex(label, r"^(0\d+|\d{16,})$", r"id \1")
    color = pa.array(list(_COLORS.values())).take(pc.index_in(status, pa.array(list(_COLORS))))
    style = region(") # color=", color.fill_null("cyan"))
    ra, dec = numbers("ra"), numbers("dec")
    text = region(" text={", label, "}\n")
    if named_by == "galaxy":
        outsider = pc.equal(column("is_member", pa.int64()), 0).fill_null(False)
        dash = pc.if_else(outsider, " dash=1", "")
        shapes = [region("circle(", ra, ",", dec, ',3"', style, dash, text)]
    else:
        center = region(numbers("center_ra"), ",", numbers("center_dec"))
        place = region(ra, ",", dec)
        radius = numbers("radius_arcmin")
        shapes = [
            region("point(", place, style, " point=x", text),
            region("point(", center, style, " point=diamond\n"),
            region("circle(", pc.coalesce(center, place), ",", radius, "'", style, "\n"),
        ]
    # DS9 ends a comment at a semicolon.
    remarks = [
        cells.escape(line, "[^ -~]|;") for line in [cells.BLANK_SEAL, *meta_lines(table.meta)]
    ]
    cells.write_lines(
        file, ["# Region file format: DS9 version 4.1", *(f"# - {r}" for r in remarks), "icrs"]
    )
    cells.write_rows(file, shapes, "", "", "")
    return notes
