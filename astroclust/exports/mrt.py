"""The machine-readable table of the AAS journals and the CDS.

Astropy's writer is not used: it takes 37 s for 100,000 results, where the whole `export` takes 4 s,
and it cannot fill in the title, the authors or the notes.
"""

import textwrap
from typing import BinaryIO

import pyarrow.compute as pc
from astropy.table import Table

from astroclust.exports import cells, seal
from astroclust.exports.provenance import meta_lines

_WIDTH = 80
_RULE = "-" * _WIDTH
# The standard has no erg; these are equal.
_UNITS = {"erg.s-1.cm-2": "mW/m2", "erg.s-1": "10-7W"}


def write_mrt(table: Table, file: BinaryIO) -> list[str]:
    notes: list[str] = []
    columns, entries, end = [], [], -1
    for label, column in zip(cells.plain_names(table.colnames), table.itercols(), strict=True):
        values = cells.to_arrow(column)
        if cells.is_text(values):
            texts = cells.escaped(column.name, values, cells.NOT_ASCII, notes)
            size = cells.width(texts)
            form, pad = f"A{size}", pc.ascii_rpad
        else:
            texts, style = cells.as_printed(column, values)
            size, pad = cells.width(texts), pc.ascii_lpad
            form = f"{style[-1].upper()}{size}{style[:-1]}" if style else f"I{size}"
        columns.append(pad(texts.fill_null(""), size))
        start, end = end + 2, end + 1 + size
        unit = column.unit.to_string("cds") if column.unit else "---"
        explanation = ("? " if texts.null_count else "") + (column.description or column.name)
        place = f"{start:4}-{end:4}" if size > 1 else f"{end:9}"
        entries.append((f"{place} {form:6} {_UNITS.get(unit, unit):8} {label}", explanation))

    indent = max(len(entry) for entry, _ in entries) + 1
    meta = dict(table.meta)
    title = meta.pop("title", None) or "A catalog made with astroclust"
    header = [
        *_wrapped(f"Title: {title}", 4),
        *_wrapped(f"Authors: {meta.pop('authors', None) or meta.get('software', '')}", 4),
        *_wrapped(f"Table: {meta.pop('caption', None) or title}", 4),
        "=" * _WIDTH,
        f"Byte-by-byte Description of file: {cells.escape(meta.pop('file'))}",
        _RULE,
        f"{'    Bytes Format Units    Label':{indent}}Explanations",
        _RULE,
        # One line each: a reader can take a continued line for another column.
        *(f"{entry:{indent}}{cells.escape(explanation)}" for entry, explanation in entries),
        _RULE,
        "Note (G1): Provenance and references.",
        *(
            part
            for line in [*notes, *meta_lines(meta), seal.BLANK]
            for part in _wrapped(f"    {line}", 6)
        ),
        _RULE,
    ]
    cells.write_lines(file, header)
    cells.write_rows(file, columns, "", " ", "\n")
    return notes


def _wrapped(text: str, indent: int) -> list[str]:
    return textwrap.wrap(
        cells.escape(text), _WIDTH, subsequent_indent=" " * indent, break_on_hyphens=False
    )
