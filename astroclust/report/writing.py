"""The figures, sheets and index of a report, written into one folder."""

from pathlib import Path

from sqlite_utils import Database

from astroclust.catalog.database import CatalogPath
from astroclust.colors.model import ColorModel
from astroclust.progress import Progress
from astroclust.report.contents import Contents, Result
from astroclust.report.drawing import Drawn, save_all
from astroclust.report.folder import INDEX, replacing_report
from astroclust.report.pages import ASSETS, TEMPLATES, Pages
from astroclust.report.run_figures import run_drawings
from astroclust.report.wording import sheet_name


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
        drawn = save_all(run_drawings(catalog, contents), draft / "figures")
        pages = Pages(
            contents=contents, listed=listed, figures=drawn, db=db, red_sequence=red_sequence
        )
        for done, (result, page) in enumerate(pages.sheets(catalog, listed, static=True), 1):
            (draft / "sheets" / sheet_name(result)).write_text(page, "utf-8")
            progress("Sheets", done, len(listed))
        for name in ASSETS:
            (draft / "assets" / name).write_bytes((TEMPLATES / name).read_bytes())
        (draft / "assets" / "edition.txt").write_text(pages.edition, "utf-8")
        (draft / INDEX).write_text(pages.index(static=True), "utf-8")
    return drawn
