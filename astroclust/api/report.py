"""A run as a folder of HTML pages and figures that needs no network."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from astroclust.api.color_model import color_model
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.errors import UsageError
from astroclust.progress import Progress, silent
from astroclust.report import MAX_SHEETS
from astroclust.report.contents import Contents
from astroclust.report.folder import INDEX, write_folder
from astroclust.reviews.sample import Sample
from astroclust.workers import check_workers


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
        listed = contents.rows(contents.places_of(candidates)[:max_sheets])
        models = {n: color_model(n, db=db) for n in {result["run_id"] for result in listed}}
        figures = write_folder(
            folder,
            catalog,
            contents,
            listed,
            red_sequences=models,
            workers=workers,
            db=db,
            progress=progress,
        )
    return WrittenReport(
        index=folder / INDEX,
        run=contents.run.id,
        runs=contents.sample.ids,
        n_results=len(contents.results),
        n_sheets=len(listed),
        figures=tuple(figure.name for figure in figures if figure.files),
    )
