"""Any table as a file: whole or not at all, and never in place of someone's work."""

import hashlib
import json
import mmap
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from astropy.table import Table

from astroclust.catalog.rows import to_json
from astroclust.drafts import draft_folder
from astroclust.errors import AstroclustError, UsageError
from astroclust.exports import data_formats, journal_formats
from astroclust.exports.cells import BLANK_SEAL
from astroclust.hashing import file_sha256

_WRITERS: dict[str, Callable[[Table, BinaryIO], list[str]]] = {
    "csv": data_formats.write_csv,
    "ecsv": data_formats.write_ecsv,
    "fits": data_formats.write_fits,
    "vot": data_formats.write_votable,
    "parquet": data_formats.write_parquet,
    "tex": journal_formats.write_latex,
    "mrt": journal_formats.write_mrt,
    "reg": data_formats.write_regions,
}
_ALIASES = {"fit": "fits", "votable": "vot", "xml": "vot", "pq": "parquet", "txt": "mrt"}
# The checksum inside each export, which shows that replacing the file loses no one's work.
_SEAL = re.compile(BLANK_SEAL.replace("0" * 32, "([0-9a-f]{32})").encode())


def format_of(path: str | os.PathLike[str]) -> str:
    """The usual extension of the file's format, without its dot."""
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in _WRITERS | _ALIASES:
        raise UsageError(f"{path}: the extension must be one of .{', .'.join(_WRITERS)}.")
    return _ALIASES.get(suffix, suffix)


def write_table(
    table: Table, path: str | os.PathLike[str], *, overwrite: bool = False
) -> list[str]:
    """Write a table of one-dimensional columns in the format of the path's extension.

    Parameters
    ----------
    table : astropy.table.Table
        Its descriptions, units, UCDs and `meta` go with it; for CSV, into ``<path>.json``.
    path : str or path
        A .fits, .vot, .ecsv, .csv, .parquet, .tex, .mrt or .reg file.
    overwrite : bool
        Replace any file. By default, only an export that has not been edited is replaced.

    Returns
    -------
    list of str
        Notes on any text that the format made it change.
    """
    return write_as(format_of(path), table, path, overwrite=overwrite)


def write_as(
    form: str, table: Table, path: str | os.PathLike[str], *, overwrite: bool
) -> list[str]:
    """`write_table` in a given format, which may also be "healsparse"."""
    writer = data_formats.write_healsparse if form == "healsparse" else _WRITERS[form]
    given = Path(path).expanduser()
    table = Table(table, copy=False)
    table.meta = json.loads(to_json(table.meta)) | ({"file": given.name} if form == "mrt" else {})
    try:
        target = Path(os.path.realpath(given))
        side = Path(f"{target}.json") if form == "csv" else None
        _check_replaceable(target, side, overwrite=overwrite)
        with draft_folder(target) as folder:
            drafts = {target: Path(folder, "table")}
            with drafts[target].open("wb") as file:
                notes = writer(table, file)
            if side:
                drafts[side] = Path(folder, "side")
                drafts[side].write_text(_side_text(table, drafts[target], notes), "utf-8")
            _seal(drafts[side or target])
            for final, draft in drafts.items():
                if final.exists():
                    shutil.copymode(final, draft)
            if side:
                # In this order, no kill leaves a table beside a description that is not its own.
                target.unlink(missing_ok=True)
                drafts[side].replace(side)
            drafts[target].replace(target)
    except OSError as error:
        raise AstroclustError(f"{given} cannot be written: {error.strerror or error}.") from error
    return notes


def refuse_imported(path: Path, imported: set[str]) -> None:
    """Refuse to replace a file whose SHA-256 is in `imported`, even an unedited export."""
    if os.access(path, os.R_OK) and path.is_file() and file_sha256(path) in imported:
        raise AstroclustError(
            f"{path} was imported into this catalog. "
            "Choose another name, or replace it with --overwrite."
        )


def _side_text(table: Table, csv: Path, notes: list[str]) -> str:
    columns = {
        column.name: {
            "description": column.description or None,
            "unit": str(column.unit) if column.unit else None,
            "ucd": column.meta.get("ucd"),
        }
        for column in table.itercols()
    }
    own = {"seal": BLANK_SEAL, "csv_sha256": file_sha256(csv)}
    return json.dumps(own | table.meta | own | {"notes": notes, "columns": columns}, indent=2)


def _check_replaceable(target: Path, side: Path | None, *, overwrite: bool) -> None:
    for path in (side, target):
        if path is None or not path.exists():
            continue
        if not path.is_file():
            raise UsageError(f"{path} is not a plain file. Choose another name.")
        with path.open("rb") as file:
            if file.read(15) == b"SQLite format 3":
                raise UsageError(f"{path} is a catalog or another database. Choose another name.")
        if overwrite or _is_untouched(path):
            continue
        vouched = path is target and side and side.exists()
        if not (vouched and file_sha256(target) in Path(str(side)).read_text("utf-8")):
            raise AstroclustError(
                f"{path} exists, and is not an export just as astroclust wrote it. "
                "Choose another name, or replace it with --overwrite."
            )


def _seal(path: Path) -> None:
    """Fill in the file's blank seal."""
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        if found := _checksum(content):
            content[found[0]] = found[1]


def _is_untouched(path: Path) -> bool:
    """Whether the file is empty, or an export just as it was written."""
    if not path.stat().st_size:
        return True
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        found = _checksum(content)
        return found is not None and content[found[0]] == found[1]


def _checksum(content: mmap.mmap) -> tuple[slice, bytes] | None:
    """The place of the first seal's digits, and the checksum of all else."""
    match = _SEAL.search(content)
    if not match:
        return None
    start, end = match.span(1)
    with memoryview(content) as view:
        digest = hashlib.sha256(view[:start])
        digest.update(view[end:])
    return slice(start, end), digest.hexdigest()[: end - start].encode()
