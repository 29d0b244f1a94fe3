"""Read a file or a table as batches of our columns."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest.files.aliases import Kind
from astroclust.ingest.files.angles import Angle
from astroclust.ingest.files.astropy_tables import from_table
from astroclust.ingest.files.cells import ColumnPiece
from astroclust.ingest.files.choices import (
    Choice,
    option,
    restore_choices,
    store_choices,
)
from astroclust.ingest.files.formats import open_file, split_path
from astroclust.ingest.files.mapping import match_columns
from astroclust.ingest.files.position_errors import as_sigma, is_planck
from astroclust.ingest.files.quantities import Quantity, conversion
from astroclust.ingest.files.raw import Piece, RawColumn, RawTable, failing_as
from astroclust.ingest.files.screens import SCREENS, has_sdss_types, rejected
from astroclust.sky.cosmology import C_KM_S

if TYPE_CHECKING:
    from astropy.table import Table

_AS_REDSHIFT = {"cz": "z_spec", "cz_err": "z_spec_err"}


@dataclass(frozen=True)
class ColumnUse:
    """How one of our columns is read, as in ("ra", "RAh,RAm,RAs", "sexagesimal hours")."""

    ours: str
    theirs: str
    how: str


@dataclass(frozen=True)
class Batch:
    """Some rows, at least one."""

    #: Under our names: float64 with NaN for missing; `id` and `name` are str, empty for missing.
    columns: dict[str, np.ndarray]
    #: Each row's line in delimited text; in other formats its row number, from 1.
    lines: np.ndarray
    #: For candidates, all other columns under their own names, masked where empty.
    extra: dict[str, np.ndarray]


class Reading:
    """A table whose columns are matched to ours and whose rows are still to be read."""

    def __init__(
        self,
        table: RawTable,
        kind: Kind,
        choices: dict[str, Choice],
        *,
        in_memory: bool = False,
        guesses: Mapping[str, Any] | None = None,
    ) -> None:
        """With the `guesses` of an earlier reading, the values settle nothing anew."""
        self._table, self._kind, self._choices = table, kind, choices
        self._in_memory = in_memory
        # Checks that judge a column as a whole could fail on a few rows of a sound file.
        self._vetted = guesses is not None
        self._sdss_types: bool | None = guesses["sdss_types"] if guesses else None
        #: The path as given, or "table".
        self.name = table.name
        #: The number of rows, skipped ones included, where the format states it.
        self.rows = table.rows
        #: What `Batch.lines` counts: "line" or "row".
        self.place = table.notes.place
        #: Whether the columns' names say that the magnitudes are corrected for extinction.
        self.dereddened = any(choice.dereddened for choice in choices.values())

        self._angles = {
            n: Angle(table, n, choices[n], vetted=self._vetted)
            for n in ("ra", "dec")
            if n in choices
        }
        self._quantities: dict[str, Quantity] = {}
        for ours in sorted(choices.keys() - {"ra", "dec", "id", "name", *SCREENS}):
            value = self._quantities.get(ours.removesuffix("_err"))
            self._quantities[ours] = Quantity(table, ours, choices[ours], value)
        if guesses and "cz" in choices:
            self._quantities["cz"].cz_placeholders = tuple(guesses["cz_placeholders"])
        self._used = {column.index for choice in choices.values() for column in choice.columns}
        others = _unique([column for column in table.columns if column.index not in self._used])
        self._extra = others if kind == "candidates" else {}
        #: Their columns that are not read. Candidates keep theirs, in `Batch.extra`.
        self.ignored = [] if kind == "candidates" else list(others)
        if not self._vetted:
            self._peek_at_angles()

    def _peek_at_angles(self) -> None:
        """Read the first piece, since only its values show whether an angle is sexagesimal."""
        for piece in self._table.pieces(sorted(self._used)):
            for ours, angle in self._angles.items():
                angle(self._parts(piece, ours))
            break
        self._table.notes.restart()

    @property
    def columns(self) -> list[ColumnUse]:
        """How each column is read."""
        readers = self._angles | self._quantities
        uses = []
        for ours, choice in self._choices.items():
            how = readers[ours].how if ours in readers else "text"
            how = "marks rows to skip" if ours in SCREENS else how
            if self._kind == "spectra" and ours in _AS_REDSHIFT:
                ours, how = _AS_REDSHIFT[ours], f"{how}, divided by c"
            uses.append(ColumnUse(ours, choice.theirs, how))
        return uses

    @property
    def guesses(self) -> dict[str, Any]:
        """All that was inferred about the table, for `read_parquet_rows`, as JSON can hold it.

        It is complete after the first batch.
        """
        cz = self._quantities.get("cz")
        return {
            "columns": store_choices(self._choices),
            "cz_placeholders": list(cz.cz_placeholders or ()) if cz else [],
            "sdss_types": bool(self._sdss_types),
        }

    @property
    def notes(self) -> list[str]:
        """What was skipped or taken as missing; complete once `batches` is exhausted."""
        return list(self._table.notes)

    @property
    def ra_may_be_hours(self) -> bool:
        """Whether the rows read so far leave it open that RA is in hours."""
        return self._angles["ra"].may_be_hours

    def hours_error(self, evidence: str) -> AstroclustError:
        """The error to raise when `evidence`, a clause, shows that RA is in hours."""
        return self._angles["ra"].unit_error(evidence)

    @cached_property
    def sha256(self) -> str:
        """Of the file's bytes, or of an in-memory table's names, units and values."""
        if not self._in_memory:
            with failing_as(self.name, "a file"), split_path(self.name)[0].open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        digest = hashlib.sha256(repr(self._table.columns).encode())
        for piece in self._table.pieces([column.index for column in self._table.columns]):
            for cells in piece.cells.values():
                mask = np.ma.getmaskarray(cells)
                values = np.ma.getdata(cells)[~mask] if mask.any() else np.ma.getdata(cells)
                values = values.astype(str) if values.dtype.kind == "O" else values
                digest.update(values.dtype.str.encode() + mask.tobytes() + values.tobytes())
        return digest.hexdigest()

    def batches(self) -> Iterator[Batch]:
        """The rows, up to 250,000 at a time.

        Any step may raise AstroclustError, the last one too: keep nothing until it has ended.
        """
        self._table.notes.restart()
        for angle in self._angles.values():
            angle.restart()
        seen = kept = 0
        for piece in self._table.pieces(
            sorted(self._used | {c.index for c in self._extra.values()})
        ):
            batch = self._batch(piece)
            seen, kept = seen + len(piece.lines), kept + len(batch.lines)
            if len(batch.lines):
                yield batch
        if self._vetted:
            return
        for angle in self._angles.values():
            angle.finish(self._angles["dec"])
        if not seen:
            raise AstroclustError(f"{self.name} has column names but no rows.")
        if not kept:
            raise AstroclustError(f"{self.name} has no usable rows. {'. '.join(self.notes)}.")

    def _parts(self, piece: Piece, ours: str) -> list[ColumnPiece]:
        choice = self._choices[ours]
        if choice.element is not None:
            cells = piece.cells[choice.columns[0].index][:, choice.element]
            return [ColumnPiece(self._table, choice.theirs, cells, piece.lines)]
        return [
            ColumnPiece(self._table, column.label, piece.cells[column.index], piece.lines)
            for column in choice.columns
        ]

    def _batch(self, piece: Piece) -> Batch:
        columns: dict[str, np.ndarray] = {}
        skipped: dict[str, np.ndarray] = {}
        for ours in self._choices:
            parts = self._parts(piece, ours)
            if ours in SCREENS:
                if ours == "type" and self._sdss_types is None:
                    self._sdss_types = has_sdss_types(parts[0])
                why = f"{SCREENS[ours]} (--column {ours}=none keeps them)"
                skipped[why] = rejected(ours, parts[0], sdss_types=bool(self._sdss_types))
            elif ours in self._angles:
                columns[ours] = self._angles[ours](parts)
            elif quantity := self._quantities.get(ours):
                value = self._parts(piece, quantity.of.ours)[0] if quantity.of else None
                columns[ours] = quantity(parts[0], value)
                if not self._vetted:
                    quantity.check_typical(parts[0], columns[ours])
            else:
                columns[ours] = parts[0].identifiers(ours)
        for ours, quantity in self._quantities.items():
            if quantity.of:
                columns[ours][np.isnan(columns[quantity.of.ours])] = np.nan
        if not self._vetted:
            self._compare_names(columns)
        if error := self._choices.get("position_err_arcsec"):
            columns["position_err_arcsec"] = as_sigma(
                self._table, error, columns["position_err_arcsec"], columns.get("name")
            )
        if self._kind == "spectra":
            for velocity in _AS_REDSHIFT.keys() & columns.keys():
                columns[_AS_REDSHIFT[velocity]] = columns.pop(velocity) / C_KM_S
        extra = {
            label: ColumnPiece(self._table, label, piece.cells[column.index], piece.lines).natural()
            for label, column in self._extra.items()
        }

        keep = np.ones(len(piece.lines), dtype=bool)
        skipped |= {f"having no {what}": rows for what, rows in self._lacking(columns).items()}
        for why, unwanted in skipped.items():
            self._table.notes.count(f"Rows skipped for {why}", piece.lines[unwanted & keep])
            keep &= ~unwanted
        rows = slice(None) if keep.all() else keep
        return Batch(
            {ours: values[rows] for ours, values in columns.items()},
            piece.lines[rows],
            {label: values[rows] for label, values in extra.items()},
        )

    def _compare_names(self, columns: dict[str, np.ndarray]) -> None:
        """Check units that the file does not state against what the objects are called."""
        names = columns.get("name", columns.get("id"))
        if names is None or "ra" not in columns:
            return
        self._angles["ra"].compare_names(names, columns["ra"])
        error = self._choices.get("position_err_arcsec")
        lacks_unit = error and not error.unit and "arcsec" not in error.columns[0].key
        if error and lacks_unit and is_planck(names[:100]).any():
            raise AstroclustError(
                f"{self.name}, column {error.theirs}: there is no unit, and Planck gives "
                f"arcmin. Say {option('position_err_arcsec', error.theirs + ':arcmin')}, "
                "or :arcsec."
            )

    def _lacking(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The rows that lack each thing which this kind of table needs."""
        if self._kind == "attachments":
            return {"id": columns["id"] == ""}
        lacking = {"position": np.isnan(columns["ra"]) | np.isnan(columns["dec"])}
        if self._kind in ("spectra", "velocities"):
            unknown = [np.isnan(columns[name]) for name in ("cz", "z_spec") if name in columns]
            lacking["redshift" if self._kind == "spectra" else "velocity"] = np.all(unknown, axis=0)
        return lacking


