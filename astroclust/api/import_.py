"""Importing galaxies, candidates and spectra from files or tables."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from sqlite_utils import Database

from astroclust.catalog import galaxies, imports, replaced, spectra, surveys
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest import files, unit_checks
from astroclust.ingest.extinction import dereddened, require_one_scale
from astroclust.ingest.rows import Tally, merge_galaxy_rows, store_candidate_rows, store_galaxy_rows
from astroclust.ingest.spectra import count_changes, match_spectra
from astroclust.photometry import filters_named, filters_of
from astroclust.progress import Progress, silent

if TYPE_CHECKING:
    from astropy.table import Table

    Source: TypeAlias = str | os.PathLike[str] | Table

ColumnMap = Mapping[str, str] | None


@dataclass(frozen=True, kw_only=True)
class ImportReport:
    """What an import did."""

    source: str
    kind: str
    survey: str | None
    rows_read: int
    rows_added: int
    rows_updated: int
    #: For each column: our name, the file's name, and how it was read.
    columns: list[tuple[str, str, str]]
    ignored: list[str]
    #: What was skipped, and why.
    notes: list[str]


@dataclass
class _Import:
    """An import under way."""

    reading: files.Reading
    kind: str
    survey: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    progress: Progress = silent
    tally: Tally = field(default_factory=Tally)
    id: int | None = None

    @contextmanager
    def transaction(self, db: Database) -> Iterator[None]:
        record = {
            "kind": self.kind,
            "source": Path(self.reading.name).name,
            "sha256": self.reading.sha256,
            "survey": self.survey,
            "options": self.options,
        }
        with writing(db):
            if earlier := imports.earlier_import(db, record):
                self.tally.read = earlier["rows_read"]
                self.tally.notes.append("This was imported before, so nothing is added.")
            else:
                self.id = imports.begin_import(db, record)
            yield
            if self.id is not None:
                report = self.report()
                kept = ("rows_read", "rows_added", "rows_updated", "columns", "notes")
                imports.finish_import(db, self.id, {key: getattr(report, key) for key in kept})

    def batches(self, db: Database) -> Iterator[tuple[int, files.Batch]]:
        """The import's id with each batch; none if the input is already in the catalog."""
        if self.id is None:
            return
        for batch in self.reading.batches():
            if self.kind != "photoz":
                unit_checks.require_spread(batch, self.reading)
                if not self.tally.read:
                    unit_checks.require_degrees(db, batch, self.reading)
            yield self.id, batch
            self.tally.read += len(batch.lines)
            self.progress(f"Importing {self.kind}", self.tally.read, self.reading.rows)

    def report(self) -> ImportReport:
        return ImportReport(
            source=self.reading.name,
            kind=self.kind,
            survey=self.survey,
            rows_read=self.tally.read,
            rows_added=self.tally.added,
            rows_updated=self.tally.updated,
            columns=[astuple(use) for use in self.reading.columns],
            ignored=list(self.reading.ignored),
            notes=[*self.reading.notes, *self.tally.all_notes()],
        )


