"""Delimited text: finding its separator and header, and streaming its rows with their lines."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from astroclust.errors import AstroclustError
from astroclust.ingest.files import aliases, raw
from astroclust.ingest.files.raw import (
    Notes,
    Opener,
    Piece,
    RawColumn,
    RawTable,
    check_width,
    failing_as,
    units_in_yaml,
)

#: Stands for any run of blanks and tabs.
BLANKS = " "
#: Lines with no content: separators alone, rules of dashes, code fences.
EMPTY_LINE = r'^([\s,;|:+="-]*|```\w*\s*)$'

#: Not comments, though they begin like one: #N/A, #DIV/0!, #NAME?
ERROR_CELL = r"^\s*#(N/A|[A-Z/0]+[!?])"

#: The separators other than blanks. The earlier one wins a tie.
_SEPARATORS = "\t;|,"
#: Lines from which the layout is inferred.
_SAMPLE_ROWS = 300
#: Comment lines, counted up from the first row, that may be the header.
_HEADER_COMMENTS = 20
#: Lines of titles, names and units that a table of numbers may have.
_HEADING_LINES = 8
#: How many times more lines must agree on blanks than on another separator.
_BLANKS_MARGIN = 2.5
_NUMERIC = re.compile(r"[-+\u2212]?[.,]?\d[\d\s.,:hdms°'\"\u2032\u2033]*([eED][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_UNIT = re.compile(
    r"[\[(\"]?(deg\w*|°|rad|hours?|(?-i:h)|hh|mm|ss(\.s+)?|dd+(\.d+)?"
    r"|h+[: ]m+[: ]s\S*|d+[: ]m+[: ]s\S*"
    r"|mag|km ?/ ?s|km s-1|arcsec|arcmin|erg.*)[\])\"]?",
    re.IGNORECASE,
)
_NUMBERED = re.compile(
    r"\s*(col(umn|\.)?\s*)?\(?(?P<number>\d{1,4})[\s:.)=-]+"
    r"(?P<name>[^\W\d][^\s\[(:,]*( ?[\[(][^\])]*[\])])?)",
    re.IGNORECASE,
)
_PHRASE = re.compile(
    rf"(?i)[\w -]+ ({'|'.join(aliases.PHRASE_ENDS.values())}|error)( ?[\[(][^\])]*[\])])?\s*$"
)
_NOUNS = {"cluster", "candidate", "object", "source", "target", "galaxy"}
_PROSE = {"by", "in", "of", "the", "and", "for", "with", "from", "are", "is", "on", "to"}
#: Characters that are cut into fields at a time.
BLOCK_CHARS = 8 * 2**20
#: Characters in which the header is looked for.
_HEAD_CHARS = 2 * 2**20
_TOTALS = r'(?i)"?totals?"?[\t,;|]'
_MAYBE_NO_ROW = r'(?i)^([\s,;|:+="-]*([#`]|$)|"?total)'
#: A # with no blank after it, before something other than a decimal number.
_MARKED_NAME = r"^\s*#([^\s#\d.+-]|\d+([^\d.:]|$))"


@dataclass(frozen=True)
class Layout:
    """Where the table lies in a text file, and how its lines are cut into fields."""

    separator: str
    columns: list[RawColumn]
    #: The line that names the columns, and its text; 0 if there is none.
    header_line: int
    header_text: str
    first_row_line: int
    #: The counts of fields that a row may have: with and without a trailing separator.
    widths: frozenset[int]
    decimal_comma: bool
    title_lines: list[int]

    def fits(self, text: str) -> bool:
        """Whether a line has the fields of a row, and numbers enough for a position."""
        row = _Row(0, _split(text, self.separator))
        return len(row.cells) in self.widths and row.numbers >= 2


@dataclass(frozen=True)
class _Row:
    line: int
    cells: list[str]

    @cached_property
    def numbers(self) -> int:
        """The count of fields that look like a number or an angle."""
        return sum(len(cell) < 50 and bool(_NUMERIC.fullmatch(cell)) for cell in self.cells)

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def reach(self) -> int:
        """The count of fields, less the empty ones at the end."""
        return max((i + 1 for i, cell in enumerate(self.cells) if cell), default=0)

    @property
    def familiar(self) -> int:
        """The count of fields that are known names of columns."""
        return len({RawColumn(0, cell).key for cell in self.cells} & aliases.FAMILIAR_KEYS)


def _split(text: str, separator: str) -> list[str]:
    if separator == BLANKS:
        text = text.replace("\t", " ").strip()
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _separator(texts: list[str]) -> str:
    """The separator that cuts the most lines into the same number of fields."""
    # The libraries' sniffers would lose layouts that the manual promises. Of the 22 in our tests,
    # csv.Sniffer misses the separator of 6, and DuckDB the separator or header of 8. CleverCSV
    # gets those, but often takes blanks for the separator if a title or an angle such as
    # `12 30 49` holds some: it missed 95 of 1,500 generated tables, and this count missed 24.
    agreeing = {}
    for separator in _SEPARATORS + BLANKS:
        widths = Counter(len(_split(text, separator)) for text in texts)
        agreeing[separator] = max((n for width, n in widths.items() if width > 1), default=0)
    best = max(_SEPARATORS, key=agreeing.__getitem__)
    # Blanks are in names and titles too, so they must win clearly; but tabs also stand for blanks.
    return (
        BLANKS
        if agreeing[BLANKS] > agreeing[best] * (1 if best == "\t" else _BLANKS_MARGIN)
        else best
    )


def _has_decimal_commas(rows: list[_Row]) -> bool:
    # 1,234 and 1.234 could be whole numbers, so they have no vote.
    cells = [cell for row in rows for cell in row.cells if not _THOUSANDS.fullmatch(cell)]
    marks = Counter(
        match[1]
        for cell in cells
        if (match := re.fullmatch(r"[-+]?[\d: ]*([.,])\d+([eE][-+]?\d+)?", cell))
    )
    return marks[","] > marks["."]


def _header(above: list[_Row], comments: list[_Row], width: int, reach: int) -> _Row | None:
    """The row above the numbers that reads most like column names."""
    plain = [
        row
        for row in above
        if (row.familiar >= 2 and not _PROSE & set(row.cells))
        or (len(row.cells) >= width - 1 and row.filled >= min(2, width) and not row.numbers)
    ]
    commented = [
        row
        for row in reversed(comments)
        if row.reach <= width
        and len(row.cells) >= reach
        and row.familiar >= 1
        and not _PROSE & {cell.lower() for cell in row.cells}
    ]
    return max(
        plain + commented,
        key=lambda row: (row.reach <= width <= len(row.cells) + 1, row.familiar, row.filled),
        default=None,
    )


def _sample(lines: list[str]) -> tuple[dict[int, str], dict[int, str], str | None]:
    """The first lines with content and the comments, by number, and Excel's `sep=` if present."""
    texts: dict[int, str] = {}
    remarks: dict[int, str] = {}
    separator = None
    for number, text in enumerate(lines, 1):
        if not texts and (stated := re.fullmatch(r'"?sep=(.)"?\s*', text)):
            separator = stated[1]
        elif text.lstrip().startswith("#") and not re.match(ERROR_CELL, text):
            remarks[number] = text.lstrip().lstrip("#")
        elif not re.match(EMPTY_LINE, text, re.ASCII):
            texts[number] = text
            if len(texts) == _SAMPLE_ROWS:
                break
    return texts, remarks, separator