def _open(source: "str | os.PathLike[str] | Table") -> RawTable:
    if isinstance(source, str | os.PathLike):
        return open_file(os.fspath(source))
    if not hasattr(source, "colnames"):
        raise UsageError(f"Give a path or an astropy Table, not a {type(source).__name__}.")
    return from_table("table", source)


def _unique(columns: list[RawColumn]) -> dict[str, RawColumn]:
    """The columns by name; a repeated name gets the column's number."""
    named: dict[str, RawColumn] = {}
    for column in columns:
        label = column.label
        while label in named:
            label += f"_{column.index + 1}"
        named[label] = column
    return named


def read(
    source: "str | os.PathLike[str] | Table",
    kind: Kind,
    *,
    columns: Mapping[str, str] | None = None,
) -> Reading:
    """Open a file or a table and match its columns to ours.

    Parameters
    ----------
    source : str, path or astropy.table.Table
        The table. One of several in a file is named as in ``file.fits[2]``.
    kind : {"galaxies", "candidates", "spectra", "velocities", "attachments"}
        What the rows are, which sets the columns that are looked for.
    columns : mapping, optional
        Our names to theirs, as ``--column ours=theirs`` gives them.

    Returns
    -------
    Reading
        The matched table, whose rows are still to be read.

    Raises
    ------
    AstroclustError
        If the file cannot be read without a guess.
    UsageError
        If `columns` names a column that does not exist.
    """
    table = _open(source)
    choices = match_columns(table, kind, columns or {})
    flux = choices.get("flux")
    if flux and not flux.by_user and conversion(flux.unit, "erg/(s cm2)") is None:
        table.notes.remark(f"{flux.theirs} is in {flux.unit}, so it is not read as X-ray flux")
        del choices["flux"]
        choices.pop("flux_err", None)
    return Reading(table, kind, choices, in_memory=not isinstance(source, str | os.PathLike))


