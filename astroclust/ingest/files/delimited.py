"""Stream the rows of delimited text, keeping each row's line number."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from astroclust.errors import AstroclustError
from astroclust.ingest.files import raw
from astroclust.ingest.files.astropy_tables import units_in_yaml
from astroclust.ingest.files.layout import BLANKS, EMPTY_LINE, ERROR_CELL, Layout, find_layout
from astroclust.ingest.files.raw import Notes, Opener, Piece, RawColumn, RawTable, failing_as

#: Characters that are cut into fields at a time. Our choice.
BLOCK_CHARS = 8 * 2**20
#: Characters in which the header is looked for. Our choice.
_HEAD_CHARS = 2 * 2**20
#: A # with no blank after it, before something other than a decimal number.
_MARKED_NAME = r"^\s*#([^\s#\d.+-]|\d+([^\d.:]|$))"


def _open_text(opener: Opener) -> TextIO:
    # Bytes that are not UTF-8 pass here, so that the refusal can name their line.
    return io.TextIOWrapper(opener(), encoding="utf-8-sig", errors="surrogateescape")


def _read_lines(name: str, stream: TextIO, size: int, first_line: int) -> list[str]:
    """Whole lines, of about `size` characters in all."""
    text = stream.read(size) + stream.readline(raw.MAX_LINE_CHARS + 1)
    lines = text.removesuffix("\n").split("\n") if text else []
    if max(map(len, lines), default=0) > raw.MAX_LINE_CHARS:
        line = first_line + next(i for i, row in enumerate(lines) if len(row) > raw.MAX_LINE_CHARS)
        raise AstroclustError(
            f"{name}, line {line}: longer than the limit of {raw.MAX_LINE_CHARS:,} characters. "
            "Is this a table, with one row on each line?"
        )
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            line = first_line + text.count("\n", 0, error.start)
            raise AstroclustError(
                f"{name}, line {line}: the text is not UTF-8. Save the file as UTF-8."
            ) from None
    return lines


def open_delimited(name: str, opener: Opener) -> RawTable:
    """Open delimited UTF-8 text, plain ECSV included."""
    with failing_as(name, "text"), _open_text(opener) as stream:
        head = _read_lines(name, stream, _HEAD_CHARS, 1)
        layout = find_layout(name, head)
    if not layout.header_line:
        for line, text in enumerate(head[: layout.first_row_line - 1], 1):
            if re.match(_MARKED_NAME, text):
                _refuse_marked_row(name, text, line, layout)
    columns = layout.columns
    if head[0].startswith("# %ECSV"):
        with failing_as(name, "ECSV"):
            comments = itertools.takewhile(lambda line: line.startswith("#"), head[1:])
            units = units_in_yaml([line[2:] for line in comments if line[1:2] != "#"])
        columns = [RawColumn(c.index, c.name, units.get(c.name, "")) for c in columns]
    notes = Notes("line")

    def pieces(wanted: Sequence[int]) -> Iterator[Piece]:
        notes.count("Title lines skipped", np.array(layout.title_lines))
        with failing_as(name, "text"), _open_text(opener) as stream:
            for _ in range(layout.first_row_line - 1):
                stream.readline()
            line = layout.first_row_line
            while texts := _read_lines(name, stream, BLOCK_CHARS, line):
                rows, lines, consumed = _rows(name, texts, line, stream, layout, notes)
                line += consumed
                starts = _row_starts(name, rows, lines, layout)
                for first in range(0, len(rows), raw.BATCH_ROWS):
                    part = slice(first, first + raw.BATCH_ROWS)
                    cells = {i: rows.values.take(starts[part] + i) for i in wanted}
                    yield Piece(cells, lines[part])

    return RawTable(name, columns, pieces, None, notes, layout.decimal_comma)


def _rows(
    name: str, texts: list[str], first_line: int, stream: TextIO, layout: Layout, notes: Notes
) -> tuple[pa.ListArray, np.ndarray, int]:
    """The fields of each row in a block, its line number, and the count of lines used up."""
    block = pa.array(texts, pa.string())
    lines = np.arange(first_line, first_line + len(texts))
    wanted = ~np.asarray(pc.match_substring_regex(block, EMPTY_LINE))
    for row in np.flatnonzero(pc.match_substring_regex(block, _MARKED_NAME)):
        _refuse_marked_row(name, texts[row], int(lines[row]), layout)
    skipped = {
        "Comment lines skipped": pc.and_not(
            pc.match_substring_regex(block, r"^\s*#"), pc.match_substring_regex(block, ERROR_CELL)
        ),
        "Repeated header lines skipped": pc.equal(block, layout.header_text),
        "Lines of totals skipped": pc.match_substring_regex(block, r'(?i)^"?totals?"?[\t,;|]'),
    }
    for why, matches in skipped.items():
        found = np.asarray(matches) & wanted
        notes.count(why, lines[found])
        wanted &= ~found

    if layout.separator == BLANKS:
        block = pc.utf8_trim_whitespace(block)
    if not pc.any(pc.match_substring(block.filter(wanted), '"')).as_py():
        block = block.filter(wanted)
        if layout.separator == BLANKS:
            return pc.utf8_split_whitespace(block), lines[wanted], len(texts)
        return pc.split_pattern(block, layout.separator), lines[wanted], len(texts)

    # A quoted field may hold separators and line ends, and run on past the block.
    consumed = 0

    def feed() -> Iterator[str]:
        nonlocal consumed
        while True:
            if consumed < len(texts):
                text = texts[consumed]
            elif more := _read_lines(name, stream, 0, first_line + consumed):
                text = more[0]
            else:
                raise AstroclustError(
                    f'{name}, line {starts[-1]}: a quote (") opens here and never closes.'
                )
            consumed += 1
            yield (text.replace("\t", " ").strip() if layout.separator == BLANKS else text) + "\n"

    reader = csv.reader(feed(), delimiter=layout.separator, skipinitialspace=True)
    rows: list[list[str]] = []
    starts: list[int] = []
    while consumed < len(texts):
        if not wanted[consumed]:
            consumed += 1
            continue
        starts.append(first_line + consumed)
        try:
            rows.append(next(reader))
            spilled = first_line + consumed - starts[-1] > 1
            if spilled and _swallows_rows(rows[-1], layout):
                raise csv.Error
        except csv.Error:
            raise AstroclustError(
                f'{name}, line {starts[-1]}: a quote (") opens here and does not close in its row.'
            ) from None
    return pa.array(rows, pa.list_(pa.string())), np.array(starts, dtype=int), consumed


def _refuse_marked_row(name: str, text: str, line: int, layout: Layout) -> None:
    if layout.fits(text) and not re.match(ERROR_CELL, text):
        raise AstroclustError(
            f"{name}, line {line}: {text.strip()[:40]!r} could be a row or a comment. For a row, "
            'put quotes (") round its first value; for a comment, put a blank after the #.'
        )


def _swallows_rows(cells: list[str], layout: Layout) -> bool:
    """Whether two stray quotes have made one field of the rows between them."""
    gaps = len(layout.columns) - 1
    return any("\n" in cell and cell.count(layout.separator) >= max(gaps, 2) for cell in cells)


def _row_starts(name: str, rows: pa.ListArray, lines: np.ndarray, layout: Layout) -> np.ndarray:
    """Where each row's fields begin, once it is sure that they lie under the right names."""
    offsets = np.asarray(rows.offsets)
    starts, widths = offsets[:-1], np.diff(offsets)
    wrong = ~np.isin(widths, list(layout.widths))
    for beyond in range(len(layout.columns), max(layout.widths)):
        longer = np.flatnonzero(widths > beyond)
        surplus = pc.utf8_trim_whitespace(rows.values.take(starts[longer] + beyond))
        wrong[longer] |= np.asarray(pc.not_equal(surplus, ""))
    if wrong.any():
        row = int(wrong.argmax())
        other = (
            f"the header on line {layout.header_line} has" if layout.header_line else "most have"
        )
        fix = (
            "With blanks between columns, a value that is empty or holds a blank needs quotes."
            if layout.separator == BLANKS
            else f"Give each row all its fields, and put quotes round a value that holds "
            f"{layout.separator!r}."
        )
        raise AstroclustError(
            f"{name}, line {lines[row]}: {widths[row]} fields, but {other} "
            f"{len(layout.columns)}. {fix}"
        )
    return starts
