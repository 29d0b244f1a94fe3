"""Writing a report into a folder that may hold an earlier report, and files of the user's."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
from sqlite_utils import Database

from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.colors.model import ColorModel
from astroclust.errors import AstroclustError
from astroclust.progress import Progress
from astroclust.report.contents import Contents, Result
from astroclust.report.drawing import Drawn, draw_all
from astroclust.report.figures import run_drawings
from astroclust.report.pages import ASSETS, TEMPLATES, Pages
from astroclust.report.wording import sheet_name
from astroclust.sky import pixels
from astroclust.workers import run_jobs

#: A worker gets the whole run's results with each job, which this many repay.
_FEWEST_SHEETS_IN_JOB = 50
INDEX = "index.html"
SUBFOLDERS = ("assets", "figures", "sheets")
#: Names each file of the report with its hash, so that only untouched files are ever replaced.
_MANIFEST = ".astroclust-report.json"
_DRAFT = ".unfinished-report-"


def write_folder(
    folder: Path,
    catalog: Database,
    contents: Contents,
    listed: list[Result],
    *,
    red_sequences: Mapping[int, ColorModel | None],
    workers: int | None,
    db: CatalogPath,
    progress: Progress,
) -> list[Drawn]:
    """Write the report, with a sheet for each of `listed`, and return its figures."""
    with replacing_report(folder) as draft:
        progress("Sheets", 0, len(listed))
        drawn = draw_all(run_drawings(catalog, contents))
        for name, content in (file for figure in drawn for file in figure.files.items()):
            (draft / "figures" / name).write_bytes(content)
        # Each worker gets a copy of the pages, and needs no figure.
        pages = Pages(contents=contents, listed=listed, db=db, red_sequences=red_sequences)
        jobs, done = _by_tile(listed), 0
        with closing(run_jobs(partial(_write_sheets, pages, draft), jobs, workers=workers)) as ends:
            for index, _ in ends:
                done += len(jobs[index])
                progress("Sheets", done, len(listed))
        for name in ASSETS:
            (draft / "assets" / name).write_bytes((TEMPLATES / name).read_bytes())
        (draft / "assets" / "edition.txt").write_text(pages.edition, "utf-8")
        (draft / INDEX).write_text(pages.index(figures=drawn, static=True), "utf-8")
    return drawn


def _by_tile(listed: list[Result]) -> list[list[Result]]:
    """Jobs of whole sky tiles, whose galaxies are then read once; the longest first."""
    ra, dec = (np.array([result[name] for result in listed], float) for name in ("ra", "dec"))
    tiles = pixels.pixel_of(ra, dec, pixels.TILE_ORDER)
    jobs: list[list[Result]] = []
    for tile in np.unique(tiles):
        if not jobs or len(jobs[-1]) >= _FEWEST_SHEETS_IN_JOB:
            jobs.append([])
        jobs[-1] += [listed[row] for row in np.flatnonzero(tiles == tile)]
    return sorted(jobs, key=len, reverse=True)


def _write_sheets(pages: Pages, folder: Path, results: list[Result], threads: int) -> None:
    with open_catalog(pages.db) as catalog:
        for result, page in pages.sheets(catalog, results, static=True):
            (folder / "sheets" / sheet_name(result)).write_text(page, "utf-8")


@contextmanager
def replacing_report(out: Path) -> Iterator[Path]:
    """A folder to write in, whose files replace the report in `out` if all goes well."""
    try:
        with ExitStack() as undo:
            for folder in (*reversed(out.parents), out):
                _make_folder(folder, undo)
            _refuse_to_overwrite(out, [INDEX], _earlier_files(out))
            for left_by_a_kill in out.glob(f"{_DRAFT}*"):
                shutil.rmtree(left_by_a_kill, ignore_errors=True)
            with tempfile.TemporaryDirectory(dir=out, prefix=_DRAFT) as scratch:
                new, old = Path(scratch, "new"), Path(scratch, "old")
                for name in SUBFOLDERS:
                    (new / name).mkdir(parents=True)
                    (old / name).mkdir(parents=True)
                yield new
                _swap(out, new, old)
            undo.pop_all()
    except OSError as error:
        raise AstroclustError(
            f"The report cannot be written to {out}: {error.strerror}. Nothing there was changed."
        ) from error


def _make_folder(folder: Path, undo: ExitStack) -> None:
    if folder.is_dir():
        return
    if folder.exists():
        raise AstroclustError(f"{folder} is a file, where the report needs a folder.")
    folder.mkdir()
    undo.callback(_remove_if_empty, folder)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _files_in(folder: Path) -> dict[str, Path]:
    """The files in the places where a report has its own, the index last."""
    paths = [path for name in SUBFOLDERS for path in folder.glob(f"{name}/*")] + [folder / INDEX]
    return {path.relative_to(folder).as_posix(): path for path in paths if path.is_file()}


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _earlier_files(out: Path) -> list[str]:
    """The files that an earlier report wrote and nobody has changed, the manifest first."""
    try:
        hashes = dict(json.loads((out / _MANIFEST).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return []
    present = _files_in(out).items()
    return [
        _MANIFEST,
        *(name for name, p in present if name in hashes and hashes[name] == _hash(p)),
    ]


def _refuse_to_overwrite(out: Path, names: Iterable[str], earlier: Iterable[str]) -> None:
    for name in sorted(set(names) - set(earlier)):
        if (out / name).exists() or (out / name).is_symlink():
            raise AstroclustError(
                f"{out / name} is in the way: it is not from an earlier report, or was changed "
                "since. Move it, or choose another folder with --out."
            )


def _swap(out: Path, new: Path, old: Path) -> None:
    hashes = {name: _hash(path) for name, path in _files_in(new).items()}
    (new / _MANIFEST).write_text(json.dumps(hashes, indent=0), "utf-8")
    coming, going = [_MANIFEST, *hashes], _earlier_files(out)
    _refuse_to_overwrite(out, coming, going)
    # In this order, even a power cut leaves no index without its sheets and no unlisted file.
    moves = [(out / name, old / name) for name in reversed(going)]
    moves += [(new / name, out / name) for name in coming]
    with ExitStack() as undo:
        for name in SUBFOLDERS:
            _make_folder(out / name, undo)
        for source, target in moves:
            source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()
