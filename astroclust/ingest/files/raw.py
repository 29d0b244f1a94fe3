"""A table as a file holds it, whatever the format: named columns, read in pieces."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np

from astroclust.errors import AstroclustError

# These sizes bound the memory of an import (docs/scaling.md).
#: The most rows in a piece.
BATCH_ROWS = 250_000
#: The most bytes in a piece of a FITS table.
PIECE_BYTES = 32 * 2**20
MAX_COLUMNS = 5_000
MAX_LINE_CHARS = 1_000_000
#: The largest file, uncompressed, in a format that cannot be read in pieces.
MAX_WHOLE_BYTES = 200_000_000

#: One column of a piece: a NumPy array, perhaps masked, or an Arrow array of text.
Cells = Any
#: Opens the file's bytes from their start, uncompressed.
Opener = Callable[[], BinaryIO]

_BRACKETED = re.compile(r"(.+?) ?[(\[]([^()\[\]]*)[)\]]")
_FRAMES = ("j2000", "j2000.0", "2000", "icrs", "fk5")


@dataclass(frozen=True)
class RawColumn:
    """What a file says of one of its columns."""

    #: Counted from 0.
    index: int
    #: Empty where the file gives none.
    name: str
    stated_unit: str = ""
    #: Values in each row; 0 for a column of single values.
    length: int = 0
    description: str = ""

    @property
    def label(self) -> str:
        return self.name or f"col{self.index + 1}"

    @cached_property
    def _stem_and_unit(self) -> tuple[str, str]:
        stem, unit = unicodedata.normalize("NFKC", self.name).strip(), ""
        while len(stem) < 200 and (match := _BRACKETED.fullmatch(stem)):
            if "1950" in match[2] or (match[2].isdigit() and match[2] not in _FRAMES):
                break
            stem = match[1]
            unit = unit if match[2].lower() in _FRAMES else match[2].strip()
        # A factor may end the name, as in `f500_1e-14`.
        if match := re.fullmatch(r"(.{1,99})_(1e-?\d\d)", stem):
            return match[1], unit or match[2]
        return stem, unit

    @property
    def unit(self) -> str:
        """The stated unit, else the one in a name such as `RA (deg)`."""
        unit = self.stated_unit.strip().strip('"')
        if unit[:1] + unit[-1:] in ("()", "[]"):
            unit = unit[1:-1]
        return (unit.strip("- ") and unit) or self._stem_and_unit[1]

    @cached_property
    def key(self) -> str:
        """The name without case, unit or punctuation, for matching against aliases."""
        stem = self._stem_and_unit[0].lower()
        # VizieR's `_r` is a distance and not the r band, and its `DE-` is a sign.
        start, end = "_" * stem.startswith("_"), "-" * stem.endswith("-")
        return start + re.sub(r"[\s_.\-]", "", stem) + end


@dataclass(frozen=True)
class Piece:
    """Some rows: their cells by column index, and each one's line or row number, from 1."""

    cells: dict[int, Cells]
    lines: np.ndarray


class Notes:
    """What was skipped or taken as missing, counted over all pieces."""

    def __init__(self, place: str = "row") -> None:
        self.place = place
        self.remarks: list[str] = []
        self._tallies: dict[str, tuple[int, list[int]]] = {}

    def remark(self, text: str) -> None:
        """Note something about the whole table, once."""
        if text not in self.remarks:
            self.remarks.append(text)

    def count(self, what: str, lines: np.ndarray) -> None:
        """Add these lines to the tally of `what`, which names its first three."""
        if len(lines):
            total, first = self._tallies.get(what, (0, []))
            self._tallies[what] = total + len(lines), (first + lines[:3].tolist())[:3]

    def restart(self) -> None:
        """Forget the tallies, before the rows are read again."""
        self._tallies.clear()

    def __iter__(self) -> Iterator[str]:
        yield from self.remarks
        for what, (total, first) in self._tallies.items():
            places = ", ".join(map(str, first)) + (", ..." if total > len(first) else "")
            yield f"{what}: {total:,} ({self.place}{'s' * (total > 1)} {places})"


@dataclass(frozen=True)
class RawTable:
    """An open table, whose rows can be read any number of times."""

    name: str
    columns: Sequence[RawColumn]
    #: Yields the columns of the given indexes.
    pieces: Callable[[Sequence[int]], Iterator[Piece]]
    #: None where the format does not state it.
    rows: int | None = None
    notes: Notes = field(default_factory=Notes)
    decimal_comma: bool = False

    def __post_init__(self) -> None:
        check_width(self.name, len(self.columns))


def check_width(name: str, columns: int) -> None:
    """Refuse a table with more columns than the limit."""
    if columns > MAX_COLUMNS:
        raise AstroclustError(
            f"{name} has {columns:,} columns; the limit is {MAX_COLUMNS:,}. "
            "Save it with only the columns that you need."
        )


@contextmanager
def failing_as(name: str, expected: str) -> Iterator[None]:
    """Name the file when a library cannot read it: on damaged bytes, parsers raise anything."""
    try:
        yield
    except AstroclustError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())[:200]
        raise AstroclustError(
            f"{name} cannot be read as {expected}: {cause or type(error).__name__}"
        ) from error


@contextmanager
def parsing(name: str, expected: str) -> Iterator[None]:
    """As `failing_as`, and silence the library's warnings."""
    # Most published files break their standard in small ways that the user can do nothing about.
    with failing_as(name, expected), warnings.catch_warnings(action="ignore"):
        yield


def vector_length(cell_shape: tuple[int, ...]) -> int:
    """The number of values in a cell, or 0 for a single value, as in `RawColumn.length`."""
    count = int(np.prod(cell_shape))
    return 0 if count == 1 else count


def flat_vectors(values: np.ndarray) -> np.ndarray:
    """A column with the shape (rows,), or (rows, length) if its cells hold several values."""
    length = vector_length(values.shape[1:])
    return values.reshape((len(values), length) if length else -1)


def choose_table(name: str, tables: dict[int, tuple[str, int]], part: str | None) -> int:
    """The number of the table to read, given each one's title and row count."""
    if not tables:
        raise AstroclustError(f"{name} holds no table.")
    if part is None:
        # SExtractor's LDAC format keeps the image's header in a table of its own.
        filled = [n for n, (title, rows) in tables.items() if rows and title != "LDAC_IMHEAD"]
        chosen = filled or list(tables)[:1]
    else:
        chosen = [n for n, (title, _) in tables.items() if part.lower() in (str(n), title.lower())]
    if len(chosen) == 1:
        return chosen[0]
    if {"REDSHIFTS", "FIBERMAP"} <= {title for title, _ in tables.values()}:
        raise AstroclustError(
            f"{name} is redrock's output. Join its REDSHIFTS to the positions in its FIBERMAP by "
            "TARGETID, and import that table."
        )
    listing = "; ".join(f"[{n}] {title} with {rows:,} rows" for n, (title, rows) in tables.items())
    largest = max(tables, key=lambda number: tables[number][1])
    stem = name.removesuffix(f"[{part}]")
    raise AstroclustError(
        f"{stem} holds these tables: {listing}. Name one, as in '{stem}[{largest}]'."
    )


def units_in_yaml(lines: list[str]) -> dict[str, str]:
    """Units by column name, from the header that astropy writes into ECSV and Parquet."""
    from astropy.table.meta import get_header_from_yaml

    described = get_header_from_yaml(lines)["datatype"]
    return {str(column["name"]): str(column.get("unit", "")) for column in described}
