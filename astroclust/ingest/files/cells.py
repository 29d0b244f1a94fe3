"""A table's cells as numbers, ids or values of their own type, and its columns by name."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from astroclust.errors import AstroclustError
from astroclust.ingest.files.raw import Cells, Piece, RawColumn, RawTable, failing_as
from astroclust.ingest.producers import Rows

NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_NO_NAME = ("", "nan", "null", "none", "n/a", "#n/a", "-", "--", "---", "\\n")
_NO_NUMBER = (*_NO_NAME, "na", "-nan", "+nan", "<na>", "?", ".", "...", "\u2026", "\u2014", "indef")


@dataclass(frozen=True)
class ColumnPiece:
    """Cells that know where they came from."""

    table: RawTable
    label: str
    cells: Cells
    lines: np.ndarray

    @property
    def is_text(self) -> bool:
        return not isinstance(self.cells, np.ndarray) or self.cells.dtype.kind not in "iuf"

    @cached_property
    def text(self) -> Any:
        """An Arrow array of trimmed strings, empty where a cell is masked."""
        import pyarrow as pa
        import pyarrow.compute as pc

        cells = self.cells
        if isinstance(cells, np.ndarray):
            values = np.ma.getdata(cells)
            with failing_as(f"{self.table.name}, column {self.label},", "UTF-8 text"):
                if values.dtype.kind == "O":
                    values = np.array(
                        [v.decode() if isinstance(v, bytes) else str(v) for v in values]
                    )
                elif values.dtype.kind != "S":
                    values = values.astype(str)
                cells = pa.array(values, mask=np.ma.getmaskarray(cells)).cast(pa.string())
            cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        return pc.utf8_trim_whitespace(cells.fill_null(""))

    def refuse(self, wrong: np.ndarray, problem: str) -> None:
        """Stop at the first of these rows, if there is one."""
        if wrong.any():
            row = int(wrong.argmax())
            value = self.text[row].as_py() if self.is_text else str(self.cells[row])
            raise AstroclustError(
                f"{self.table.name}, {self.table.notes.place} {self.lines[row]}, "
                f"column {self.label}: {value[:60]!r} {problem}"
            )

    def matches(self, pattern: str) -> np.ndarray:
        import pyarrow.compute as pc

        return np.asarray(pc.match_substring_regex(self.text, pattern))

    def _among(self, words: tuple[str, ...]) -> np.ndarray:
        import pyarrow as pa
        import pyarrow.compute as pc

        return np.asarray(pc.is_in(pc.utf8_lower(self.text), pa.array(words)))

    @cached_property
    def blank(self) -> np.ndarray:
        return self._among(_NO_NUMBER)

    @cached_property
    def plain_text(self) -> Any:
        """The text with ASCII signs and decimal points."""
        import pyarrow.compute as pc

        text = pc.replace_substring_regex(self.text, "^[\u2212\u2013]", "-")
        return pc.replace_substring(text, ",", ".") if self.table.decimal_comma else text

    def numbers_where_possible(self) -> tuple[np.ndarray, np.ndarray]:
        """The numbers, NaN elsewhere, and the cells that hold something that is not a number."""
        nothing = np.zeros(len(self.lines), dtype=bool)
        if not self.is_text:
            with np.errstate(invalid="ignore"):
                return np.ma.filled(self.cells.astype(np.float64), np.nan), nothing

        import pyarrow as pa
        import pyarrow.compute as pc

        if not self.table.decimal_comma:
            # Most columns hold nothing but plain numbers and empty cells.
            plain = self.text if isinstance(self.cells, np.ndarray) else self.cells
            with suppress(pa.ArrowInvalid):
                present = pc.if_else(pc.equal(plain, ""), None, plain)
                return np.array(present.cast(pa.float64())), nothing
        text = pc.replace_substring_regex(self.plain_text, r"(\.\d*)[dD]([-+]\d+)$", r"\1e\2")
        good = np.asarray(pc.match_substring_regex(text, NUMBER + r"|^(?i)[-+]?inf(inity)?$"))
        if self.table.decimal_comma:
            good = good & ~self.matches(r"^[-+]?[1-9]\d{0,2}\.\d{3}$")
        return np.array(pc.if_else(good, text, None).cast(pa.float64())), ~good & ~self.blank

    def numbers(self) -> np.ndarray:
        """float64, NaN for blanks and words such as `null`."""
        values, wrong = self.numbers_where_possible()
        if wrong.any():
            self.refuse(
                wrong & self.matches(r"^[-+]?\d[\d.,]*[.,]\d+$"),
                "is ambiguous: is the mark for decimals or for thousands? "
                "Save the file with decimal points and no thousands marks.",
            )
            self.refuse(wrong, "is not a number. Correct it, or leave it empty if it is unknown.")
        return values

    def flags(self) -> np.ndarray:
        """Bit masks as int64, of which a float would lose the low bits; 0 where there is none."""
        if not self.is_text and self.cells.dtype.kind in "iu":
            return np.ma.filled(self.cells, 0).astype(np.int64)

        import pyarrow as pa
        import pyarrow.compute as pc

        digits = pc.replace_substring_regex(self.text, r"[.,]0*$", "")
        digits = pc.if_else(pc.match_substring_regex(digits, r"^-?\d{1,19}$"), digits, "0")
        with failing_as(f"{self.table.name}, column {self.label},", "flags"):
            return np.asarray(digits.cast(pa.int64()))

    def identifiers(self, ours: str) -> np.ndarray:
        """Ids or names as text, digit for digit; empty where there is none."""
        rounded = (
            "has lost digits, as ids do when a spreadsheet or a float column holds them. "
            f"Export them again as text or integers, or leave them out with --column {ours}=none."
        )
        if not self.is_text:
            values, absent = np.ma.getdata(self.cells), np.ma.getmaskarray(self.cells)
            if values.dtype.kind == "f":
                absent = absent | ~np.isfinite(values)
                values = np.where(absent, 0, values)
                self.refuse(np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1), rounded)
                if (values == np.round(values)).all():
                    values = values.astype(np.int64)
            return np.where(absent | np.isin(values, (-99, -999, -9999)), "", values.astype(str))

        import pyarrow.compute as pc

        # Spreadsheets keep 15 digits and write zeros for the rest.
        padded = self.matches(r"^\d{15}0{3,5}$")
        if len(padded) >= 5 and padded.all() and not self.matches(r"0{7}$").any():
            self.refuse(padded, rounded)
        text = self.text
        if not pc.all(pc.ascii_is_decimal(text)).as_py():
            self.refuse(self.matches(r"^\d([.,]\d+[eE]\+?|[eE]\+)\d\d$|^\d{17,}[.,]0+$"), rounded)
            # A table that was saved from a web page has a link round each name.
            text = pc.replace_substring_regex(text, r"(?i)^<a\s[^>]*>\s*(.*?)\s*</a>$", r"\1")
            text = pc.replace_substring_regex(text, r"^(\d+)[.,]0$", r"\1")
            text = pc.replace_substring(text, "\u00a0", " ")
            grouped = pc.match_substring_regex(text, r"^[1-9]\d{0,2}([,. ]\d{3}){4,}$")
            if pc.any(grouped).as_py():
                text = pc.if_else(grouped, pc.replace_substring_regex(text, r"\D", ""), text)
            text = pc.if_else(self._among((*_NO_NAME, "-99", "-999", "-9999")), "", text)
        self.refuse(np.asarray(pc.utf8_length(text)) > 200, "is too long for an id or a name.")
        return text.to_numpy(zero_copy_only=False).astype(str)

    def natural(self) -> np.ndarray:
        """The values in their own type; for text, the narrowest type that loses nothing."""
        if isinstance(self.cells, np.ndarray):
            if self.cells.dtype.kind not in "SO" or self.cells.ndim > 1:
                return self.cells
        elif self.table.notes.place == "line" and not self.blank.all():
            values = self._inferred()
            if values is not None:
                return np.ma.array(values, mask=self.blank) if self.blank.any() else values
        strings = self.text.to_numpy(zero_copy_only=False)
        # One long remark must not set the width of every row.
        return strings if max(map(len, strings), default=0) > 200 else strings.astype(str)

    def _inferred(self) -> np.ndarray | None:
        import pyarrow as pa
        import pyarrow.compute as pc

        if (self.matches(r"^[-+]?\d+$") | self.blank).all():
            if self.matches(r"^(0\d|-0)").any():
                return None
            digits = pc.utf8_ltrim(pc.if_else(self.blank, "0", self.text), "+")
            for integer in (pa.int64(), pa.uint64()):
                try:
                    return np.array(digits.cast(integer))
                except pa.ArrowInvalid:
                    continue
            return None
        values, wrong = self.numbers_where_possible()
        return None if wrong.any() or self.matches(r"^[-+]?\d{16,}$").any() else values


@cache
def keys_of(names: str) -> tuple[str, ...]:
    """Names with blanks between them, as `RawColumn.key` gives them."""
    return tuple(RawColumn(0, name).key for name in names.split())


class NamedColumns:
    """A table's columns by `RawColumn.key`."""

    def __init__(self, table: RawTable) -> None:
        self.table = table
        self.scalars: dict[str, list[RawColumn]] = {}
        self.vectors: dict[str, RawColumn] = {}
        # A query's result may put its table's name before every column, as in `obj_coord_ra`.
        starts = {re.sub(r"(?<=[_.]).*", "", column.name) for column in table.columns}
        prefix = starts.pop() if len(starts) == 1 < len(table.columns) else ""
        for column in table.columns:
            # Euclid's joined tables do so for the columns of each part.
            bare = re.sub(r"^(mer|phz)_", "", column.name.removeprefix(prefix))
            for key in {column.key, RawColumn(0, bare).key} - {""}:
                if column.length:
                    self.vectors[key] = column
                else:
                    self.scalars.setdefault(key, []).append(column)
        self._samples: dict[int, ColumnPiece] = {}

    def first(self, names: str) -> RawColumn | None:
        """The first of these columns that the table has."""
        return next((self.scalars[key][0] for key in keys_of(names) if key in self.scalars), None)

    def needed_by(self, tests: Iterable[Rows]) -> Iterator[RawColumn]:
        """The columns that the tests look at."""
        for test in tests:
            yield from filter(None, (self.first(test.column), self.first(test.minus)))
            yield from self.needed_by((*test.where, *test.unless))

    def possible(self, tests: Iterable[Rows]) -> tuple[Rows, ...]:
        """The tests whose columns the table has."""
        return tuple(
            test
            for test in tests
            if self.first(test.column) and (not test.minus or self.first(test.minus))
            if len(self.possible(test.where)) == len(test.where)
        )

    def first_piece(self, columns: Iterable[RawColumn]) -> Piece:
        """The first rows of these columns; none if the table is empty."""
        indexes = sorted({column.index for column in columns})
        nothing = Piece(dict.fromkeys(indexes, np.empty(0)), np.empty(0, int))
        return next(iter(self.table.pieces(indexes)), nothing)

    def sample(self, column: RawColumn) -> ColumnPiece:
        """The first rows of a column."""
        if column.index not in self._samples:
            self._samples[column.index] = self.cells(self.first_piece([column]), column)
        return self._samples[column.index]

    def passing(self, tests: Iterable[Rows], piece: Piece) -> np.ndarray:
        """Whether each row passes any of the tests."""
        found = np.zeros(len(piece.lines), bool)
        for test in self.possible(tests):
            rows = self._passing_alone(test, piece) & ~self.passing(test.unless, piece)
            for condition in test.where:
                rows &= self.passing([condition], piece)
            found |= rows
        return found

    def cells(self, piece: Piece, column: RawColumn | None) -> ColumnPiece:
        assert column
        return ColumnPiece(self.table, column.label, piece.cells[column.index], piece.lines)

    def _passing_alone(self, test: Rows, piece: Piece) -> np.ndarray:
        cells = self.cells(piece, self.first(test.column))
        if test.text:
            return cells.matches(test.text)
        if test.bits:
            return np.asarray(cells.flags() & test.bits != 0)
        values = cells.numbers_where_possible()[0]
        if test.minus:
            values = values - self.cells(piece, self.first(test.minus)).numbers_where_possible()[0]
        low = -np.inf if test.at_least is None else test.at_least
        high = np.inf if test.at_most is None else test.at_most
        return (values >= low) & (values <= high)
