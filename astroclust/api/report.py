"""A run as a folder of HTML pages and figures that needs no network."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from astroclust.api.color_model import color_model
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.errors import UsageError
from astroclust.progress import Progress, silent
from astroclust.report import MAX_SHEETS
from astroclust.report.contents import Contents, Result
from astroclust.report.drawing import draw_all
from astroclust.report.figures import run_drawings
from astroclust.report.folder import INDEX, replacing_report
from astroclust.report.pages import ASSETS, TEMPLATES, Pages
from astroclust.report.wording import sheet_name
from astroclust.reviews.sample import Sample
from astroclust.sky import pixels
from astroclust.workers import check_workers, run_jobs

#: A worker gets the whole run's results with each job, which this many repay.
_FEWEST_SHEETS_IN_JOB = 50


@dataclass(frozen=True, kw_only=True)
class WrittenReport:
    index: Path
    run: int
    #: That run, and the others that the view `clusters` takes if the report shows it.
    runs: tuple[int, ...]
    n_results: int
    n_sheets: int
    #: Each is `figures/<name>.png` and `figures/<name>.pdf`.
    figures: tuple[str, ...]


def write_report(
    out: str | os.PathLike[str],
    *,
    run: int | None = None,
    candidates: Sequence[str] | str | None = None,
    max_sheets: int = MAX_SHEETS,
    workers: int | None = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> WrittenReport:
    """Write `out`/index.html, a sheet for each result, and the run's figures.

    Totals and figures always cover the whole run.

    Parameters
    ----------
    out : str or path
        The folder. An earlier report in it is replaced; no other file there is touched.
    run : int, optional
        By default, the view `clusters`, or a latest run that is not on the candidates.
    candidates : str or sequence of str, optional
        The candidates that get a row in the index and a sheet. By default, all.
    max_sheets : int
        Of those, only this many are written, the most doubtful first.
    workers : int, optional
        The number of local cores; by default, all. It does not change the pages.

    Returns
    -------
    WrittenReport
        The path of the index, the counts, and the names of the figures.
    """
    if max_sheets < 0:
        raise UsageError("The number of sheets must be 0 or more.")
    check_workers(workers)
    folder = Path(out).expanduser()
    with open_catalog(db) as catalog:
        contents = Contents.read(catalog, Sample.of(catalog, run))
        drawings = run_drawings(catalog, contents)
    listed = contents.rows(contents.places_of(candidates)[:max_sheets])
    models = {n: color_model(n, db=db) for n in {result["run_id"] for result in listed}}
    # Each worker gets a copy of the pages, and needs no figure.
    pages = Pages(contents=contents, listed=listed, db=db, red_sequences=models)
    with replacing_report(folder) as draft:
        progress("Sheets", 0, len(listed))
        figures = draw_all(drawings)
        for name, content in (file for figure in figures for file in figure.files.items()):
            (draft / "figures" / name).write_bytes(content)
        jobs, done = _by_tile(listed), 0
        with closing(run_jobs(partial(_write_sheets, pages, draft), jobs, workers=workers)) as ends:
            for index, _ in ends:
                done += len(jobs[index])
                progress("Sheets", done, len(listed))
        for name in ASSETS:
            (draft / "assets" / name).write_bytes((TEMPLATES / name).read_bytes())
        (draft / "assets" / "edition.txt").write_text(pages.edition, "utf-8")
        (draft / INDEX).write_text(pages.index(figures=figures, static=True), "utf-8")
    return WrittenReport(
        index=folder / INDEX,
        run=contents.run.id,
        runs=contents.sample.ids,
        n_results=len(contents.results),
        n_sheets=len(listed),
        figures=tuple(figure.name for figure in figures if figure.files),
    )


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
