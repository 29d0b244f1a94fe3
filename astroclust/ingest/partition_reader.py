"""A registered folder of Parquet files, such as a HATS catalog: its layout, and its galaxies.

They are read so that they give what the same galaxies would give if stored.
"""

import csv
import os
import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import partitions
from astroclust.catalog.database import open_catalog
from astroclust.catalog.surveys import SurveyRecord
from astroclust.columns import Columns
from astroclust.errors import AstroclustError
from astroclust.hashing import file_sha256
from astroclust.ingest import files
from astroclust.ingest.extinction import DustCorrection
from astroclust.ingest.files.raw import failing_as
from astroclust.ingest.rows import galaxy_ids
from astroclust.photometry import filters_named
from astroclust.science.repeats import merge_repeats
from astroclust.sky import pixels

_SUFFIXES = (".parquet", ".parq", ".pq")
_HATS_PATH = re.compile(r"(?:^|/)Norder=(\d{1,2})/(?:Dir=\d+/)?Npix=(\d{1,19})\b")
_PIXEL_KEYS = r"(?:healpix|hpix|hpx|hp|npix|ipix|pixel|pix)"
#: Files whose hash a process keeps.
_FILES_REMEMBERED = 4096


@dataclass(frozen=True)
class NamedPixel:
    """The HEALPix pixel that a file's path names."""

    order: int
    pixel: int
    #: HATS is always nested; other layouts do not say.
    is_hats: bool


@dataclass(frozen=True)
class FolderLayout:
    folder: Path
    #: From the folder, sorted.
    paths: list[str]
    #: The position columns that a HATS catalog names.
    columns: dict[str, str] = field(default_factory=dict)


def find_layout(folder: Path) -> FolderLayout:
    """The data files. Of a HATS collection, those of its main catalog without the margins."""
    if not folder.is_dir():
        raise AstroclustError(f"There is no folder {folder}.")
    with failing_as(str(folder), "a folder of Parquet files"):
        if primary := _properties(folder / "collection.properties").get("hats_primary_table_url"):
            folder = folder / Path(primary).name
        hats = _properties(folder / "hats.properties") or _properties(folder / "properties")
        if (kind := hats.get("dataproduct_type", "object")) != "object":
            raise AstroclustError(
                f"{folder} is a HATS {kind} catalog. Give the object catalog that it belongs to."
            )
        paths = [
            path
            for path in _walk(folder)
            if (path.endswith(_SUFFIXES) and not hats) or _HATS_PATH.search(path)
            if path.endswith((*_SUFFIXES, hats.get("hats_npix_suffix", ".parquet")))
        ]
        if not paths:
            raise AstroclustError(f"{folder} is a folder with no Parquet files in it.")
        _require_partitions(folder, paths)
    named = {ours: hats.get(f"hats_col_{ours}") for ours in ("ra", "dec")}
    return FolderLayout(folder, paths, {ours: theirs for ours, theirs in named.items() if theirs})


def _properties(file: Path) -> dict[str, str]:
    text = file.read_text("utf-8") if file.is_file() else ""
    return dict(re.findall(r"^[ \t]*(\w+)[ \t]*=[ \t]*(.*?)[ \t]*$", text, re.MULTILINE))


def _walk(folder: Path) -> list[str]:
    """Every file but those that Parquet tools hide behind a dot or an underscore."""

    def fail(error: OSError) -> None:
        raise error

    def shown(name: str) -> bool:
        return not name.startswith(".") and (not name.startswith("_") or "=" in name)

    paths: list[str] = []
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        folders[:] = filter(shown, folders)
        inner = Path(parent).relative_to(folder)
        paths += [(inner / name).as_posix() for name in filter(shown, names)]
    return sorted(path for path in paths if not path.endswith("data_thumbnail.parquet"))


def _require_partitions(folder: Path, paths: list[str]) -> None:
    if not (listing := folder / "partition_info.csv").is_file():
        return
    rows = csv.DictReader(listing.read_text("utf-8").splitlines())
    present = {(claim.order, claim.pixel) for claim in map(pixel_named_by, paths) if claim}
    if absent := sorted({(int(row["Norder"]), int(row["Npix"])) for row in rows} - present):
        raise AstroclustError(
            f"{folder} lacks {len(absent):,} of the partitions in its partition_info.csv, such as "
            f"Norder={absent[0][0]}, Npix={absent[0][1]}. Complete the copy or, to use just this "
            "part of the sky, import the `dataset` folder inside it."
        )


