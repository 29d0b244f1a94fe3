"""Importing galaxies, candidates and spectra from files, folders or tables."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from sqlite_utils import Database

from astroclust.catalog import galaxies, imports, spectra, surveys
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.errors import AstroclustError
from astroclust.ingest import files
from astroclust.ingest.extinction import DustCorrection, require_one_scale
from astroclust.ingest.rows import (
    CandidateIndex,
    merge_galaxy_rows,
    store_candidate_rows,
    store_galaxy_rows,
)
from astroclust.ingest.spectra import count_changes, match_all_surveys, match_spectra
from astroclust.ingest.tables import ColumnMap, TableImport, require_galaxies
from astroclust.ingest.transaction import Destination, ImportReport
from astroclust.photometry import Curves, filters_named
from astroclust.progress import Progress, silent

if TYPE_CHECKING:
    import pandas
    import pyarrow
    from astropy.table import Table

    Source: TypeAlias = str | os.PathLike[str] | Table | pandas.DataFrame | pyarrow.Table


def import_galaxies(
    source: "Source",
    *,
    survey: str | None = None,
    columns: ColumnMap = None,
    deredden: bool = False,
    dereddened: bool = False,
    filters: str | None = None,
    curves: Curves | None = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> ImportReport:
    """Add galaxies to a survey.

    Parameters
    ----------
    source
        A file, or a table of astropy, pandas or pyarrow. A folder goes to `register_galaxies`.
    survey
        The survey's name. The default is the only one stored.
    columns
        Our column names and the file's, as in ``{"mag_r": "rmag"}``, where they are not recognised.
    deredden
        Correct the magnitudes for Galactic extinction by the dust map. A table that has `ebv` or
        each band's extinction, or a known survey's raw magnitudes, is corrected unasked.
    dereddened
        The magnitudes are corrected already, whatever columns stand beside them.
    filters
        A preset, such as "sdss", "des" or "euclid". Needed only where the survey's name is not one.
    curves
        The filter of each band that no preset covers, as in ``{"r": "hsc-r", "j": "j.txt"}``: a
        known filter's name, or a file of wavelength (Å) and response.
    """
    if isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir():
        return register_galaxies(
            source,
            survey=survey,
            columns=columns,
            deredden=deredden,
            dereddened=dereddened,
            filters=filters,
            curves=curves,
            db=db,
            progress=progress,
        )
    read = partial(files.read, source, "galaxies", columns=columns, bands=list(curves or ()))
    reading = read()
    with open_catalog(db, create=True) as catalog:
        parts, reports = _parts(catalog, survey, filters, curves, reading.all_filters), []
        # SQLite's usual 2 MB of cache would send the index of ids to the disk and back.
        catalog.execute("PRAGMA cache_size = -64000")
        with writing(catalog):
            for cameras, into in parts.items():
                reading = read(cameras=cameras) if cameras else reading
                dust = DustCorrection.choose(
                    reading, into.filters, deredden=deredden, dereddened=dereddened
                )
                reports.append(_add_galaxies(catalog, reading, into, columns, dust, progress))
    return _as_one(reports)


def _add_galaxies(
    db: Database,
    reading: files.Reading,
    into: Destination,
    columns: ColumnMap,
    dust: DustCorrection,
    progress: Progress,
) -> ImportReport:
    """Store the galaxies, merge those listed twice, and match the stored spectra to them."""
    require_galaxies(reading, columns or {}, into.stored)
    job = TableImport(reading, "galaxies", into.name, columns, **dust.options())
    job.tally.notes += dust.notes(reading, into.filters)

    def store(import_id: int, batches: Iterable[files.Batch]) -> None:
        for batch in batches:
            corrected = replace(batch, columns=dust.applied(batch.columns, into.filters))
            store_galaxy_rows(db, into.name, import_id, corrected, reading, job.tally)
        merge_galaxy_rows(db, into.name, import_id, job.tally)
        require_one_scale(db, into.name, import_id, reading, dust)
        job.tally.note_matches(into.name, match_spectra(db, into.name))

    # Even a file that was imported before may name the survey's filters.
    surveys.ensure_survey(db, into.name, kind="photometry", filters=into.filters_name)
    return job.run(db, store, progress)


def _parts(
    db: Database,
    survey: str | None,
    filters: str | None,
    curves: Curves | None,
    presets: Sequence[str],
) -> dict[str | None, Destination]:
    """Where a table goes. One of the Legacy Surveys' south and north makes two surveys."""
    if len(presets) < 2 or (filters and filters_named(filters).name not in presets):
        return {None: Destination.of(db, survey, filters, curves, next(iter(presets), None))}
    name = Destination.of(db, survey, presets[0]).name.removesuffix("-north")
    names = name, f"{name.removesuffix('-south')}-north"
    return {p: Destination.of(db, n, None, curves, p) for n, p in zip(names, presets, strict=True)}


