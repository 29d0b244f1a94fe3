"""Registering a survey where it lies. Every row is read and checked once; none is copied."""

import hashlib
import os
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from astropy.table import Table
from sqlite_utils import Database

from astroclust.catalog import imports, partitions, surveys
from astroclust.catalog.database import writing
from astroclust.catalog.galaxies import SAME_ID_ARCSEC
from astroclust.catalog.rows import to_json
from astroclust.columns import Columns, concatenate
from astroclust.errors import AstroclustError
from astroclust.ingest import extinction, files, tables
from astroclust.ingest.partition_reader import (
    FolderLayout,
    find_layout,
    pixel_named_by,
    read_entries,
)
from astroclust.ingest.rows import galaxy_ids
from astroclust.ingest.transaction import Destination, Import, ImportReport
from astroclust.progress import Progress
from astroclust.science.repeats import merge_repeats, same_galaxy
from astroclust.sky import geometry, pixels
from astroclust.workers import run_jobs

#: To bound the memory, ids are compared between files up to this many, and then in a fair sample.
_IDS_COMPARED = 2_000_000
NOT_UNIQUE = "If ids are not unique, --column id=none names the galaxies by position."
#: Positions that were rounded after partitioning put a few rows over a pixel's edge. A file may
#: have this share of them.
_STRAY_SHARE = 0.01
#: Rows that a file gives to the check of the whole folder's unit of RA.
_POSITIONS_SAMPLED = 20


@dataclass
class FileScan:
    """What one file holds."""

    file: partitions.SurveyFile
    #: For each `cell` of the sky, the `start_row` and `stop_row` between which its galaxies lie.
    spans: Columns
    n_galaxies: int = 0
    #: The columns that have any value.
    known: set[str] = field(default_factory=set)
    id_hashes: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    #: The cells that hold a galaxy which the file lists under two ids.
    crowded: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    #: The `ra` and `dec` of a few galaxies, the outermost among them.
    positions: Columns = field(default_factory=dict)
    #: Whether the galaxies lie in the pixel that the path names, which proves their units.
    is_in_place: bool = False


@dataclass(frozen=True)
class Folder:
    """A folder whose columns are matched to ours and whose rows are still to be read."""

    #: The path as given.
    name: str
    layout: FolderLayout
    #: The --column options that read every file alike.
    columns: dict[str, str]
    #: The bands that --filter names.
    bands: list[str]
    #: The first file that has galaxies. Every other must have its columns.
    first_path: str
    #: The preset whose rows are read, where the folder holds those of two.
    cameras: str | None = None
    #: The column of RA, if the first file leaves it open that it is in hours.
    doubtful_ra: str = ""

    def read(self, path: str | None = None) -> files.Reading:
        """Open a file, by default the first."""
        file = self.layout.folder / (path or self.first_path)
        return files.read(
            file, "galaxies", columns=self.columns, bands=self.bands, cameras=self.cameras
        )

    def all_filters(self) -> list[str]:
        """The presets through which the rows of all files were observed."""
        if not (producer := self.read().producer):
            return []
        paths = self.layout.paths if producer.other_filters else [self.first_path]
        found = {name for path in paths for name in self.read(path).all_filters}
        return sorted(found, key=lambda name: name != producer.filters)


