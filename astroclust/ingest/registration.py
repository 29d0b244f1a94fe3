"""Registering a survey where it lies. Every row is read and checked once; none is copied."""

import hashlib
import os
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from dataclasses import astuple, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from astropy.table import Table
from sqlite_utils import Database

from astroclust.catalog import imports, partitions, surveys
from astroclust.catalog.database import writing
from astroclust.catalog.rows import to_json
from astroclust.columns import concatenate
from astroclust.errors import AstroclustError
from astroclust.ingest import extinction, files, unit_checks
from astroclust.ingest.file_scan import NOT_UNIQUE, Scan, ScanOptions, scan_file
from astroclust.ingest.partition_reader import read_entries
from astroclust.ingest.partitions import Layout, find_layout
from astroclust.ingest.transaction import Destination, Import, ImportReport
from astroclust.progress import Progress
from astroclust.science.repeats import merge_repeats
from astroclust.sky import pixels
from astroclust.workers import run_jobs

#: Ids are compared between files in full up to this many, and beyond it in a fair sample. Our own
#: choice, which bounds the memory.
_IDS_COMPARED = 2_000_000


@dataclass(frozen=True)
class Folder:
    """A folder whose columns are matched to ours and whose rows are still to be read."""

    #: The path as given.
    name: str
    layout: Layout
    #: The --column options that read every file alike.
    columns: dict[str, str]
    #: The bands that --filter names.
    bands: list[str]
    #: The first file that has rows.
    first: files.Reading
    #: The preset whose rows are read, where the folder holds those of two.
    cameras: str | None = None

    def read(self, path: str | Path) -> files.Reading:
        return files.read(
            self.layout.folder / path,
            "galaxies",
            columns=self.columns,
            bands=self.bands,
            cameras=self.cameras,
        )

    def all_filters(self) -> list[str]:
        """The presets through which the rows of all files were observed."""
        producer = self.first.producer
        if not (producer and producer.other_filters):
            return list(self.first.all_filters)
        found = {name for path in self.layout.paths for name in self.read(path).all_filters}
        return sorted(found, key=lambda name: name != producer.filters)

    def of(self, cameras: str | None) -> "Folder":
        """The galaxies that were observed through one preset, or with None all."""
        part = replace(self, cameras=cameras)
        return replace(part, first=part.read(self.first.name)) if cameras else self


def open_folder(
    source: str | os.PathLike[str], given: Mapping[str, str], bands: list[str]
) -> Folder:
    """Find the files, and match the columns of the first. `given` holds the --column options."""
    layout = find_layout(Path(source).expanduser().resolve())
    mapping = layout.columns | {ours.strip().lower(): theirs for ours, theirs in given.items()}
    for path in layout.paths:
        reading = files.read(layout.folder / path, "galaxies", columns=mapping, bands=bands)
        if reading.rows:
            break
    else:
        raise AstroclustError(f"The Parquet files of {layout.folder} have no rows.")
    # A small patch of sky in degrees can look like a whole sky in hours or radians, so the unit
    # is judged for the whole folder, in `_require_degrees`, and not file by file.
    for use in reading.columns:
        if use.ours == "ra" and use.how == "degrees":
            mapping["ra"] = f"{use.theirs}:deg"
    return Folder(os.fspath(source), layout, mapping, bands, reading)


def register_folder(
    folder: Folder,
    db: Database,
    survey: Destination,
    *,
    correction: extinction.DustCorrection,
    workers: int | None,
    progress: Progress,
) -> ImportReport:
    """Check and index every file, and then record the survey in one transaction."""
    first = folder.first
    _require_free(survey.stored)
    unit_checks.require_galaxies(first, folder.columns, survey.stored)
    options = ScanOptions(
        folder=folder.layout.folder,
        columns=folder.columns,
        bands=folder.bands,
        cameras=folder.cameras,
        first_name=first.name,
        first_columns=first.columns,
    )
    scans = _scan_all(options, folder.layout.paths, workers, progress)
    unit_notes = _require_degrees(db, folder, scans)
    job = Import(
        kind="galaxies",
        source=options.folder.name,
        survey=survey.name,
        sha256=_sha256(sorted(scan.file.sha256 for scan in scans)),
        options={"columns": folder.columns, **correction.options()},
        reading=first,
    )
    job.tally.added = sum(scan.n_galaxies for scan in scans)
    job.tally.read = job.tally.added + sum(len(scan.file.repeats) for scan in scans)
    job.tally.notes += [
        *unit_notes,
        *_file_notes(scans),
        *correction.notes(first, survey.filters),
        f"Registered {len(scans):,} files. They are read in place: keep them there.",
    ]
    with writing(db):
        # Another command may have filled the survey while the files were read.
        _require_free(surveys.filled_survey(db, survey.name))
        # Going back to an earlier folder is a new import, which makes the runs between stale.
        if (same := job.earlier(db)) and same["id"] == imports.latest_of(db, survey.name):
            job.id = same["id"]
        with job.transaction(db) as import_id:
            partitions.begin_registration(db, survey.name, str(options.folder), survey.filters_name)
            for number, scan in enumerate(scans):
                partitions.add_file(db, survey.name, import_id, number, scan.file, scan.spans)
            known = set[str]().union(*(scan.known for scan in scans))
            known = {name for name in known if not name.startswith(extinction.EXTINCTION)}
            uses = [astuple(use) for use in first.columns]
            partitions.finish_registration(
                db,
                survey.name,
                columns=[
                    "id",
                    *dict.fromkeys(use.ours for use in first.columns if use.ours in known),
                ],
                n_galaxies=job.tally.added,
                revision=_sha256(
                    [job.sha256, uses, *correction.options().values(), survey.filters_name]
                ),
            )
            if merged := _count_repeats(db, survey.name, scans):
                job.tally.merged = merged
                job.tally.added -= merged
                partitions.discount_repeats(db, survey.name, merged)
    return job.report(folder.name)


