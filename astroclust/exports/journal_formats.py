"""The formats of a paper: a LaTeX table, and the machine-readable table of the AAS and the CDS.

Astropy's MRT writer cannot fill in the title, the authors or the notes, and is ten times slower.
"""

import io
import re
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy.table import Column, Table

from astroclust.exports import cells
from astroclust.exports.provenance import meta_lines

_WIDTH = 80
_RULE = "-" * _WIDTH
# The standard has no erg; these are equal.
_UNITS = {"erg.s-1.cm-2": "mW/m2", "erg.s-1": "10-7W"}
# What fits a journal's page, and a column of it.
_ROWS_ON_A_PAGE = 45
_MOST_DECIMALS = 6
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi".split()  # noqa: SIM905
_SPECIAL = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[*"},
    **{chr(0x3B1 + place): f"$\\{name}$" for place, name in enumerate(_GREEK)},
    **{character: character for character in "ßøØæÆłŁœŒ"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r'\texttt{"}',
    "\u2212": "$-$",
    "\u2013": r"\textendash{}",
}
# Grave, acute, circumflex, tilde, diaeresis, ring, caron and cedilla, where pdflatex knows them.
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0303\u0308\u030a\u030c\u0327]")
_LAST_LATIN = "\u017f"
_NEEDS_ESCAPE = r"""[^ -~]|[#$%&_{}\[*\\~^<>|`"]|--|''"""


def write_latex(table: Table, file: BinaryIO) -> list[str]:
    """A table to `\\input`, which needs no package unless it runs over pages."""
    table, key = _with_short_reviews(table)
    columns, units = zip(*(_cells(column) for column in table.itercols()), strict=True)
    names = [column.meta.get("latex") or escape(column.name) for column in table.itercols()]
    sentence = table.meta.get("caption", "")
    caption = escape(sentence.removesuffix(".") + key if key else sentence)
    frame = _frame(names, units, caption, one_page=len(table) <= _ROWS_ON_A_PAGE)
    frame["col_align"] = "".join("r" if c.dtype.kind in "iuf" else "l" for c in table.itercols())
    # Headings may repeat. Astropy needs distinct names, and strips the spaces that make them so.
    distinct = [name + " " * place for place, name in enumerate(names)]
    texts = [np.array(column.fill_null("").to_pylist(), object) for column in columns]
    body = io.StringIO()
    Table(texts, names=distinct).write(body, format="ascii.latex", latexdict=frame)
    remarks = [f"% {cells.escape(line)}" for line in [cells.BLANK_SEAL, *meta_lines(table.meta)]]
    cells.write_lines(file, [*remarks, *body.getvalue().splitlines()])
    return []


def _frame(
    names: Sequence[str], units: Sequence[str], caption: str, *, one_page: bool
) -> dict[str, Any]:
    """The LaTeX round the rows, as astropy's `latexdict`."""
    small = rf"\scriptsize\setlength{{\tabcolsep}}{{{2 if len(names) > 11 else 4}pt}}"
    # Astropy's reader passes over lines that start with \vspace or \hline, and wants `tabular`.
    unit_row = [r"\vspace{0pt}" + " & ".join(units) + r" \\"] if any(units) else []
    if one_page:
        return {
            "tabletype": "table*",
            "preamble": [rf"\caption{{{caption}}}", rf"\centering{small}"],
            "header_start": r"\hline\hline",
            "header_end": [*unit_row, r"\hline"],
            "data_end": r"\hline",
        }
    heading = " ".join([" & ".join(names), r"\\", *unit_row])
    return {
        "tabletype": None,
        "preamble": [
            r"% Needs \usepackage{longtable} and a one-column page.",
            rf"\begingroup{small}",
            r"\let\tabular\longtable \let\endtabular\endlongtable",
        ],
        "header_start": r"\hline\hline",
        "header_end": [
            *unit_row,
            rf"\hline\endhead\caption{{{caption}}}\\ \hline\hline {heading} \hline\endfirsthead",
            r"\hline\endfoot",
        ],
        "tablefoot": r"\endgroup",
    }


def _with_short_reviews(table: Table) -> tuple[Table, str]:
    """Decisions as numbers, so that they stay on the page, and their key for the caption."""
    if "review" not in table.colnames:
        return table, ""
    reviews = cells.to_arrow(table["review"]).dictionary_encode()
    key = [f"({place}) {text}" for place, text in enumerate(reviews.dictionary.to_pylist(), 1)]
    marks = pa.array([text.split()[0] for text in key], pa.string()).take(reviews.indices)
    table = table.copy(copy_data=False)
    table.replace_column(
        "review", Column(marks.fill_null("").to_pylist(), dtype=str, meta={"latex": "Eye"})
    )
    return table, f". Decided by eye: {'; '.join(key)}." if key else ""


def escape(text: str) -> str:
    """LaTeX that prints the text. A character that pdflatex lacks prints as \\uXXXX."""
    return re.sub(r"([-'])(?=\1)", r"\1{}", "".join(map(_character, text)))


def _character(character: str) -> str:
    if character in _SPECIAL:
        return _SPECIAL[character]
    if character <= _LAST_LATIN and _ACCENTED.fullmatch(unicodedata.normalize("NFD", character)):
        return character
    return cells.escape(character).replace("\\", _SPECIAL["\\"])


def _cells(column: Column) -> tuple[pa.Array, str]:
    """The column's cells and unit. A power of ten goes into the unit, where there is one."""
    values = cells.to_arrow(column)
    unit = column.unit.to_string("latex_inline") if column.unit else ""
    if column.unit == "deg" and pa.types.is_floating(values.type):
        return cells.printed(values, ".5f"), "deg"
    if cells.is_text(values):
        distinct = values.dictionary_encode()
        texts = cells.change_where(distinct.dictionary, _NEEDS_ESCAPE, escape)
        return texts.take(distinct.indices), unit
    numbers = values.to_numpy(zero_copy_only=False)
    sizes = np.log10(np.abs(numbers[np.isfinite(numbers) & (numbers != 0)]))
    if column.meta.get("style", "").endswith("e") and len(sizes):
        power = int(np.floor(np.median(sizes))) if unit else 0
        # The smallest value keeps two digits.
        decimals = max(2, 1 + power - int(np.floor(sizes.min())))
        if decimals <= _MOST_DECIMALS:
            scaled = cells.printed(pa.array(numbers / 10.0**power), f".{decimals}f")
            return scaled, rf"$10^{{{power}}}$\,{unit}" if power else unit
    return cells.as_printed(column, values)[0], unit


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
            for line in [*notes, *meta_lines(meta), cells.BLANK_SEAL]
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