def _first_row_of_numbers(rows: list[_Row], separator: str, width: int) -> int:
    """The index of the first row that is data, not a title or header; `len(rows)` if none is."""
    usual = median([count for row in rows if (count := row.numbers)] or [0])
    for index, row in enumerate(rows):
        count, fields = row.numbers, len(row.cells)
        has_numbers = count > 0 and count >= min(2, usual)
        # Blanks cut a title into fields too, but few of those are numbers.
        is_sentence = separator == BLANKS and fields != width and 2 * count < fields
        if has_numbers and 2 * fields > width and row.familiar < 2 and not is_sentence:
            return index
    return len(rows)


def find_layout(name: str, lines: list[str]) -> Layout:
    """The layout of a file that begins with these lines."""
    texts, remarks, separator = _sample(lines)
    if not texts:
        raise AstroclustError(f"{name} has no rows: it is empty or holds only comments.")
    for mark in _SEPARATORS:
        check_width(name, max(text.count(mark) for text in texts.values()))
    separator = separator or _separator(list(texts.values()))
    rows = [_Row(number, _split(text, separator)) for number, text in texts.items()]
    check_width(name, max(len(row.cells) for row in rows))
    # Counted from the end, so that titles lose a tie.
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]

    counts = [row.numbers for row in rows]
    start = _first_row_of_numbers(rows, separator, width)
    start_line = rows[min(start, len(rows) - 1)].line
    comments = [_Row(n, _split(text, separator)) for n, text in remarks.items() if n < start_line]
    if sum(map(bool, counts)) * 2 < len(rows) - _HEADING_LINES or not any(counts):
        # A table of words: nothing but position sets the header apart.
        start = 1 + next((i for i, row in enumerate(rows) if row.filled >= min(2, width)), 0)
    reach = max(row.reach for row in rows if len(row.cells) == width)
    if any(_numbered_names([remarks[row.line] for row in comments], reach)):
        comments = []
    header = _header(rows[:start], comments[-_HEADER_COMMENTS:], width, reach)

    if header is None and separator != BLANKS:
        # A header that was typed by hand may have blanks between its names, above rows with tabs.
        typed = [_Row(row.line, _split(remarks[row.line], BLANKS)) for row in comments[-1:]]
        header = _header([], [row for row in typed if len(row.cells) == reach], width, reach)

    units: list[str] = []
    if header is None:
        titles = [row for row in rows[:start] if len(row.cells) != width or row.filled < 2]
        body = rows[len(titles) :] if titles == rows[: len(titles)] else rows
        first_line = body[0].line if body else rows[-1].line + 1
        names = _numbered_names([text for n, text in remarks.items() if n < first_line], reach)
    else:
        body = [row for row in rows if row.line > header.line]
        first_line = header.line + 1
        below = [row for row in comments if row.line == header.line + 1] or body[:1]
        if below and any(counts) and _holds_units(below[0], lines):
            units, first_line = below[0].cells, below[0].line + 1
            body = [row for row in body if row.line >= first_line]
        used = max([row.reach for row in body if len(row.cells) == width] or [0])
        names = header.cells[: max(header.reach, used)]
    # VizieR describes each column in a comment.
    about = {text.split("\t")[1]: text for text in remarks.values() if text.startswith("Column\t")}
    units = units + [""] * len(names)
    # A field more than the header names may be a trailing separator, if most rows have it.
    widths = {len(names), width} if width > len(names) else {len(names)}
    return Layout(
        separator=separator,
        columns=[
            RawColumn(i, text, units[i], description=about.get(text, ""))
            for i, text in enumerate(names)
        ],
        header_line=header.line if header else 0,
        header_text=lines[header.line - 1] if header else "",
        first_row_line=first_line,
        widths=frozenset(widths),
        decimal_comma=_has_decimal_commas(body),
        title_lines=[n for n in texts if n < (header.line if header else first_line)],
    )


