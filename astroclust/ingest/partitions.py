"""A folder of Parquet files: a HATS catalog, hive-style HEALPix partitions, or just files."""

import csv
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from astroclust.errors import AstroclustError
from astroclust.ingest.files.raw import failing_as

_SUFFIXES = (".parquet", ".parq", ".pq")
_HATS_PATH = re.compile(r"(?:^|/)Norder=(\d{1,2})/(?:Dir=\d+/)?Npix=(\d{1,19})\b")
_PIXEL_KEYS = r"(?:healpix|hpix|hpx|hp|npix|ipix|pixel|pix)"


@dataclass(frozen=True)
class Claim:
    """The HEALPix pixel that a file's path names."""

    order: int
    pixel: int
    #: HATS is always nested; other layouts do not say.
    is_hats: bool


@dataclass(frozen=True)
class Layout:
    folder: Path
    #: From the folder, sorted.
    paths: list[str]
    #: The position columns that a HATS catalog names.
    columns: dict[str, str] = field(default_factory=dict)


def find_layout(folder: Path) -> Layout:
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
    return Layout(folder, paths, {ours: theirs for ours, theirs in named.items() if theirs})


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
    present = {(claim.order, claim.pixel) for claim in map(claim_of, paths) if claim}
    if absent := sorted({(int(row["Norder"]), int(row["Npix"])) for row in rows} - present):
        raise AstroclustError(
            f"{folder} lacks {len(absent):,} of the partitions in its partition_info.csv, such as "
            f"Norder={absent[0][0]}, Npix={absent[0][1]}. Complete the copy or, to use just this "
            "part of the sky, import the `dataset` folder inside it."
        )


def claim_of(path: str) -> Claim | None:
    """From `Norder=5/Dir=0/Npix=7`, `nside=32/healpix=7` or `order=5/pixel=7`."""
    if hats := _HATS_PATH.search(path):
        return Claim(int(hats[1]), int(hats[2]), is_hats=True) if int(hats[1]) < 30 else None
    pixel = re.search(rf"(?:^|/){_PIXEL_KEYS}=(\d{{1,18}})\b", path, re.IGNORECASE)
    size = re.search(r"(?:^|/)(nside|n?order)=(\d{1,9})/", path, re.IGNORECASE)
    if not pixel or not size:
        return None
    order = int(size[2]).bit_length() - 1 if size[1].lower() == "nside" else int(size[2])
    return Claim(order, int(pixel[1]), is_hats=False) if 0 <= order < 30 else None