def import_galaxies(
    source: "Source",
    *,
    survey: str | None = None,
    columns: ColumnMap = None,
    deredden: bool = False,
    filters: str | None = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> ImportReport:
    """Add galaxies to a survey, by default the only one stored.

    `columns` maps our column names to the file's. `deredden` corrects the magnitudes by `ebv`.
    `filters` (sdss, decam or ps1) is needed only where the survey's name does not tell them.
    A folder of Parquet files is registered where it lies, as by `register_galaxies`.
    """
    if isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir():
        from astroclust.ingest.registration import register_galaxies

        return register_galaxies(
            source,
            survey=survey,
            columns=columns,
            deredden=deredden,
            filters=filters,
            db=db,
            progress=progress,
        )
    reading = files.read(source, "galaxies", columns=columns)
    with open_catalog(db, create=True) as catalog:
        if survey is None and not surveys.all_surveys(catalog):
            raise UsageError("Name the survey with --survey: sdss, s82, des, ps1 or your own.")
        name = survey_name(survey) if survey else surveys.find_survey(catalog, None).name
        stored = surveys.filled_survey(catalog, name)
        unit_checks.require_galaxies(reading, columns or {}, stored)
        chosen = filters or (stored and stored.filters)
        system = filters_named(chosen) if chosen else filters_of(name)
        options = {"columns": dict(columns or {}), "deredden": deredden}
        job = _Import(reading, "galaxies", name, options, progress)
        with job.transaction(catalog):
            surveys.ensure_survey(
                catalog, name, kind="photometry", filters=system.name if system else None
            )
            for import_id, batch in job.batches(catalog):
                if deredden:
                    batch.columns.update(dereddened(batch, system, reading))
                store_galaxy_rows(catalog, name, import_id, batch, reading, job.tally)
            if job.id is not None:
                merge_galaxy_rows(catalog, name, job.id, job.tally)
                require_one_scale(catalog, name, job.id, reading, deredden=deredden)
                job.tally.note_matches(name, match_spectra(catalog, name))
            has_ebv = any(use.ours == "ebv" for use in reading.columns)
            if has_ebv and not (deredden or reading.dereddened):
                job.tally.notes.append("Magnitudes are as given; --deredden would apply ebv.")
    return job.report()


def import_velocities(
    reading: files.Reading, catalog: Database, *, survey: str, columns: ColumnMap
) -> ImportReport:
    """Store a list of galaxies with velocities as a survey of its own."""
    job = _Import(reading, "velocities", survey, {"columns": dict(columns or {})})
    with job.transaction(catalog):
        surveys.ensure_survey(catalog, survey, kind="velocities", filters=None)
        for import_id, batch in job.batches(catalog):
            store_galaxy_rows(catalog, survey, import_id, batch, reading, job.tally)
        if job.id is not None:
            merge_galaxy_rows(catalog, survey, job.id, job.tally)
    return job.report()


def import_photoz(
    source: "Source",
    *,
    survey: str | None = None,
    columns: ColumnMap = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> ImportReport:
    """Attach photometric redshifts to stored galaxies, by id."""
    reading = files.read(source, "attachments", columns=columns)
    names = [use.ours for use in reading.columns if use.ours in ("z_phot", "z_phot_err")]
    if "z_phot" not in names:
        raise AstroclustError(f"{reading.name} has no z_phot. Name it with --column z_phot=NAME.")
    with open_catalog(db) as catalog:
        name = surveys.find_survey(catalog, survey).name
        job = _Import(reading, "photoz", name, {"columns": dict(columns or {})}, progress)
        with job.transaction(catalog):
            for import_id, batch in job.batches(catalog):
                values = {key: batch.columns[key] for key in ("id", *names)}
                with replaced.remembering(catalog, "galaxies", import_id):
                    job.tally.updated += galaxies.update_by_id(catalog, name, values)
            if job.id is not None:
                if not job.tally.updated:
                    raise AstroclustError(f"No id in {reading.name} is that of a galaxy of {name}.")
                job.tally.skipped["no stored galaxy has the id"] = (
                    job.tally.read - job.tally.updated
                )
                surveys.record_change(catalog, name, cause=reading.sha256, columns=names)
    return job.report()


def import_candidates(
    source: "Source",
    *,
    columns: ColumnMap = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> ImportReport:
    """Add cluster candidates. Columns that astroclust does not use are kept in `extra`."""
    reading = files.read(source, "candidates", columns=columns)
    job = _Import(reading, "candidates", None, {"columns": dict(columns or {})}, progress)
    with open_catalog(db, create=True) as catalog, job.transaction(catalog):
        for import_id, batch in job.batches(catalog):
            store_candidate_rows(catalog, import_id, batch, job.tally, file=reading)
    return job.report()


def import_spectra(
    source: "Source",
    *,
    columns: ColumnMap = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> ImportReport:
    """Add spectroscopic redshifts, and match them to the galaxies of every survey.

    A spectrum replaces any redshift that an earlier import gave within 2 arcsec of it.
    """
    reading = files.read(source, "spectra", columns=columns)
    job = _Import(reading, "spectra", None, {"columns": dict(columns or {})}, progress)
    with open_catalog(db, create=True) as catalog, job.transaction(catalog):
        for import_id, batch in job.batches(catalog):
            spectra.store_spectra(catalog, import_id, batch.columns)
        if job.id is not None:
            tally = job.tally
            for survey in surveys.all_surveys(catalog).values():
                if survey.kind == "photometry":
                    tally.note_matches(survey.name, match_spectra(catalog, survey.name))
            tally.added, tally.updated = count_changes(catalog, job.id)
            tally.skipped["already stored"] = tally.read - tally.added - tally.updated
            if tally.updated:
                tally.notes.append(f"{tally.updated:,} redshifts replace those imported earlier.")
    return job.report()


def survey_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .+-]{0,79}", name):
        raise UsageError(f"A survey's name is up to 80 letters, digits or ._+-, not {name!r}.")
    return name.lower()