def open_folder(
    source: str | os.PathLike[str], given: Mapping[str, str], bands: list[str]
) -> Folder:
    """Find the files, and match the columns of the first. `given` holds the --column options."""
    layout = find_layout(Path(source).expanduser().resolve())
    mapping = layout.columns | {ours.strip().lower(): theirs for ours, theirs in given.items()}
    for path in layout.paths:
        folder = Folder(os.fspath(source), layout, mapping, bands, path)
        reading = folder.read()
        if reading.rows and next(reading.batches(is_part=True), None):
            break
    else:
        raise AstroclustError(f"The Parquet files of {layout.folder} have no usable rows.")
    # A small patch of sky in degrees can look like a whole sky in hours or radians, so the unit
    # is judged for the whole folder, in `_require_degrees`, and not file by file.
    ra = next(use for use in reading.columns if use.ours == "ra")
    if ra.how == "degrees":
        mapping["ra"] = f"{ra.theirs}:deg"
    return replace(folder, doubtful_ra=ra.theirs if reading.ra_may_be_hours else "")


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
    first = folder.read()
    _require_free(survey.stored)
    tables.require_galaxies(first, folder.columns, survey.stored)
    scans = _scan_all(folder, first.columns, workers, progress)
    unit_notes = _require_degrees(db, folder, scans)
    job = Import(
        kind="galaxies",
        source=folder.layout.folder.name,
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
            partitions.begin_registration(
                db, survey.name, str(folder.layout.folder), survey.filters_name
            )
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


def _require_degrees(db: Database, folder: Folder, scans: list[FileScan]) -> list[str]:
    """Ask of the whole folder what an import asks of one file whose RA has no unit. Gives notes."""
    if not (ra_name := folder.doubtful_ra) or any(scan.is_in_place for scan in scans):
        return []
    sample = concatenate([scan.positions for scan in scans])
    table = Table({ra_name: sample["ra"], "dec": sample["dec"]})
    reading = files.read(table, "galaxies", columns={"ra": ra_name, "dec": "dec"})
    try:
        for batch in reading.batches():
            tables.require_degrees(db, batch, reading)
    except AstroclustError as error:
        raise AstroclustError(folder.name + str(error).removeprefix(reading.name)) from None
    return reading.notes


def _count_repeats(db: Database, name: str, scans: list[FileScan]) -> int:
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
    folder: Folder, columns: list[files.ColumnUse], workers: int | None, progress: Progress
) -> list[FileScan]:
    scans: dict[int, FileScan] = {}
    ids, paths = _IdSample(), folder.layout.paths
    work = partial(scan_file, folder, columns)
    with closing(run_jobs(work, paths, workers=workers)) as results:
        for number, scan in results:
            ids.add(scan.id_hashes, number)
            scan.id_hashes = np.empty(0, np.uint64)
            scans[number] = scan
            progress("Registering files", len(scans), len(paths))
    ids.compare()
    if ids.clash:
        one, other = (folder.layout.folder / paths[number] for number in ids.clash)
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


def _file_notes(scans: list[FileScan]) -> list[str]:
    """The counts over all files, and the notes of the first file that has any."""
    counts = sum((scan.counts for scan in scans), Counter[str]())
    notes = [f"{what}: {count:,}." for what, count in counts.items()]
    if noted := [scan for scan in scans if scan.notes]:
        notes += noted[0].notes
    if len(noted) > 1:
        notes.append(f"{len(noted) - 1:,} more files have such notes.")
    return notes


def scan_file(folder: Folder, columns: list[files.ColumnUse], name: str, threads: int) -> FileScan:
    """Check every row as an import would, and index the galaxies. It uses one thread."""
    path, reading = folder.layout.folder / name, folder.read(name)
    status, sha256 = path.stat(), reading.sha256
    file = partitions.SurveyFile(name, status.st_size, status.st_mtime_ns, sha256, [])
    scan = FileScan(file, dict.fromkeys(("cell", "start_row", "stop_row"), np.empty(0, np.int64)))
    if reading.rows is None or reading.place != "row":
        raise AstroclustError(f"{path} is not a Parquet file.")
    if not reading.rows:
        return scan
    if reading.columns != columns:
        uses = sorted({use.ours for use in set(reading.columns) ^ set(columns)})
        raise AstroclustError(
            f"{path} and {folder.first_path} differ in "
            f"{', '.join(uses) or 'the order of their columns'}. "
            "All the files of a survey need the same columns."
        )
    parts, measured = [], []
    for batch in reading.batches(is_part=True):
        tables.require_spread(batch, reading)
        hashes = _hash_ids(galaxy_ids(batch.columns))
        numbers = {key: values for key, values in batch.columns.items() if key != "id"}
        parts.append((batch.lines - 1, pixels.pixel_of(numbers["ra"], numbers["dec"]), hashes))
        scan.known |= {key for key, values in numbers.items() if np.isfinite(values).any()}
        measured.append({k: v for k, v in numbers.items() if k.startswith(("ra", "dec", "mag_"))})
    skipped = reading.rows - sum(len(rows) for rows, _, _ in parts)
    scan.counts["Rows skipped for having no position, or not being galaxies"] = skipped
    if not parts:
        return scan
    rows, healpix, hashes = map(np.concatenate, zip(*parts, strict=True))
    _check_named_pixel(scan, path, rows, healpix)
    galaxies = concatenate(measured)
    scan.positions = _sampled_positions(galaxies["ra"], galaxies["dec"])
    twice = healpix[same_galaxy(galaxies)]
    scan.crowded = np.unique(pixels.coarsen(twice, pixels.INDEX_ORDER, pixels.CELL_ORDER))
    repeats = _repeats(path, rows, healpix, hashes)
    scan.file = replace(file, repeats=rows[repeats].tolist(), guesses=reading.guesses)
    rows, healpix, scan.id_hashes = (np.delete(a, repeats) for a in (rows, healpix, hashes))
    cells = pixels.coarsen(healpix, pixels.INDEX_ORDER, pixels.CELL_ORDER)
    distinct, starts = np.unique(cells, return_index=True)
    _, from_end = np.unique(cells[::-1], return_index=True)
    scan.spans = {"cell": distinct, "start_row": rows[starts], "stop_row": rows[::-1][from_end] + 1}
    scan.n_galaxies = len(rows)
    scan.counts["Rows skipped for repeating a galaxy"] = len(repeats)
    scan.notes = [f"{name}: {note}" for note in reading.notes]
    return scan


