"""Correcting magnitudes for extinction, and keeping corrected and raw ones in separate surveys."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import imports, surveys
from astroclust.columns import Columns
from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest import files
from astroclust.photometry import Filters, bands_in
from astroclust.sky import dust

#: A column that starts so holds one band's extinction in mag, as the file gives it.
EXTINCTION = "extinction_"


@dataclass(frozen=True, kw_only=True)
class DustCorrection:
    """What an import does about dust. It is settled once, and stored among the import's options."""

    #: Whether the extinction is subtracted.
    deredden: bool = False
    #: Whether the user says that it has been subtracted already.
    dereddened: bool = False
    #: The map that gives E(B-V), for a file that has no extinction of its own.
    dust_map: dust.DustMap | None = None

    @classmethod
    def choose(
        cls, reading: files.Reading, filters: Filters | None, *, deredden: bool, dereddened: bool
    ) -> "DustCorrection":
        """Unasked, a known survey's raw magnitudes are corrected, and any beside their dust."""
        if deredden and dereddened:
            raise UsageError("Give --deredden or --dereddened, not both.")
        if deredden and reading.dereddened:
            raise UsageError(
                f"The magnitudes of {reading.name} are dereddened already: drop --deredden."
            )
        if dereddened or reading.dereddened:
            return cls(dereddened=dereddened)
        given = _given_extinction(reading)
        can_apply = filters is not None or bool(given - {"ebv"})
        if deredden and not can_apply:
            raise UsageError("Dereddening needs the survey's filters: add --filters or --filter.")
        if given:
            return cls(deredden=can_apply and bool(bands_in(_names(reading))))
        deredden |= reading.is_raw and can_apply
        return cls(deredden=deredden, dust_map=dust.best_map() if deredden else None)

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> "DustCorrection":
        return cls(deredden=options["deredden"], dust_map=options.get("dust_map"))

    def options(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value or name == "deredden"}

    def applied(self, columns: Columns, filters: Filters | None) -> Columns:
        """The columns with their magnitudes corrected, and without the extinction of each band."""
        result = {k: v for k, v in columns.items() if not k.startswith(EXTINCTION)}
        if not self.deredden:
            return result
        unknown = np.full(len(columns["ra"]), np.nan)
        given = {
            name: columns.get(EXTINCTION + band, unknown)
            for name, band in _bands_by_column(columns, filters).items()
        }
        ebv = np.array(columns.get("ebv", unknown))
        needed = np.isnan(ebv) & np.isnan(list(given.values())).any(axis=0)
        if needed.any():
            ra, dec = columns["ra"][needed], columns["dec"][needed]
            ebv[needed] = dust.ebv_at(ra, dec, self.dust_map or "coarse")
            result["ebv"] = ebv
        per_ebv = filters.extinction if filters else {}
        for name, band in _bands_by_column(columns, filters).items():
            from_ebv = per_ebv.get(band, 0.0) * ebv
            result[name] = columns[name] - np.where(np.isnan(given[name]), from_ebv, given[name])
        return result

    def notes(self, reading: files.Reading, filters: Filters | None) -> list[str]:
        """What was done to the magnitudes, or what might have been."""
        given = _given_extinction(reading)
        if self.dereddened or reading.dereddened:
            return []
        if not self.deredden:
            note = "Magnitudes are as given: dereddening them needs --filters or --filter."
            return [note] if given or reading.is_raw else []
        means = {
            "coarse": "the coarse dust map. Where E(B-V) is above 0.05, run `astroclust dust "
            "--download` and import again",
            "full": "the full dust map",
            None: "the file's own extinction, or by the coarse dust map in rows that lack it",
        }
        notes = [
            f"Magnitudes are dereddened by {means[self.dust_map]}. If they were dereddened "
            "already, import them again with --dereddened."
        ]
        known = {*(filters.extinction if filters else ())}
        known |= {name.removeprefix(EXTINCTION) for name in given}
        bands = _bands_by_column(_names(reading), filters)
        if left := [name for name, band in bands.items() if band not in known]:
            notes.append(f"Left as given, since their extinction is not known: {', '.join(left)}.")
        return notes


def _names(reading: files.Reading) -> list[str]:
    return [use.ours for use in reading.columns]


def _given_extinction(reading: files.Reading) -> set[str]:
    return {name for name in _names(reading) if name == "ebv" or name.startswith(EXTINCTION)}


def _bands_by_column(names: Collection[str], filters: Filters | None) -> dict[str, str]:
    bands = {f"mag_{band}": band for band in bands_in(names)}
    if "mag_total" in names:
        has_own = f"{EXTINCTION}total" in names
        bands["mag_total"] = filters.total_band if filters and not has_own else "total"
    return bands


def require_one_scale(
    db: Database, survey: str, import_id: int, reading: files.Reading, correction: DustCorrection
) -> None:
    """Refuse an import that has left raw magnitudes beside dereddened ones."""
    given = {use.ours: use.theirs for use in reading.columns}
    now = correction.deredden or correction.dereddened or reading.dereddened
    if not bands_in(given) or imports.were_dereddened(db, survey, import_id) in (None, now):
        return
    stored = bands_in(surveys.all_surveys(db)[survey].columns)
    if set(stored) <= set(bands_in(given)) and not imports.any_older(db, survey, import_id):
        return
    if now:
        problem = f"are dereddened, and those stored in {survey} are as their file gave them"
        fix = (
            "Import them all under a new --survey name: raw files with --deredden, and those that "
            "are dereddened already with --dereddened."
        )
    else:
        problem = f"are not known to be dereddened, and those stored in {survey} are"
        fix = (
            "Add --deredden, or --dereddened if they are dereddened already, or name another "
            "--survey."
        )
    raise AstroclustError(f"The magnitudes of {reading.name} {problem}. {fix}")
