"""A folder of Parquet files: a HATS catalog, hive-style HEALPix partitions, or just files."""

import csv
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import numpy as np

from astroclust.errors import AstroclustError
from astroclust.ingest import files
from astroclust.ingest.files.formats import open_file
from astroclust.ingest.files.raw import failing_as
from astroclust.ingest.files.typed import arrow_cells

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


def read_rows(path: Path, rows: np.ndarray, columns: Mapping[str, str]) -> files.Reading:
    """Some sorted rows of a Parquet file, with its columns matched as for the whole file."""
    import pyarrow as pa
    from pyarrow import parquet

    header = open_file(str(path)).columns
    # A column that is not read stands in by its name and shape, which matching depends on.
    cells: dict[str, Any] = {
        c.name: np.ma.array(np.broadcast_to(np.nan, (len(rows), c.length or 1))) for c in header
    }
    table = _Rows(cells, {c.name: c.stated_unit for c in header}, len(rows))
    empty = _Rows({k: v[:0] for k, v in cells.items()}, table.units, 0)
    ignored = set(files.read(cast(Any, empty), "galaxies", columns=columns).ignored)
    used = [column for column in header if column.label not in ignored]
    masks = [f"{c.name}.mask" for c in used if f"{c.name}.mask" in cells and not c.length]
    with failing_as(str(path), "Parquet"), parquet.ParquetFile(path) as file:
        sizes = [file.metadata.row_group(k).num_rows for k in range(file.num_row_groups)]
        starts = np.cumsum([0, *sizes])
        names, pieces = list(dict.fromkeys([c.name for c in used] + masks)), []
        for group in np.unique(np.searchsorted(starts, rows, side="right") - 1).tolist():
            start = starts[group]
            for batch in file.iter_batches(row_groups=[group], columns=names, use_threads=False):
                first, last = np.searchsorted(rows, [start, start + len(batch)])
                pieces.append(batch.take(rows[first:last] - start))
                start += len(batch)
                if start > rows[-1]:
                    break
        taken = pa.Table.from_batches(pieces).combine_chunks().to_batches()[0]
        for column in used:
            values = taken[column.name]
            if (mask := f"{column.name}.mask") in masks:
                values = values.take(pa.array(np.arange(len(rows)), mask=np.array(taken[mask])))
            values = arrow_cells(values, column.length)
            plain = values if isinstance(values, np.ndarray) else np.array(values.to_pylist(), str)
            cells[column.name] = np.ma.array(plain)
    return files.read(cast(Any, table), "galaxies", columns=columns)


@dataclass(frozen=True)
class _Rows:
    """As much of a Table as the reader uses. It keeps units as the file spells them."""

    cells: dict[str, Any]
    units: dict[str, str]
    length: int

    @property
    def colnames(self) -> list[str]:
        return list(self.cells)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, name: str) -> Any:
        self.cells[name].unit = self.units[name]
        return self.cells[name]
