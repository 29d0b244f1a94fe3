"""The figures, sheets and index of a report, written into one folder."""

from pathlib import Path

from sqlite_utils import Database

from astroclust.catalog import reporting
from astroclust.catalog.database import CatalogPath
from astroclust.colors.model import ColorModel
from astroclust.engine.tiles import SurveyStore
from astroclust.progress import Progress
from astroclust.report import figures, nearby_figures
from astroclust.report.contents import Contents, Result
from astroclust.report.drawing import Drawn, save_all
from astroclust.report.folder import replacing_report
from astroclust.report.pages import Pages
from astroclust.report.panels import panels
from astroclust.report.scenes import scenes


def write_folder(
    folder: Path,
    catalog: Database,
    contents: Contents,
    listed: list[Result],
    *,
    red_sequence: ColorModel | None,
    db: CatalogPath,
    progress: Progress,
) -> list[Drawn]:
    """Write the report, with a sheet for each of `listed`, and return its figures."""
    with replacing_report(folder) as draft:
        progress("Sheets", 0, len(listed))
        draw = nearby_figures.of_run if contents.is_nearby else figures.drawings
        drawn = save_all(draw(catalog, contents), draft / "figures")
        pages = Pages(folder=draft, contents=contents, listed=listed, figures=drawn, db=db)
        if contents.is_nearby:
            for result in listed:
                members = reporting.members_of(catalog, contents.run.id, result["number"])
                pages.write_nearby_sheet(result, members)
        else:
            _write_sheets(catalog, pages, red_sequence, progress)
        pages.write_index()
    return drawn


def _write_sheets(
    catalog: Database, pages: Pages, red_sequence: ColorModel | None, progress: Progress
) -> None:
    run, store = pages.contents.run, SurveyStore.of(pages.db, pages.contents.survey)
    for done, scene in enumerate(scenes(catalog, store, run, pages.listed), 1):
        name = scene.result["candidate"]
        own = reporting.own_columns(catalog, name) if run.kind.lists_candidates else {}
        pages.write_sheet(scene, panels(scene, red_sequence), own)
        progress("Sheets", done, len(pages.listed))
