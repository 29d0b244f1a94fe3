"""VOTable 1.3.

Astropy's writer is not used: it takes 26 s for 100,000 results, where the whole `export` takes 4 s.
"""

from typing import BinaryIO
from xml.sax.saxutils import escape, quoteattr

import pyarrow as pa
import pyarrow.compute as pc
from astropy.table import Table

from astroclust.exports import cells, seal
from astroclust.exports.provenance import meta_lines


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
            f"<!-- {seal.BLANK} -->",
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
