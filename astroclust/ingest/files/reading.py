"""Read a file or a table as batches of our columns."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from astroclust.errors import AstroclustError
from astroclust.hashing import file_sha256
from astroclust.ingest.files.aliases import Kind
from astroclust.ingest.files.angles import Angle
from astroclust.ingest.files.cells import ColumnPiece, NamedColumns
from astroclust.ingest.files.choices import (
    base_name,
    error_name,
    option,
    store_choices,
)
from astroclust.ingest.files.formats import split_path
from astroclust.ingest.files.magnitudes import LIKE_PHOTOMETRY, is_band
from astroclust.ingest.files.mapping import Match
from astroclust.ingest.files.matching import OF_REDSHIFT, SCREENS
from astroclust.ingest.files.quantities import Quantity, as_sigma, named_by
from astroclust.ingest.files.raw import Piece, RawColumn, RawTable, failing_as
from astroclust.ingest.producers import PRODUCERS
from astroclust.sky.cosmology import C_KM_S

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
    #: Where they are kept, all other columns under their own names, masked where empty.
    extra: dict[str, np.ndarray]


class Reading:
    """A table whose columns are matched to ours and whose rows are still to be read."""

    def __init__(
        self,
        table: RawTable,
        kind: Kind,
        match: Match,
        *,
        in_memory: bool = False,
        keep_others: bool = False,
        guesses: Mapping[str, Any] | None = None,
    ) -> None:
        """With the `guesses` of an earlier reading, the values settle nothing anew."""
        choices = match.choices
        self._table, self._kind, self._choices = table, kind, choices
        self._named = NamedColumns(table)
        self._in_memory = in_memory
        # Checks that judge a column as a whole could fail on a few rows of a sound file.
        self._vetted = guesses is not None
        #: The path as given, or "table".
        self.name = table.name
        #: The number of rows, skipped ones included, where the format states it.
        self.rows = table.rows
        #: What `Batch.lines` counts: "line" or "row".
        self.place = table.notes.place
        #: Whether the columns' names say that the magnitudes are corrected for extinction.
        self.dereddened = any(choice.dereddened for choice in choices.values())
        #: The record that the table's columns were recognised by, the presets of its filters, and
        #: whether it says that the magnitudes are not corrected.
        self.producer, self.all_filters, self.is_raw = match.producer, match.filters, match.is_raw
        self.filters = next(iter(match.filters), None)

        self._angles = {
            n: Angle(table, n, choices[n], vetted=self._vetted)
            for n in ("ra", "dec")
            if n in choices
        }
        self._quantities: dict[str, Quantity] = {}
        for name in sorted(choices.keys() - {"ra", "dec", "id", "name", *SCREENS}):
            value = self._quantities.get(name.replace("_err", ""))
            self._quantities[name] = Quantity(table, base_name(name), choices[name], value)
        if guesses and "cz" in choices:
            self._quantities["cz"].cz_placeholders = tuple(guesses["cz_placeholders"])
        self._used = {
            column.index
            for choice in choices.values()
            for column in (*choice.columns, *self._named.needed_by(choice.tests))
        }
        # A candidate keeps, as published, any column that its row does not hold as it stands.
        stored = {
            column.index
            for name, choice in choices.items()
            if not (name.startswith(("luminosity", "m500")) or f"{base_name(name)} 2" in choices)
            for column in choice.columns
        }
        read = stored if kind == "candidates" else self._used
        others = _unique_labels([column for column in table.columns if column.index not in read])
        self._extra = others if keep_others or kind == "candidates" else {}
        #: Their columns that are not read. Candidates keep theirs, in `Batch.extra`.
        self.ignored = [] if kind == "candidates" else list(others)
        if self._angles and not self._vetted:
            self._peek_at_angles()

    def _peek_at_angles(self) -> None:
        """Read the first piece, since only its values show whether an angle is sexagesimal."""
        piece = self._named.first_piece(c for a in self._angles.values() for c in a.choice.columns)
        for ours, angle in self._angles.items():
            angle(self._parts(piece, ours))
        self._table.notes.restart()

    @property
    def columns(self) -> list[ColumnUse]:
        """How each column is read."""
        readers = self._angles | self._quantities
        uses = []
        for name, choice in self._choices.items():
            ours = base_name(name)
            how = readers[name].how if name in readers else "text"
            how = "marks rows to skip" if ours in SCREENS else how
            if name != ours and ours in self._choices:
                how += f", where {self._choices[ours].theirs} has none"
            if choice.band_kev:
                how += ", {:g}-{:g} keV".format(*choice.band_kev)
            if name == "extinction_total" and self.dereddened:
                ours, how = "mag_total", "extinction, subtracted"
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
            with failing_as(self.name, "a file"):
                return file_sha256(split_path(self.name)[0])
        digest = hashlib.sha256(repr(self._table.columns).encode())
        for piece in self._table.pieces([column.index for column in self._table.columns]):
            for cells in piece.cells.values():
                mask = np.ma.getmaskarray(cells)
                values = np.ma.getdata(cells)[~mask] if mask.any() else np.ma.getdata(cells)
                values = values.astype(str) if values.dtype.kind == "O" else values
                digest.update(values.dtype.str.encode() + mask.tobytes() + values.tobytes())
        return digest.hexdigest()

    def batches(self, *, is_part: bool = False) -> Iterator[Batch]:
        """The rows, up to 250,000 at a time. A part of a survey may have none that is usable.

        Any step may raise AstroclustError, the last one too: keep nothing until it has ended.
        """
        self._table.notes.restart()
        for angle in self._angles.values():
            angle.restart()
        seen = kept = 0
        bands = list(filter(is_band, self._choices)) if self._kind == "galaxies" else []
        rival = next((name for name in self.ignored if LIKE_PHOTOMETRY.search(name.lower())), None)
        lacks_magnitudes = bool(bands and rival)
        for piece in self._table.pieces(
            sorted(self._used | {c.index for c in self._extra.values()})
        ):
            batch = self._batch(piece)
            seen, kept = seen + len(piece.lines), kept + len(batch.lines)
            lacks_magnitudes = lacks_magnitudes and all(
                np.isnan(batch.columns[band]).all() for band in bands
            )
            if len(batch.lines):
                yield batch
        if self._vetted:
            return
        for angle in self._angles.values():
            angle.finish(self._angles["dec"])
        if not seen:
            raise AstroclustError(f"{self.name} has column names but no rows.")
        if not (kept or is_part or "cameras" in self._choices):
            raise AstroclustError(f"{self.name} has no usable rows. {'. '.join(self.notes)}.")
        if kept and lacks_magnitudes and not self._choices[bands[0]].by_user:
            raise AstroclustError(
                f"{self.name} has no value in {self._choices[bands[0]].theirs} or any other band, "
                f"but has a column {rival}. Name the column of one band, as in "
                f"--column {bands[0]}=NAME, and the others follow."
            )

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
        columns, skipped = self.interpret(piece)
        extra = {
            label: ColumnPiece(self._table, label, piece.cells[column.index], piece.lines).natural()
            for label, column in self._extra.items()
        }
        keep = np.ones(len(piece.lines), dtype=bool)
        for why, unwanted in skipped.items():
            if why in SCREENS:
                why = SCREENS[why] + f" (--column {why}=none keeps them)" * (why != "cameras")
            self._table.notes.count(f"Rows skipped for {why}", piece.lines[unwanted & keep])
            keep &= ~unwanted
        self._note_unnamed(columns, piece.lines, keep)
        rows = slice(None) if keep.all() else keep
        return Batch(
            {ours: values[rows] for ours, values in columns.items()},
            piece.lines[rows],
            {label: values[rows] for label, values in extra.items()},
        )

    def interpret(self, piece: Piece) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """All of a piece's rows under our names, and the rows to leave out for each reason."""
        columns: dict[str, np.ndarray] = {}
        skipped = {
            name: self._named.passing(choice.unless, piece)
            for name, choice in self._choices.items()
            if name in SCREENS
        }
        unwanted = np.any(list(skipped.values()), axis=0)
        for name, choice in self._choices.items():
            if name in SCREENS:
                continue
            parts = self._parts(piece, name)
            if name in self._angles:
                columns[name] = self._angles[name](parts)
            elif quantity := self._quantities.get(name):
                value = self._parts(piece, name.replace("_err", ""))[0] if quantity.of else None
                columns[name] = np.mean([quantity(part, value, unwanted) for part in parts], axis=0)
                columns[name][self._named.passing(choice.unless, piece)] = np.nan
                if offset := self._named.first(choice.plus):
                    columns[name] += self._named.cells(piece, offset).numbers()
                if not self._vetted:
                    quantity.check_typical(parts[0], columns[name])
            else:
                columns[name] = parts[0].identifiers(name)
        for name, quantity in self._quantities.items():
            if quantity.of:
                columns[name][np.isnan(columns[name.replace("_err", "")])] = np.nan
        if not self._vetted:
            self._compare_names(columns)
        if self._kind == "candidates":
            self._describe_candidates(columns, piece)
        for name in sorted(name for name in columns if " " in name and "_err" not in name):
            _fill(columns, base_name(name), name)
        if self._kind == "spectra":
            for velocity in _AS_REDSHIFT.keys() & columns.keys():
                columns[velocity] /= C_KM_S
            if "cz" in columns:
                _fill(columns, "z_spec", "cz")
        if self._kind == "galaxies":
            self._settle_galaxies(columns, skipped, piece)
        skipped |= {f"having no {what}": rows for what, rows in self._lacking(columns).items()}
        return columns, skipped

    def _describe_candidates(self, columns: dict[str, np.ndarray], piece: Piece) -> None:
        """Convert position errors, and add the kind of each redshift and the energy bands."""
        rows = len(piece.lines)
        if error := self._choices.get("position_err_arcsec"):
            names = columns.get("name", np.full(rows, ""))
            columns["position_err_arcsec"] = as_sigma(
                self._table, error, columns["position_err_arcsec"], names, self.producer
            )
        for name in sorted(self._choices, reverse=True):
            choice = self._choices[name]
            known = name in self._quantities and ~np.isnan(columns[name])
            if choice.band_kev:
                for end, energy in zip(("min", "max"), choice.band_kev, strict=True):
                    columns[f"{name}_{end}_kev"] = np.where(known, energy, np.nan)
            if base_name(name) == "z_known":
                # The first source comes last here, so it overrules its fall-backs.
                kinds = columns.setdefault("z_known_kind", np.full(rows, None, object))
                kinds[known] = None
                for kind in ("photometric", "spectroscopic"):
                    tests = getattr(choice, kind)
                    kinds[known & (tests is True or self._named.passing(tests or (), piece))] = kind

    def _settle_galaxies(
        self, columns: dict[str, np.ndarray], skipped: dict[str, np.ndarray], piece: Piece
    ) -> None:
        """Keep a galaxy whose redshift is doubtful, and put its total on the scale of its bands."""
        for screen in OF_REDSHIFT:
            if (rows := skipped.pop(screen, None)) is not None:
                self._table.notes.count(
                    f"Redshifts left out for {SCREENS[screen]}", piece.lines[rows]
                )
                for name in {"z_spec", "z_spec_err", "cz", "cz_err"} & columns.keys():
                    columns[name][rows] = np.nan
        if self.dereddened and {"extinction_total", "mag_total"} <= columns.keys():
            columns["mag_total"] -= columns.pop("extinction_total")

    def _note_unnamed(
        self, columns: dict[str, np.ndarray], lines: np.ndarray, keep: np.ndarray
    ) -> None:
        if self._kind not in ("candidates", "galaxies", "velocities"):
            return
        ours = "name" if self._kind == "candidates" else "id"
        if ours in columns:
            unnamed = keep & (columns[ours] == "")
            self._table.notes.count(f"Rows with no {ours}, named by position", lines[unnamed])
        else:
            self._table.notes.remark(
                f"The rows are named by position. If a column names them, say --column {ours}=NAME"
            )

    def _compare_names(self, columns: dict[str, np.ndarray]) -> None:
        """Check units that the file does not state against what the objects are called."""
        names = columns.get("name", columns.get("id"))
        if names is None or "ra" not in columns:
            return
        self._angles["ra"].compare_names(names, columns["ra"])
        error = self._choices.get("position_err_arcsec")
        lacks_unit = error and not error.unit and "arcsec" not in error.columns[0].key
        if error and lacks_unit and named_by(PRODUCERS["planck"], names[:100]).any():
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


def _fill(columns: dict[str, np.ndarray], ours: str, fallback: str) -> None:
    """Move a fall-back's values, each with its error, into the rows where `ours` has none."""
    nothing = np.full(len(columns[fallback]), np.nan)
    empty = np.isnan(columns.get(ours, nothing))
    for name, other in ((ours, fallback), (error_name(ours), error_name(fallback))):
        if name in columns or other in columns:
            columns[name] = np.where(empty, columns.pop(other, nothing), columns.get(name, nothing))


def _unique_labels(columns: list[RawColumn]) -> dict[str, RawColumn]:
    """The columns by name; a repeated name gets the column's number."""
    named: dict[str, RawColumn] = {}
    for column in columns:
        label = column.label
        while label in named:
            label += f"_{column.index + 1}"
        named[label] = column
    return named
