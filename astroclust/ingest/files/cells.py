"""Turn one column of one piece into numbers, ids or values of their own type."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from astroclust.errors import AstroclustError
from astroclust.ingest.files.raw import Cells, RawTable, failing_as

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

        if self.table.decimal_comma:
            ambiguous = self.matches(r"^[-+]?[1-9]\d{0,2}\.\d{3}$")
        else:
            ambiguous = nothing
            try:
                present = pc.if_else(pc.equal(self.text, ""), None, self.text)
                return np.array(present.cast(pa.float64())), nothing
            except pa.ArrowInvalid:
                pass
        text = pc.replace_substring_regex(self.plain_text, r"(\.\d*)[dD]([-+]\d+)$", r"\1e\2")
        good = np.asarray(pc.match_substring_regex(text, NUMBER + r"|^(?i)[-+]?inf(inity)?$"))
        good = good & ~ambiguous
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

        self.refuse(self.matches(r"^\d([.,]\d+[eE]\+?|[eE]\+)\d\d$|^\d{17,}[.,]0+$"), rounded)
        # Spreadsheets keep 15 digits and write zeros for the rest.
        padded = self.matches(r"^\d{15}0{3,5}$")
        if len(padded) >= 5 and padded.all() and not self.matches(r"0{7}$").any():
            self.refuse(padded, rounded)
        # A table that was saved from a web page has a link round each name.
        text = pc.replace_substring_regex(self.text, r"(?i)^<a\s[^>]*>\s*(.*?)\s*</a>$", r"\1")
        self.refuse(np.asarray(pc.utf8_length(text)) > 200, "is too long for an id or a name.")
        text = pc.replace_substring_regex(text, r"^(\d+)[.,]0$", r"\1")
        text = pc.replace_substring(text, "\u00a0", " ")
        grouped = pc.match_substring_regex(text, r"^[1-9]\d{0,2}([,. ]\d{3}){4,}$")
        if pc.any(grouped).as_py():
            text = pc.if_else(grouped, pc.replace_substring_regex(text, r"\D", ""), text)
        absent = self._among((*_NO_NAME, "-99", "-999", "-9999"))
        return np.where(absent, "", text.to_numpy(zero_copy_only=False)).astype(str)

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
