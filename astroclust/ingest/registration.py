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
from sqlite_utils import Database

from astroclust.api.import_ import ImportReport, survey_name
from astroclust.catalog import imports, partitions, surveys
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.catalog.galaxies import SAME_ID_ARCSEC
from astroclust.catalog.rows import to_json
from astroclust.engine.tiles import concatenate
from astroclust.engine.workers import run_jobs
from astroclust.errors import AstroclustError, UsageError
from astroclust.ingest import files
from astroclust.ingest.partition_reader import galaxy_batches, read_entries
from astroclust.ingest.partitions import Layout, claim_of, find_layout
from astroclust.ingest.rows import merged_notes
from astroclust.photometry import filters_named, filters_of
from astroclust.progress import Progress, silent
from astroclust.science.repeats import merge_repeats, same_galaxy
from astroclust.sky import geometry, pixels

#: Ids are compared between files in full up to this many, and beyond it in a fair sample.
_IDS_COMPARED = 2_000_000
#: Positions that were rounded after partitioning put a few rows over a pixel's edge.
_STRAY_SHARE = 0.01
_NOT_UNIQUE = "If ids are not unique, --column id=none names the galaxies by position."


@dataclass(frozen=True)
class _Options:
    folder: Path
    columns: dict[str, str]
    deredden: bool
    filters: str | None


@dataclass
class _Scan:
    """What one file holds."""

    file: partitions.SurveyFile
    spans: dict[str, np.ndarray]
    n_galaxies: int = 0
    #: The columns that have any value.
    known: list[str] = field(default_factory=list)
    id_hashes: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    #: The cells that hold a galaxy which the file lists under two ids.
    crowded: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    #: The least and greatest RA, where no pixel in the path bears the positions out.
    unproven_ra: list[float] = field(default_factory=list)