def _as_one(reports: list[ImportReport]) -> ImportReport:
    for north in reports[1:]:
        reports[0].notes.append(
            f"Other cameras observed {north.rows_read:,} northern galaxies, so they are in the "
            f"survey {north.survey}. Run `astroclust cluster` once for each --survey."
        )
    return reports[0]


def register_galaxies(
    source: str | os.PathLike[str],
    *,
    survey: str | None = None,
    columns: ColumnMap = None,
    deredden: bool = False,
    dereddened: bool = False,
    filters: str | None = None,
    curves: Curves | None = None,
    workers: int | None = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> ImportReport:
    """Make a folder of Parquet files, such as a HATS catalog, a survey that is read in place.

    Registering again replaces the list of files. Earlier runs stay valid if the files' content
    and the options are the same.

    Parameters
    ----------
    source
        The folder.
    survey, columns, deredden, dereddened, filters, curves
        As for `import_galaxies`.
    workers
        The number of processes that read the files. The default is one for each core.
    """
    # Imported here, so that importing a file does not wait for the process pool's modules.
    from astroclust.ingest.registration import open_folder, register_folder

    folder, reports = open_folder(source, columns or {}, list(curves or ())), []
    with open_catalog(db, create=True) as catalog:
        for cameras, into in _parts(catalog, survey, filters, curves, folder.all_filters()).items():
            correction = DustCorrection.choose(
                folder.read(), into.filters, deredden=deredden, dereddened=dereddened
            )
            reports.append(
                register_folder(
                    replace(folder, cameras=cameras),
                    catalog,
                    into,
                    correction=correction,
                    workers=workers,
                    progress=progress,
                )
            )
    return _as_one(reports)


def import_photoz(
    source: "Source",
    *,
    survey: str | None = None,
    columns: ColumnMap = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> ImportReport:
    """Attach photometric redshifts to stored galaxies, by id.

    Parameters
    ----------
    source
        A file or a table with `id`, `z_phot` and perhaps `z_phot_err`.
    survey, columns
        As for `import_galaxies`.
    """
    reading = files.read(
        source, "attachments", columns=columns, only=("id", "z_phot", "z_phot_err")
    )
    if "z_phot" not in {use.ours for use in reading.columns}:
        raise AstroclustError(f"{reading.name} has no z_phot. Name it with --column z_phot=NAME.")

    def store(import_id: int, batches: Iterable[files.Batch]) -> None:
        for batch in batches:
            with imports.keeping_replaced(catalog, "galaxies", import_id):
                job.tally.updated += galaxies.update_by_id(catalog, record.name, batch.columns)
        if not job.tally.updated:
            raise AstroclustError(f"No id in {reading.name} is that of a galaxy of {record.name}.")
        job.tally.skipped["no stored galaxy has the id"] = job.tally.read - job.tally.updated

    with open_catalog(db) as catalog:
        record = surveys.find_survey(catalog, survey)
        surveys.require_stored(record)
        job = TableImport(reading, "photoz", record.name, columns)
        return job.run(catalog, store, progress)


def import_candidates(
    source: "Source",
    *,
    columns: ColumnMap = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> ImportReport:
    """Add cluster candidates.

    Parameters
    ----------
    source
        A file or a table with positions. Columns that are not used are kept in `extra`.
    columns
        As for `import_galaxies`.
    """
    job = TableImport(
        files.read(source, "candidates", columns=columns), "candidates", None, columns
    )

    def store(import_id: int, batches: Iterable[files.Batch]) -> None:
        stored = CandidateIndex(catalog)
        for batch in batches:
            store_candidate_rows(catalog, import_id, batch, stored, job.tally, file=job.reading)

    with open_catalog(db, create=True) as catalog:
        return job.run(catalog, store, progress)


def import_spectra(
    source: "Source",
    *,
    columns: ColumnMap = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> ImportReport:
    """Add spectroscopic redshifts, and match them to the galaxies of every survey.

    A spectrum replaces any redshift that an earlier import gave within 2 arcsec of it.

    Parameters
    ----------
    source
        A file or a table with positions, and `z_spec` or `cz` in km/s.
    columns
        As for `import_galaxies`.
    """
    job = TableImport(files.read(source, "spectra", columns=columns), "spectra", None, columns)
    tally = job.tally

    def store(import_id: int, batches: Iterable[files.Batch]) -> None:
        for batch in batches:
            spectra.store_spectra(catalog, import_id, batch.columns)
        for survey, matched in match_all_surveys(catalog).items():
            tally.note_matches(survey, matched)
        tally.added, tally.updated = count_changes(catalog, import_id)
        tally.skipped["already stored"] = tally.read - tally.added - tally.updated
        if tally.updated:
            tally.notes.append(f"{tally.updated:,} redshifts replace those imported earlier.")

    with open_catalog(db, create=True) as catalog:
        return job.run(catalog, store, progress)