def _sampled_positions(ra: np.ndarray, dec: np.ndarray) -> Columns:
    spread = np.linspace(0, len(ra) - 1, _POSITIONS_SAMPLED).astype(int)
    rows = np.union1d(spread, [ra.argmin(), ra.argmax(), dec.argmin(), dec.argmax()])
    return {"ra": ra[rows], "dec": dec[rows]}


def _hash_ids(ids: np.ndarray) -> np.ndarray:
    text = ids.astype(str)
    letters = text.view(np.uint32).reshape(len(text), -1)
    weights = np.random.default_rng(0).integers(2**64, size=letters.shape[1], dtype=np.uint64)
    return sum(place * weight for place, weight in zip(letters.T, weights, strict=True))  # type: ignore[return-value]


def _check_named_pixel(scan: FileScan, path: Path, rows: np.ndarray, healpix: np.ndarray) -> None:
    """Galaxies are indexed by their own positions, so a wrong claim loses none of them.

    In HATS, it shows that the positions are not those that the catalog was built on.
    """
    if not (claim := pixel_named_by(path.as_posix())):
        return
    found = pixels.coarsen(healpix, pixels.INDEX_ORDER, claim.order)
    strays = found != claim.pixel
    if strays.mean() <= _STRAY_SHARE:
        scan.is_in_place = True
    else:
        in_ring = np.mean(pixels.ring_numbers(found, claim.order) != claim.pixel) <= _STRAY_SHARE
        if claim.is_hats and (in_ring or strays.sum() > 1):
            cause = "Check --column ra and --column dec, and their units"
            if in_ring:
                cause = "The files are numbered in the ring scheme: write them in the nested one"
            raise AstroclustError(
                f"{path}, row {rows[strays][0] + 1}: this and {strays.sum() - 1:,} more galaxies "
                f"lie outside the nested HEALPix pixel that the path names. {cause}."
            )
        if in_ring:
            scan.is_in_place = True
            scan.counts["Files numbered in the ring scheme"] = 1
            return
    scan.counts["Galaxies outside their file's pixel, found by position"] = int(strays.sum())


def _repeats(path: Path, rows: np.ndarray, healpix: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """The places of galaxies that the file has already given. An import keeps the same ones."""
    if np.diff(np.sort(hashes)).all():
        return np.empty(0, np.intp)
    order = np.lexsort((healpix, hashes))
    again = np.flatnonzero(np.diff(hashes[order]) == 0)
    before, repeats = order[again], order[again + 1]
    places = (pixels.position_of(healpix[k], pixels.INDEX_ORDER) for k in (before, repeats))
    moved = geometry.separation_arcmin(*next(places), *next(places)) * 60 > SAME_ID_ARCSEC
    if moved.any():
        raise AstroclustError(
            f"{path}, row {rows[repeats[moved][0]] + 1}: the id is also that of row "
            f"{rows[before[moved][0]] + 1}, at another position. {NOT_UNIQUE}"
        )
    return repeats
