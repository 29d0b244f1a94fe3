"""Reading a registered survey, so that it gives what the same galaxies would give if stored."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import partitions
from astroclust.catalog.database import open_catalog
from astroclust.catalog.surveys import SurveyRecord
from astroclust.columns import Columns
from astroclust.errors import AstroclustError
from astroclust.photometry import filters_named
from astroclust.science.repeats import merge_repeats
from astroclust.sky import pixels

if TYPE_CHECKING:
    from astroclust.ingest.files import Reading


def galaxy_batches(reading: "Reading", deredden: bool, filters: str | None) -> Iterator[Columns]:
    """Galaxies as an import makes them, with `healpix` and their `row` in the reading, from 0."""
    from astroclust.ingest.extinction import dereddened
    from astroclust.ingest.rows import position_names

    for batch in reading.batches():
        columns = batch.columns
        if deredden:
            columns |= dereddened(batch, filters_named(filters) if filters else None, reading)
        ra, dec = columns["ra"], columns["dec"]
        ids = np.array(columns.get("id", np.full(len(ra), "")), object)
        unnamed = ids == ""
        ids[unnamed] = position_names(ra[unnamed], dec[unnamed], 6)
        yield columns | {"id": ids, "healpix": pixels.pixel_of(ra, dec), "row": batch.lines - 1}


def read_galaxies(db: Database, survey: SurveyRecord, ranges: np.ndarray | None) -> Columns:
    """The galaxies in HEALPix index ranges (by default all), in sky order, each once."""
    found = read_entries(db, survey, ranges)
    if not partitions.registration(db, survey.name)["has_repeats"]:
        return found
    found, kept_as = merge_repeats(found)
    stands = kept_as == np.arange(len(kept_as))
    return {name: values[stands] for name, values in found.items()}


def read_entries(db: Database, survey: SurveyRecord, ranges: np.ndarray | None) -> Columns:
    """As `read_galaxies`, but a galaxy that is listed under several ids comes under each."""
    from astroclust.ingest.partitions import read_rows

    if ranges is None:
        ranges = pixels.index_ranges(np.arange(12), 0)
    registration = partitions.registration(db, survey.name)
    options = registration["options"]
    names = (*survey.columns, "healpix")
    types = {"id": object, "healpix": np.int64}
    parts = [{name: np.empty(0, types.get(name, float)) for name in names}]
    for file, spans in partitions.spans_in(db, survey.name, ranges):
        path = _unchanged(survey, file)
        # Which velocities mean "none" shows only among many rows.
        rows = _rows_in(_all_rows(path) if "cz" in names else spans)
        rows = rows[~np.isin(rows, file.repeats)]
        reading = read_rows(path, rows, options["columns"])
        if [[u.ours, u.theirs] for u in reading.columns] != [
            u[:2] for u in registration["columns"]
        ]:
            raise _changed(survey, "This version of astroclust matches the columns differently")
        for batch in galaxy_batches(reading, options["deredden"], survey.filters):
            inside = pixels.in_ranges(batch["healpix"], ranges)
            parts.append({name: batch[name][inside] for name in names})
        _unchanged(survey, file)
    found = {name: np.concatenate([part.pop(name) for part in parts]) for name in names}
    healpix = found.pop("healpix")
    order = np.argsort(healpix, kind="stable")
    if not np.diff(healpix[order]).all():
        order = np.lexsort((found["id"].astype(str), healpix))
    return {name: values[order] for name, values in found.items()}


def _all_rows(path: Path) -> np.ndarray:
    from pyarrow import parquet

    return np.array([[0, parquet.read_metadata(path).num_rows]])


def _rows_in(spans: np.ndarray) -> np.ndarray:
    starts, stops = spans[np.argsort(spans[:, 0])].T
    # Each span begins where those before it have ended.
    starts = np.maximum(starts, np.r_[0, np.maximum.accumulate(stops)[:-1]])
    return np.concatenate(list(map(np.arange, starts, stops)))


def check_files(catalog: Path, survey: SurveyRecord) -> None:
    """Compare the folder's names and sizes. A file's content is checked when it is read."""
    from astroclust.ingest.partitions import find_layout

    with open_catalog(catalog) as db:
        sizes = partitions.file_sizes(db, survey.name)
    folder = Path(str(survey.location))
    for path, size in sizes.items():
        if _stamp(survey, folder / path)[0] != size:
            raise _changed(survey, f"{folder / path} has changed")
    if added := sorted(set(find_layout(folder).paths) - sizes.keys()):
        raise _changed(survey, f"{folder / added[0]} is new")


def _unchanged(survey: SurveyRecord, file: partitions.SurveyFile) -> Path:
    path = Path(str(survey.location), file.path)
    stamp = _stamp(survey, path)
    # Copying a file changes its time but not its content.
    if stamp != (file.bytes, file.modified_ns) and _sha256(path, stamp) != file.sha256:
        raise _changed(survey, f"{path} has changed")
    return path


def _stamp(survey: SurveyRecord, path: Path) -> tuple[int, int]:
    try:
        status = path.stat()
    except OSError as error:
        raise _changed(survey, f"{path} is missing ({error.strerror})") from error
    return status.st_size, status.st_mtime_ns


@lru_cache(maxsize=4096)
def _sha256(path: Path, stamp: tuple[int, int]) -> str:
    from astroclust.ingest.files.raw import failing_as

    with failing_as(str(path), "a file"), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _changed(survey: SurveyRecord, what: str) -> AstroclustError:
    return AstroclustError(
        f"{what} since the survey {survey.name} was registered. Put the files back as they were, "
        "or register them again with `astroclust import galaxies FOLDER` and the same options."
    )
