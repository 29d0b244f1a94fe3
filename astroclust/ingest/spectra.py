"""Which stored spectra count, and which galaxies they belong to."""

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import blocks, galaxies, spectra, surveys
from astroclust.columns import Columns, take_rows
from astroclust.science.repeats import MATCH_ARCSEC, best_spectra, latest_spectra
from astroclust.sky import geometry

#: Spectra matched in one step, which bounds the memory.
_MATCHED_AT_ONCE = 100_000


def read_spectra(db: Database, ranges: np.ndarray | None = None) -> Columns:
    """The spectra in HEALPix index ranges (by default all), in sky order.

    Those that a later import has replaced are left out.
    """
    return latest_spectra(spectra.stored_spectra(db, ranges))


def count_changes(db: Database, import_id: int) -> tuple[int, int]:
    """How many of an import's spectra are of new galaxies, and how many correct a redshift."""
    stored = spectra.stored_spectra(db)
    is_new = stored["precedence"] == import_id
    new = take_rows(stored, is_new)
    old = best_spectra(latest_spectra(take_rows(stored, ~is_new)))
    twin = geometry.nearest_within(new["ra"], new["dec"], old["ra"], old["dec"], MATCH_ARCSEC / 60)
    same = np.ones(len(twin), bool)
    for name in ("z_spec", "z_spec_err"):
        before = np.append(old[name], np.nan)[twin]
        same &= (before == new[name]) | np.isnan(before) & np.isnan(new[name])
    corrects = ~same & (twin >= 0) | np.isin(new["id"], spectra.overruling_ids(db))
    return int(np.sum(~same & ~corrects)), int(corrects.sum())


def match_spectra(db: Database, survey: str) -> int:
    """Give each galaxy the spectrum at its position, unless it has a later redshift of its own.

    All matches are made afresh, so galaxies and spectra may come in any order. Gives their number.
    """
    found = best_spectra(read_spectra(db))
    matched = 0
    # The copies are no part of a galaxy's own values.
    with blocks.unwatched(db):
        spectra.detach_all(db, survey)
        for start in range(0, len(found["id"]), _MATCHED_AT_ONCE):
            part = take_rows(found, slice(start, start + _MATCHED_AT_ONCE))
            galaxy = galaxies.nearest_stored(db, survey, part["ra"], part["dec"], MATCH_ARCSEC)
            near = galaxy != ""
            matched += spectra.attach(db, survey, galaxy[near], take_rows(part, near))
    return matched


def match_all_surveys(db: Database) -> dict[str, int]:
    """Match the spectra to every photometric survey. Gives the number of matches in each."""
    stored = surveys.all_surveys(db).values()
    return {s.name: match_spectra(db, s.name) for s in stored if s.kind == "photometry"}
