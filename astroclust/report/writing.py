"""The figures, sheets and index of a report, written into one folder."""

from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
from sqlite_utils import Database

from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.colors.model import ColorModel
from astroclust.progress import Progress
from astroclust.report.contents import Contents, Result
from astroclust.report.drawing import Drawn, save_all
from astroclust.report.folder import INDEX, replacing_report
from astroclust.report.pages import ASSETS, TEMPLATES, Pages
from astroclust.report.run_figures import run_drawings
from astroclust.report.wording import sheet_name
from astroclust.sky import pixels
from astroclust.workers import run_jobs

#: A worker gets the whole run's results with each job, which this many repay. Our own choice.
_FEWEST_SHEETS_IN_JOB = 50


def write_folder(
    folder: Path,
    catalog: Database,
    contents: Contents,
    listed: list[Result],
    *,
    red_sequence: ColorModel | None,
    workers: int | None,
    db: CatalogPath,
    progress: Progress,
) -> list[Drawn]:
    """Write the report, with a sheet for each of `listed`, and return its figures."""
    with replacing_report(folder) as draft:
        progress("Sheets", 0, len(listed))
        drawn = save_all(run_drawings(catalog, contents), draft / "figures")
        pages = Pages(
            contents=contents, listed=listed, figures=drawn, db=db, red_sequence=red_sequence
        )
        jobs, done = _by_tile(listed), 0
        with closing(run_jobs(partial(_write_sheets, pages, draft), jobs, workers=workers)) as ends:
            for index, _ in ends:
                done += len(jobs[index])
                progress("Sheets", done, len(listed))
        for name in ASSETS:
            (draft / "assets" / name).write_bytes((TEMPLATES / name).read_bytes())
        (draft / "assets" / "edition.txt").write_text(pages.edition, "utf-8")
        (draft / INDEX).write_text(pages.index(static=True), "utf-8")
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
