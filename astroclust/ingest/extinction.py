"""Correcting magnitudes for extinction, and keeping corrected and raw ones in separate surveys."""

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import magnitudes, surveys
from astroclust.columns import Columns, ReadColumns
from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest import files
from astroclust.photometry import FILTERS, Filters, bands_in


def dereddened(columns: ReadColumns, filters: Filters) -> Columns:
    """The magnitudes, less the extinction that `ebv` implies."""
    return {
        name: columns[name] - filters.extinction[band] * columns["ebv"]
        for name, band in _bands_by_column(columns, filters).items()
    }


def _bands_by_column(columns: ReadColumns, filters: Filters) -> dict[str, str]:
    bands = {f"mag_{band}": band for band in bands_in(columns)}
    if "mag_total" in columns:
        bands["mag_total"] = filters.total_band
    return bands


def deredden_checked(batch: files.Batch, filters: Filters | None, reading: files.Reading) -> None:
    """Correct a batch's magnitudes in place, or say what that would need."""
    source = reading.name
    if reading.dereddened:
        raise UsageError(f"The magnitudes of {source} are dereddened already: drop --deredden.")
    if filters is None:
        choices = ", ".join(known.name for known in FILTERS)
        raise UsageError(f"Dereddening needs the survey's filters: add --filters ({choices}).")
    if "ebv" not in batch.columns:
        raise AstroclustError(f"{source} has no ebv to deredden by. Use --column ebv=NAME.")
    ebv = batch.columns["ebv"]
    if np.isnan(ebv).any():
        line = batch.lines[np.isnan(ebv)][0]
        raise AstroclustError(f"{source}, {reading.place} {line}: there is no ebv to deredden by.")
    for name, band in _bands_by_column(batch.columns, filters).items():
        if band not in filters.extinction:
            raise AstroclustError(
                f"{source}: the extinction of band {band} in {filters.name} is not known. "
                f"Leave it out with --column {name}=none."
            )
    batch.columns.update(dereddened(batch.columns, filters))


def unused_ebv_notes(reading: files.Reading, *, deredden: bool) -> list[str]:
    """A note if raw magnitudes stay raw although the table gives the reddening."""
    if deredden or reading.dereddened or all(use.ours != "ebv" for use in reading.columns):
        return []
    return ["Magnitudes are as given; --deredden would apply ebv."]


def require_one_scale(
    db: Database, survey: str, import_id: int, reading: files.Reading, *, deredden: bool
) -> None:
    """Refuse an import that has left raw magnitudes beside dereddened ones."""
    given = {use.ours: use.theirs for use in reading.columns}
    now = deredden or reading.dereddened
    if not bands_in(given) or magnitudes.were_dereddened(db, survey, import_id) in (None, now):
        return
    stored = bands_in(surveys.all_surveys(db)[survey].columns)
    if set(stored) <= set(bands_in(given)) and not magnitudes.any_older(db, survey, import_id):
        return
    if now:
        problem = f"are dereddened, and those stored in {survey} are as their file gave them"
        fix = (
            "Import them all under a new --survey name: raw files with --deredden, and those that "
            "are dereddened already with --column mag_r=NAME:dered."
        )
    else:
        band = f"mag_{bands_in(given)[0]}"
        problem = f"are not known to be dereddened, and those stored in {survey} are"
        fix = (
            "Add --deredden, or name another --survey; or, if they are dereddened already, say "
            f"{files.option(band, given[band] + ':dered')}."
        )
    raise AstroclustError(f"The magnitudes of {reading.name} {problem}. {fix}")
