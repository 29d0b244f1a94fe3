"""Reading one file of a folder that is being registered: its checks, and its index by sky cell."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from astroclust.catalog import partitions
from astroclust.catalog.galaxies import SAME_ID_ARCSEC
from astroclust.columns import Columns, concatenate
from astroclust.errors import AstroclustError
from astroclust.ingest import files, unit_checks
from astroclust.ingest.partitions import claim_of
from astroclust.ingest.rows import galaxy_ids
from astroclust.science.repeats import same_galaxy
from astroclust.sky import geometry, pixels

NOT_UNIQUE = "If ids are not unique, --column id=none names the galaxies by position."
#: Positions that were rounded after partitioning put a few rows over a pixel's edge. A file may
#: have this share of them. Our own choice.
_STRAY_SHARE = 0.01
#: Rows that a file gives to the check of the whole folder's unit of RA. Our own choice.
_POSITIONS_SAMPLED = 20


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """How every file of a folder is read."""

    folder: Path
    columns: dict[str, str]
    bands: list[str]
    cameras: str | None
    #: The first file that has rows, and its columns, which every other must have too.
    first_name: str
    first_columns: list[files.ColumnUse]


@dataclass
class Scan:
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


def scan_file(options: ScanOptions, name: str, threads: int) -> Scan:
    """Check every row as an import would, and index the galaxies. It uses one thread."""
    path = options.folder / name
    reading = files.read(
        path, "galaxies", columns=options.columns, bands=options.bands, cameras=options.cameras
    )
    status, sha256 = path.stat(), reading.sha256
    file = partitions.SurveyFile(name, status.st_size, status.st_mtime_ns, sha256, [])
    scan = Scan(file, dict.fromkeys(("cell", "start_row", "stop_row"), np.empty(0, np.int64)))
    if reading.rows is None or reading.place != "row":
        raise AstroclustError(f"{path} is not a Parquet file.")
    if not reading.rows:
        return scan
    if reading.columns != options.first_columns:
        uses = sorted({use.ours for use in set(reading.columns) ^ set(options.first_columns)})
        raise AstroclustError(
            f"{path} and {options.first_name} differ in "
            f"{', '.join(uses) or 'the order of their columns'}. "
            "All the files of a survey need the same columns."
        )
    parts, measured = [], []
    for batch in reading.batches():
        unit_checks.require_spread(batch, reading)
        hashes = _hash_ids(galaxy_ids(batch.columns))
        numbers = {key: values for key, values in batch.columns.items() if key != "id"}
        parts.append((batch.lines - 1, pixels.pixel_of(numbers["ra"], numbers["dec"]), hashes))
        scan.known |= {key for key, values in numbers.items() if np.isfinite(values).any()}
        measured.append({k: v for k, v in numbers.items() if k.startswith(("ra", "dec", "mag_"))})
    if not parts:
        scan.file = replace(file, guesses=reading.guesses)
        return scan
    rows, healpix, hashes = map(np.concatenate, zip(*parts, strict=True))
    _check_claim(scan, path, rows, healpix)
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
    scan.counts["Rows skipped for having no position, or not being galaxies"] = (
        reading.rows - len(rows) - len(repeats)
    )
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


def _check_claim(scan: Scan, path: Path, rows: np.ndarray, healpix: np.ndarray) -> None:
    """Galaxies are indexed by their own positions, so a wrong claim loses none of them.

    In HATS, it shows that the positions are not those that the catalog was built on.
    """
    if not (claim := claim_of(path.as_posix())):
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