def pixel_named_by(path: str) -> NamedPixel | None:
    """From `Norder=5/Dir=0/Npix=7`, `nside=32/healpix=7` or `order=5/pixel=7`."""
    if hats := _HATS_PATH.search(path):
        return NamedPixel(int(hats[1]), int(hats[2]), is_hats=True) if int(hats[1]) < 30 else None
    pixel = re.search(rf"(?:^|/){_PIXEL_KEYS}=(\d{{1,18}})\b", path, re.IGNORECASE)
    size = re.search(r"(?:^|/)(nside|n?order)=(\d{1,9})/", path, re.IGNORECASE)
    if not pixel or not size:
        return None
    order = int(size[2]).bit_length() - 1 if size[1].lower() == "nside" else int(size[2])
    return NamedPixel(order, int(pixel[1]), is_hats=False) if 0 <= order < 30 else None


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
    if ranges is None:
        ranges = pixels.index_ranges(np.arange(12), 0)
    registration = partitions.registration(db, survey.name)
    correction = DustCorrection.from_options(registration["options"])
    filters = filters_named(survey.filters) if survey.filters else None
    names = (*survey.columns, "healpix")
    types = {"id": object, "healpix": np.int64}
    parts = [{name: np.empty(0, types.get(name, float)) for name in names}]
    for file, spans in partitions.spans_in(db, survey.name, ranges):
        path = _unchanged(survey, file)
        rows = _rows_in(spans)
        rows = rows[~np.isin(rows, file.repeats)]
        guesses = file.guesses or _guess_again(survey, path, registration)
        for batch in files.read_parquet_rows(path, rows, guesses):
            columns = correction.applied(batch.columns, filters)
            healpix = pixels.pixel_of(columns["ra"], columns["dec"])
            columns |= {"id": galaxy_ids(columns), "healpix": healpix}
            inside = pixels.in_ranges(healpix, ranges)
            parts.append({name: columns[name][inside] for name in names})
        _unchanged(survey, file)
    found = {name: np.concatenate([part.pop(name) for part in parts]) for name in names}
    healpix = found.pop("healpix")
    order = np.argsort(healpix, kind="stable")
    if not np.diff(healpix[order]).all():
        order = np.lexsort((found["id"].astype(str), healpix))
    return {name: values[order] for name, values in found.items()}


def _guess_again(survey: SurveyRecord, path: Path, registered: dict[str, Any]) -> dict[str, Any]:
    """The guesses about a file that version 0.1.0 registered without keeping them."""
    named = {ours: theirs for ours, theirs, _ in registered["columns"]}
    reading = files.read(
        path, "galaxies", columns=named | registered["options"]["columns"], only=named
    )
    if {use.ours: use.theirs for use in reading.columns} != named:
        raise _changed(survey, "This version of astroclust matches the columns differently")
    next(reading.batches())
    return reading.guesses


def _rows_in(spans: np.ndarray) -> np.ndarray:
    starts, stops = spans[np.argsort(spans[:, 0])].T
    # Each span begins where those before it have ended.
    starts = np.maximum(starts, np.r_[0, np.maximum.accumulate(stops)[:-1]])
    return np.concatenate(list(map(np.arange, starts, stops)))


def check_files(catalog: Path, survey: SurveyRecord) -> None:
    """Compare the folder's names and sizes. A file's content is checked when it is read."""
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


@lru_cache(maxsize=_FILES_REMEMBERED)
def _sha256(path: Path, stamp: tuple[int, int]) -> str:
    with failing_as(str(path), "a file"):
        return file_sha256(path)


def _changed(survey: SurveyRecord, what: str) -> AstroclustError:
    return AstroclustError(
        f"{what} since the survey {survey.name} was registered. Put the files back as they were, "
        "or register them again with `astroclust import galaxies FOLDER` and the same options."
    )