def register_galaxies(
    source: str | os.PathLike[str],
    *,
    survey: str | None = None,
    columns: Mapping[str, str] | None = None,
    deredden: bool = False,
    filters: str | None = None,
    workers: int | None = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> ImportReport:
    """Make a folder of Parquet files, such as a HATS catalog, a survey that is read in place.

    The options are those of `import_galaxies`. Registering again replaces the list of files;
    earlier runs stay valid if the files' content and the options are the same.
    """
    layout = find_layout(Path(source).expanduser().resolve())
    mapping, first = _mapping(layout, columns or {})
    with open_catalog(db, create=True) as catalog:
        if survey is None and not surveys.all_surveys(catalog):
            raise UsageError("Name the survey with --survey: sdss, s82, des, ps1 or your own.")
        name = survey_name(survey) if survey else surveys.find_survey(catalog, None).name
        earlier = surveys.filled_survey(catalog, name)
        _require_free(earlier)
    chosen = filters or (earlier and earlier.filters)
    system = filters_named(chosen) if chosen else filters_of(name)
    options = _Options(layout.folder, mapping, deredden, system.name if system else None)
    scans = _scan_all(options, layout.paths, first, workers, progress)
    if mapping.get("ra") != (columns or {}).get("ra"):
        _check_degrees(layout.folder, mapping.get("ra", ""), scans)

    n_galaxies = sum(scan.n_galaxies for scan in scans)
    report = ImportReport(
        source=os.fspath(source),
        kind="galaxies",
        survey=name,
        rows_read=n_galaxies + sum(len(scan.file.repeats) for scan in scans),
        rows_added=n_galaxies,
        rows_updated=0,
        columns=[astuple(use) for use in first.columns],
        ignored=list(first.ignored),
        notes=_notes(scans, options, first),
    )
    record = {
        "kind": "galaxies",
        "source": layout.folder.name,
        "sha256": _sha256(sorted(scan.file.sha256 for scan in scans)),
        "survey": name,
        "options": {"columns": mapping, "deredden": deredden},
    }
    outcome = ("rows_read", "rows_added", "columns", "notes")
    with open_catalog(db) as catalog, writing(catalog):
        _require_free(surveys.filled_survey(catalog, name))
        same = imports.earlier_import(catalog, record)
        # Going back to an earlier folder is a new import, which makes the runs between stale.
        if same and same["id"] == max(
            n for n, row in imports.standing(catalog).items() if row["survey"] == name
        ):
            import_id = same["id"]
        else:
            import_id = imports.begin_import(catalog, record)
        imports.finish_import(catalog, import_id, {key: getattr(report, key) for key in outcome})
        partitions.begin_registration(catalog, name, str(layout.folder), options.filters)
        for number, scan in enumerate(scans):
            partitions.add_file(catalog, name, import_id, number, scan.file, scan.spans)
        known = {column for scan in scans for column in scan.known}
        partitions.finish_registration(
            catalog,
            name,
            columns=["id", *(use.ours for use in first.columns if use.ours in known)],
            n_galaxies=n_galaxies,
            revision=_sha256([record["sha256"], report.columns, deredden, options.filters]),
        )
        if merged := _count_repeats(catalog, name, scans):
            notes = [*merged_notes(merged), *report.notes]
            report = replace(report, rows_added=n_galaxies - merged, notes=notes)
            imports.finish_import(
                catalog, import_id, {"rows_added": report.rows_added, "notes": notes}
            )
            partitions.discount_repeats(catalog, name, merged)
    return report


def _count_repeats(db: Database, name: str, scans: list[_Scan]) -> int:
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


def _mapping(layout: Layout, given: Mapping[str, str]) -> tuple[dict[str, str], files.Reading]:
    """The --column options that read every file alike, and the first file read by them."""
    mapping = layout.columns | {ours.strip().lower(): theirs for ours, theirs in given.items()}
    for path in layout.paths:
        reading = files.read(layout.folder / path, "galaxies", columns=mapping)
        if reading.rows:
            break
    else:
        raise AstroclustError(f"The Parquet files of {layout.folder} have no rows.")
    # A small patch of sky in degrees can look like a whole sky in hours or radians.
    for use in reading.columns:
        if use.ours == "ra" and use.how == "degrees":
            mapping["ra"] = f"{use.theirs}:deg"
    return mapping, reading


def _check_degrees(folder: Path, choice: str, scans: list[_Scan]) -> None:
    """Ask of the whole survey what an import asks of one file."""
    ra = [value for scan in scans for value in scan.unproven_ra]
    for unit, circle in (("hours", 24), ("rad", 2 * np.pi)):
        if (
            choice.endswith(":deg")
            and ra
            and min(ra) < 0.1 * circle < 0.97 * circle < max(ra) <= circle
        ):
            raise AstroclustError(
                f"{folder}: RA runs from {min(ra):g} to {max(ra):g}, as if it were not in degrees. "
                f"Say which with --column ra={choice[:-3]}{unit} or --column ra={choice}."
            )


def _scan_all(
    options: _Options,
    paths: list[str],
    first: files.Reading,
    workers: int | None,
    progress: Progress,
) -> list[_Scan]:
    scans: dict[int, _Scan] = {}
    ids = _IdSample()
    work = partial(_scan, options, first.name, first.columns)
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
            f"move it out of the folder. {_NOT_UNIQUE}"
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


def _hash_ids(ids: np.ndarray) -> np.ndarray:
    text = ids.astype(str)
    letters = text.view(np.uint32).reshape(len(text), -1)
    weights = np.random.default_rng(0).integers(2**64, size=letters.shape[1], dtype=np.uint64)
    return sum(place * weight for place, weight in zip(letters.T, weights, strict=True))  # type: ignore[return-value]


def _scan(
    options: _Options, first: str, expected: list[files.ColumnUse], name: str, threads: int
) -> _Scan:
    path = options.folder / name
    reading = files.read(path, "galaxies", columns=options.columns)
    status, sha256 = path.stat(), reading.sha256
    file = partitions.SurveyFile(name, status.st_size, status.st_mtime_ns, sha256, [])
    scan = _Scan(file, dict.fromkeys(("cell", "start_row", "stop_row"), np.empty(0, np.int64)))
    if reading.rows is None or reading.place != "row":
        raise AstroclustError(f"{path} is not a Parquet file.")
    if not reading.rows:
        return scan
    if reading.columns != expected:
        uses = sorted({use.ours for use in set(reading.columns) ^ set(expected)})
        raise AstroclustError(
            f"{path} and {first} differ in {', '.join(uses) or 'the order of their columns'}. "
            "All the files of a survey need the same columns."
        )
    parts, measured = [], []
    for batch in galaxy_batches(reading, options.deredden, options.filters):
        parts.append((batch.pop("row"), batch.pop("healpix"), _hash_ids(batch.pop("id"))))
        scan.known += [key for key, values in batch.items() if np.isfinite(values).any()]
        measured.append({k: v for k, v in batch.items() if k.startswith(("ra", "dec", "mag_"))})
        scan.unproven_ra += [batch["ra"].min(), batch["ra"].max()]
    rows, healpix, hashes = map(np.concatenate, zip(*parts, strict=True))
    _check_claim(scan, path, rows, healpix)
    twice = healpix[same_galaxy(concatenate(measured))]
    scan.crowded = np.unique(pixels.coarsen(twice, pixels.INDEX_ORDER, pixels.CELL_ORDER))
    repeats = _repeats(path, rows, healpix, hashes)
    file.repeats.extend(rows[repeats].tolist())
    rows, healpix, scan.id_hashes = (np.delete(a, repeats) for a in (rows, healpix, hashes))
    cells = pixels.coarsen(healpix, pixels.INDEX_ORDER, pixels.CELL_ORDER)
    distinct, starts = np.unique(cells, return_index=True)
    _, from_end = np.unique(cells[::-1], return_index=True)
    scan.spans = {"cell": distinct, "start_row": rows[starts], "stop_row": rows[::-1][from_end] + 1}
    scan.n_galaxies, scan.known = len(rows), list(set(scan.known))
    scan.counts["Rows skipped for repeating a galaxy"] = len(repeats)
    scan.counts["Rows skipped for having no position, or not being galaxies"] = (
        reading.rows - len(rows) - len(repeats)
    )
    scan.notes = [f"{name}: {note}" for note in reading.notes]
    return scan


def _check_claim(scan: _Scan, path: Path, rows: np.ndarray, healpix: np.ndarray) -> None:
    """Galaxies are indexed by their own positions, so a wrong claim loses none of them.

    In HATS, it shows that the positions are not those that the catalog was built on.
    """
    if not (claim := claim_of(path.as_posix())):
        return
    found = pixels.coarsen(healpix, pixels.INDEX_ORDER, claim.order)
    strays = found != claim.pixel
    if strays.mean() <= _STRAY_SHARE:
        scan.unproven_ra.clear()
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
            f"{rows[before[moved][0]] + 1}, at another position. {_NOT_UNIQUE}"
        )
    return repeats


def _notes(scans: list[_Scan], options: _Options, first: files.Reading) -> list[str]:
    counts = sum((scan.counts for scan in scans), Counter[str]())
    notes = [f"{what}: {count:,}." for what, count in counts.items()]
    if noted := [scan for scan in scans if scan.notes]:
        notes += noted[0].notes
        notes += [f"{len(noted) - 1:,} more files have such notes."] * (len(noted) > 1)
    has_ebv = any(use.ours == "ebv" for use in first.columns)
    if has_ebv and not (options.deredden or first.dereddened):
        notes.append("Magnitudes are as given; --deredden would apply ebv.")
    return [*notes, f"Registered {len(scans):,} files. They are read in place: keep them there."]