def _require_degrees(db: Database, folder: Folder, scans: list[Scan]) -> list[str]:
    """Ask of the whole folder what an import asks of one file whose RA has no unit. Gives notes."""
    if any(scan.is_in_place for scan in scans):
        return []
    next(folder.first.batches(), None)
    if not folder.first.ra_may_be_hours:
        return []
    ra_name = next(use.theirs for use in folder.first.columns if use.ours == "ra")
    sample = concatenate([scan.positions for scan in scans])
    table = Table({ra_name: sample["ra"], "dec": sample["dec"]})
    reading = files.read(table, "galaxies", columns={"ra": ra_name, "dec": "dec"})
    try:
        for batch in reading.batches():
            unit_checks.require_degrees(db, batch, reading)
    except AstroclustError as error:
        raise AstroclustError(folder.name + str(error).removeprefix(reading.name)) from None
    return reading.notes


def _count_repeats(db: Database, name: str, scans: list[Scan]) -> int:
    """How many rows repeat a galaxy under another id. They are merged whenever they are read."""
    cells, n_files = np.unique(np.concatenate([s.spans["cell"] for s in scans]), return_counts=True)
    suspect = np.unique(np.concatenate([cells[n_files > 1], *(scan.crowded for scan in scans)]))
    tiles = pixels.coarsen(suspect, pixels.CELL_ORDER, pixels.TILE_ORDER)
    survey, merged = surveys.all_surveys(db)[name], 0
    for piece in filter(len, np.split(suspect, 1 + np.flatnonzero(np.diff(tiles)))):
        found = read_entries(db, survey, pixels.index_ranges(piece, pixels.CELL_ORDER))
        merged += len(found["id"]) - len(np.unique(merge_repeats(found)[1]))
    return merged


def _sha256(value: object) -> str:
    return hashlib.sha256(to_json(value).encode()).hexdigest()


def _require_free(survey: surveys.SurveyRecord | None) -> None:
    if survey and not survey.is_registered:
        raise AstroclustError(
            f"The galaxies of {survey.name} are stored in the catalog, so a folder cannot be "
            "registered under that name. Choose another with --survey."
        )


def _scan_all(
    options: ScanOptions, paths: list[str], workers: int | None, progress: Progress
) -> list[Scan]:
    scans: dict[int, Scan] = {}
    ids = _IdSample()
    work = partial(scan_file, options)
    with closing(run_jobs(work, paths, workers=workers)) as results:
        for number, scan in results:
            ids.add(scan.id_hashes, number)
            scan.id_hashes = np.empty(0, np.uint64)
            scans[number] = scan
            progress("Registering files", len(scans), len(paths))
    ids.compare()
    if ids.clash:
        one, other = (options.folder / paths[number] for number in ids.clash)
        raise AstroclustError(
            f"{one} and {other} have an id in common. If one is a copy or a margin of the other, "
            f"move it out of the folder. {NOT_UNIQUE}"
        )
    return [scans[number] for number in range(len(paths))]


class _IdSample:
    """The ids with the least hashes. A repeated id is in it either every time or never."""

    def __init__(self) -> None:
        self.hashes, self.files = [np.empty(0, np.uint64)], [np.empty(0, np.int32)]
        self.limit = np.uint64(2**64 - 1)
        self.size = 0
        #: Two files that share an id.
        self.clash: list[int] = []

    def add(self, hashes: np.ndarray, file: int) -> None:
        self.hashes.append(hashes[hashes <= self.limit])
        self.files.append(np.full(len(self.hashes[-1]), file, np.int32))
        self.size += len(self.hashes[-1])
        if self.size > 1.5 * _IDS_COMPARED:
            self.compare()

    def compare(self) -> None:
        hashes = np.concatenate(self.hashes)
        order = np.argsort(hashes, kind="stable")
        hashes, numbers = hashes[order], np.concatenate(self.files)[order]
        for place in np.flatnonzero(hashes[1:] == hashes[:-1])[:1]:
            self.clash = sorted(numbers[place : place + 2].tolist())
        if len(hashes) > _IDS_COMPARED:
            self.limit = hashes[_IDS_COMPARED - 1]
        self.hashes, self.files = [hashes[:_IDS_COMPARED]], [numbers[:_IDS_COMPARED]]
        self.size = len(self.hashes[0])


def _file_notes(scans: list[Scan]) -> list[str]:
    """The counts over all files, and the notes of the first file that has any."""
    counts = sum((scan.counts for scan in scans), Counter[str]())
    notes = [f"{what}: {count:,}." for what, count in counts.items()]
    if noted := [scan for scan in scans if scan.notes]:
        notes += noted[0].notes
    if len(noted) > 1:
        notes.append(f"{len(noted) - 1:,} more files have such notes.")
    return notes
