"""The import of a file or a Table, and the checks that it passes against the catalog."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import candidates, surveys
from astroclust.catalog.database import writing
from astroclust.errors import AstroclustError
from astroclust.ingest import files
from astroclust.ingest.rows import (
    merge_galaxy_rows,
    store_galaxy_rows,
)
from astroclust.ingest.transaction import Import, ImportReport
from astroclust.photometry import bands_in
from astroclust.progress import Progress, silent
from astroclust.sky import pixels

#: Our column names and the file's, as `--column` gives them.
ColumnMap = Mapping[str, str] | None
#: Rows in one pixel of `_PLACE_ORDER`, of which matching by position compares every pair.
MOST_AT_ONE_PLACE = 1_000
#: The HEALPix order of pixels 6 arcsec wide.
_PLACE_ORDER = 15
#: Columns that lists of clusters have, and lists of galaxies do not.
_OF_CLUSTERS = re.compile(
    r"iau_?name|det_?id|(cluster|candidate)(_?name)?|mcxc|[34]xmm|psz2|richness|lambda|n_?gals?"
    r"|[mlrfy]_?[25]00.*|fx|lx|ep_8_flux|ml_flux|z_known|position_err_arcsec",
    re.IGNORECASE,
)


class TableImport(Import):
    """The import of one table, which is read in batches."""

    reading: files.Reading

    def __init__(
        self, reading: files.Reading, kind: str, survey: str | None, columns: ColumnMap, **more: Any
    ) -> None:
        super().__init__(
            kind=kind,
            source=Path(reading.name).name,
            survey=survey,
            sha256=reading.sha256,
            options={"columns": dict(columns or {}), **more},
            reading=reading,
        )

    def run(
        self, db: Database, store: Callable[[int, Iterable[files.Batch]], None], progress: Progress
    ) -> ImportReport:
        """Call `store` with the import's id and the checked batches, unless it is a repeat."""
        with writing(db):
            if earlier := self.earlier(db):
                self.tally.read = earlier["rows_read"]
                self.tally.notes.append("This was imported before, so nothing is added.")
            else:
                with self.transaction(db) as import_id:
                    store(import_id, self._batches(db, progress))
        return self.report(self.reading.name)

    def notes(self) -> list[str]:
        return [*self.reading.notes, *super().notes()]

    def _batches(self, db: Database, progress: Progress) -> Iterator[files.Batch]:
        for batch in self.reading.batches():
            # Photo-z are attached by id, so their positions are not used.
            if self.kind != "photoz":
                require_spread(batch, self.reading)
                if not self.tally.read:
                    require_degrees(db, batch, self.reading)
            yield batch
            self.tally.read += len(batch.lines)
            progress(f"Importing {self.kind}", self.tally.read, self.reading.rows)


def import_velocities(
    reading: files.Reading, db: Database, *, survey: str, columns: ColumnMap
) -> ImportReport:
    """Store a list of galaxies with velocities as a survey of its own."""
    job = TableImport(reading, "velocities", survey, columns)

    def store(import_id: int, batches: Iterable[files.Batch]) -> None:
        surveys.ensure_survey(db, survey, kind="velocities", filters=None)
        for batch in batches:
            store_galaxy_rows(db, survey, import_id, batch, reading, job.tally)
        merge_galaxy_rows(db, survey, import_id, job.tally)

    return job.run(db, store, silent)


def require_galaxies(
    reading: files.Reading, given: Mapping[str, str], survey: surveys.SurveyRecord | None
) -> None:
    """Refuse a list of clusters. Without magnitudes, a table must give no sign of being one."""
    ours = {use.ours for use in reading.columns}
    if any(name.lower().startswith("mag_") for name in (*ours, *given)):
        return
    signs = [label for label in reading.ignored if _OF_CLUSTERS.fullmatch(label)]
    adds_nothing = ours <= {"id", "ra", "dec"} and survey and bands_in(survey.columns)
    if signs or adds_nothing:
        raise AstroclustError(
            f"{reading.name} has no magnitudes{f', and a column {signs[0]}' if signs else ''}. "
            "For clusters, use `astroclust import candidates`. For galaxies, name a band with "
            "--column mag_r=NAME, or say that there is none with --column mag_r=none."
        )


def require_spread(batch: files.Batch, reading: files.Reading) -> None:
    """Refuse a pile of rows at one position, as where 0, 0 stands for unknown."""
    places = pixels.pixel_of(batch.columns["ra"], batch.columns["dec"], _PLACE_ORDER)
    distinct, counts = np.unique(places, return_counts=True)
    if counts.max() > MOST_AT_ONE_PLACE:
        line = batch.lines[np.argmax(places == distinct[counts.argmax()])]
        raise AstroclustError(
            f"{reading.name}, {reading.place} {line}: "
            f"{counts.max():,} rows lie within a few arcsec of this one; the limit is "
            f"{MOST_AT_ONE_PLACE:,}. Check --column ra and --column dec, and leave the position "
            "empty where it is unknown."
        )


def require_degrees(db: Database, batch: files.Batch, reading: files.Reading) -> None:
    """Refuse an RA of no stated unit that meets the catalog's sky only if it is in hours."""
    ra, dec = batch.columns["ra"], batch.columns["dec"]
    if not reading.ra_may_be_hours:
        return
    stored = candidates.read_candidates(db)
    covered = np.concatenate(
        [pixels.pixel_of(stored["ra"], stored["dec"], pixels.CELL_ORDER)]
        + [surveys.cells_of(db, name) for name in surveys.all_surveys(db)]
    )
    as_degrees, as_hours = (
        np.isin(pixels.pixel_of(k * ra % 360, dec, pixels.CELL_ORDER), covered).mean()
        for k in (1, 15)
    )
    if as_hours > 0.5 and not as_degrees:
        raise reading.hours_error("the rows meet the catalog's sky only if they are hours")
