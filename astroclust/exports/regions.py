"""DS9 regions: a point for each row, and for a cluster its optical centre and a circle.

The `regions` package is not used: it takes 37 s for 100,000 points, which is one shape of the
three, where the whole `export` takes 4 s.
"""

from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from astropy.table import Table

from astroclust.errors import UsageError
from astroclust.exports import cells, seal
from astroclust.exports.provenance import meta_lines

_COLORS = {"confirmed": "green", "unconfirmed": "yellow", "rejected": "red", "no_data": "white"}
# These would end the label or the region, or be read as another property.
_UNSAFE = r"""[^ -~]|[{};"'|]"""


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
    label = cells.escaped(named_by, label, _UNSAFE, notes)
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
    remarks = [cells.escape(line, "[^ -~]|;") for line in [seal.BLANK, *meta_lines(table.meta)]]
    cells.write_lines(
        file, ["# Region file format: DS9 version 4.1", *(f"# - {r}" for r in remarks), "icrs"]
    )
    cells.write_rows(file, shapes, "", "", "")
    return notes