def read_parquet_rows(path: Path, rows: np.ndarray, guesses: Mapping[str, Any]) -> Iterator[Batch]:
    """Read some galaxies of a Parquet file as they were read when the whole file was.

    Parameters
    ----------
    path : Path
        The Parquet file.
    rows : ndarray of int
        The rows to read, sorted and counted from 0.
    guesses : mapping
        `Reading.guesses` from the reading of the whole file.

    Returns
    -------
    iterator of Batch
        The rows that are not skipped. `Batch.lines` counts in the whole file, from 1.
    """
    from astroclust.ingest.files.parquet import open_parquet

    table = open_parquet(str(path), lambda: path.open("rb"), rows)
    choices = restore_choices(table, guesses["columns"])
    return Reading(table, "galaxies", choices, guesses=guesses).batches()


def read_table(source: "str | os.PathLike[str] | Table") -> "Table":
    """The whole table under its own column names, without titles, comments and empty rows.

    Parameters
    ----------
    source : str, path or astropy.table.Table
        As for `read`.

    Returns
    -------
    astropy.table.Table
        Empty cells are masked. Text that holds only numbers becomes numbers.
    """
    from astropy.table import Table

    table = _open(source)
    columns = _unique(list(table.columns))
    pieces = list(table.pieces([column.index for column in columns.values()]))
    if not pieces:
        return Table(names=list(columns))
    lines = np.concatenate([piece.lines for piece in pieces])
    result = Table()
    for label, column in columns.items():
        parts = [piece.cells[column.index] for piece in pieces]
        if isinstance(parts[0], np.ndarray):
            cells = (np.ma if any(map(np.ma.is_masked, parts)) else np).concatenate(parts)
        else:
            import pyarrow as pa

            cells = pa.concat_arrays(parts)
        values = ColumnPiece(table, label, cells, lines).natural()
        result[label] = values if np.ma.is_masked(values) else np.ma.getdata(values)
    return result
