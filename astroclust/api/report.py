"""A run as a folder of HTML pages and figures that needs no network."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sqlite_utils import Database

from astroclust.api.color_model import color_model
from astroclust.catalog import reporting
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.engine.tiles import SurveyStore
from astroclust.errors import UsageError
from astroclust.progress import Progress, silent
from astroclust.report import MAX_SHEETS, figures, nearby_figures
from astroclust.report.contents import Contents, Result
from astroclust.report.drawing import save_all
from astroclust.report.folder import INDEX, replacing_report
from astroclust.report.pages import Pages
from astroclust.report.panels import panels
from astroclust.report.scenes import scenes


@dataclass(frozen=True, kw_only=True)
class WrittenReport:
    index: Path
    run: int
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
    db: CatalogPath = None,
    progress: Progress = silent,
) -> WrittenReport:
    """Write `out`/index.html, a sheet for each result, and the run's figures.

    The index and the sheets hold the named `candidates`, by default all, up to the `max_sheets`
    most doubtful. Totals and figures always cover the whole run. An earlier report in `out` is
    replaced; no other file there is touched.
    """
    if max_sheets < 0:
        raise UsageError("The number of sheets must be 0 or more.")
    folder = Path(out).expanduser()
    with open_catalog(db) as catalog:
        contents = Contents.read(catalog, run, db)
        listed = contents.rows(_chosen(contents, candidates)[:max_sheets])
        with replacing_report(folder) as new:
            write = _write_nearby if contents.is_nearby else _write_candidates
            pages = write(catalog, contents, listed, new, db, progress)
            pages.write_index()
    return WrittenReport(
        index=folder / INDEX,
        run=contents.run.id,
        n_results=len(contents.results),
        n_sheets=len(listed),
        figures=tuple(figure.name for figure in pages.figures if figure.exists),
    )


def _chosen(contents: Contents, candidates: Sequence[str] | str | None) -> np.ndarray:
    names = contents.results["candidate"].tolist()
    if candidates is None:
        return np.arange(len(names))
    wanted = {candidates} if isinstance(candidates, str) else set(candidates)
    if missing := sorted(wanted - set(names)):
        raise UsageError(f"Run {contents.run.id} has no candidate {missing[0]!r}.")
    return np.flatnonzero([name in wanted for name in names])


def _write_candidates(
    catalog: Database,
    contents: Contents,
    listed: list[Result],
    folder: Path,
    db: CatalogPath,
    progress: Progress,
) -> Pages:
    run = contents.run
    progress("Sheets", 0, len(listed))
    drawn = save_all(figures.drawings(catalog, contents), folder / "figures")
    pages = Pages(folder=folder, contents=contents, listed=listed, figures=drawn, db=db)
    model = color_model(run.id, db=db) if listed else None
    for done, scene in enumerate(scenes(catalog, SurveyStore.of(db, contents.survey), run, listed)):
        name = scene.result["candidate"]
        own = reporting.own_columns(catalog, name) if run.command == "cluster" else {}
        pages.write_sheet(scene, panels(scene, model), own)
        progress("Sheets", done + 1, len(listed))
    return pages


def _write_nearby(
    catalog: Database,
    contents: Contents,
    listed: list[Result],
    folder: Path,
    db: CatalogPath,
    progress: Progress,
) -> Pages:
    progress("Figures", 0, None)
    [result] = contents.rows([0])
    galaxies = reporting.members_of(catalog, contents.run.id, result["number"])
    start = contents.run.provenance["start"]["cz_km_s"]
    drawn = save_all(nearby_figures.drawings(result, galaxies, start), folder / "figures")
    pages = Pages(folder=folder, contents=contents, listed=listed, figures=drawn, db=db)
    if listed:
        pages.write_nearby_sheet(result, galaxies)
    return pages