def _numbered_names(comments: list[str], count: int) -> list[str]:
    """Names from comments such as `column 3: RA [deg]`, if there is one for each column."""
    found = [match for text in comments if (match := _NUMBERED.match(text))]
    numbers = [int(match["number"]) for match in found]
    if numbers not in (list(range(count)), list(range(1, count + 1))):
        return [""] * count
    names: list[str] = []
    for match in found:
        # The first word is the name, as in `zsp spectroscopic redshift`, unless it begins a phrase.
        key = RawColumn(0, match["name"]).key
        is_name = key in aliases.FAMILIAR_KEYS - _NOUNS and match["name"] not in names
        phrase = None if is_name else _PHRASE.match(match.string, match.start("name"))
        names.append(phrase[0].strip() if phrase else match["name"])
    return names


def _holds_units(row: _Row, lines: list[str]) -> bool:
    if row.numbers:
        return False
    # VizieR rules off its units, whatever they are.
    ruled = row.line < len(lines) and lines[row.line].startswith("--")
    return ruled or any(_UNIT.fullmatch(cell) for cell in row.cells)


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
    wanted = ~np.asarray(pc.equal(block, layout.header_text)) | (not layout.header_line)
    notes.count("Repeated header lines skipped", lines[~wanted])
    # Nearly every line begins as only a row can, and the others are looked at one by one.
    for row in np.flatnonzero(wanted & np.asarray(pc.match_substring_regex(block, _MAYBE_NO_ROW))):
        text = texts[row]
        if re.match(_MARKED_NAME, text):
            _refuse_marked_row(name, text, int(lines[row]), layout)
        if text.lstrip().startswith("#") and not re.match(ERROR_CELL, text):
            notes.count("Comment lines skipped", lines[row : row + 1])
        elif re.match(_TOTALS, text):
            notes.count("Lines of totals skipped", lines[row : row + 1])
        elif not re.match(EMPTY_LINE, text, re.ASCII):
            continue
        wanted[row] = False

    if layout.separator == BLANKS:
        block = pc.utf8_trim_whitespace(block)
    if not any('"' in text for text in itertools.compress(texts, wanted.tolist())):
        block = block if wanted.all() else block.filter(wanted)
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
