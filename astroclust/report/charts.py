"""Finding charts: a cluster's targets, numbered on its sky, beside their positions."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from astropy.table import Table
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from sqlite_utils import Database

from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.errors import AstroclustError
from astroclust.report import wording
from astroclust.report.contents import Result, rows_of
from astroclust.report.drawing import INK, as_figure, draw_plot, legend
from astroclust.report.plot import Plot
from astroclust.report.sheets import Sheet, sheets
from astroclust.reviews.sample import Sample
from astroclust.science.columns import numbers
from astroclust.sky import geometry

_A4_INCHES = (11.69, 8.27)
_DPI = 150
#: The lines that fit beside a chart.
_MOST_LISTED = 45
_LEAST_HALF_WIDTH_ARCMIN = 1.0
#: The layers that a chart takes from the sheet's sky.
_LAYERS = ("field", "member", "maybe", "group", "position", "xray", "sz")


def charts(catalog: Database, targets: Table, db: CatalogPath) -> Iterator[tuple[Result, Figure]]:
    """A chart for each cluster of a table of targets."""
    for sheet in sheets(catalog, db, _clusters_of(targets, db), {}):
        own = targets[targets["candidate"] == sheet.result["candidate"]]
        yield sheet.result, as_figure(partial(_draw, sheet, own), _A4_INCHES)


def write_charts(targets: Table, out: Path, *, overwrite: bool, db: CatalogPath) -> None:
    """Write the charts as the pages of one PDF, or else as PNG files in the folder `out`."""
    is_pdf = out.suffix.lower() == ".pdf"
    pictures = {
        result["candidate"]: (out / wording.sheet_name(result)).with_suffix(".png")
        for result in _clusters_of(targets, db)
    }
    for path in [out] if is_pdf else pictures.values():
        if path.exists() and not overwrite:
            raise AstroclustError(f"{path} exists. Add --overwrite to replace it.")
    try:
        (out.parent if is_pdf else out).mkdir(parents=True, exist_ok=True)
        # The draft has no name, so that a killed command leaves nothing.
        with open_catalog(db) as catalog, tempfile.TemporaryFile() as draft:
            if not is_pdf:
                for result, chart in charts(catalog, targets, db):
                    chart.savefig(pictures[result["candidate"]], dpi=_DPI)
                return
            with PdfPages(draft) as pdf:
                for _, chart in charts(catalog, targets, db):
                    pdf.savefig(chart, dpi=_DPI)
            draft.seek(0)
            with out.open("wb") as file:
                shutil.copyfileobj(draft, file)
    except OSError as error:
        raise AstroclustError(f"{out} cannot be written: {error.strerror}.") from error


def _clusters_of(targets: Table, db: CatalogPath) -> list[Result]:
    run = None if "runs" in targets.meta else targets.meta["run"]
    with open_catalog(db) as catalog:
        results = Sample.of(catalog, run).read(catalog)
    return rows_of(results[np.isin(results["candidate"], targets["candidate"])])


def _plain_sky(sky: Plot) -> Plot:
    """The galaxies as an image shows them or else as grey dots, with nothing to hide them."""
    marks = [mark for mark in sky.marks if mark.layer.startswith(_LAYERS)]
    marks = [replace(m, style="field") if m.kind == "circles" else m for m in marks]
    return replace(sky, marks=marks, legend=sky.legend | {"field": "galaxy"})


def _draw(sheet: Sheet, targets: Table, figure: Figure) -> str:
    (axes, margin), result = figure.subplots(1, 2, width_ratios=[1.8, 1]), sheet.result
    [sky] = sheet.panels["sky"].plots
    draw_plot(_plain_sky(sky), axes)
    ra, dec = numbers(targets, "ra"), numbers(targets, "dec")
    scale = sky.y.end / sheet.half_width_arcmin
    east, north = scale * np.array(geometry.to_plane(ra, dec, *sheet.center))
    color = "#ffd23f" if sky.picture else INK
    axes.scatter(
        east, north, 150, facecolors="none", edgecolors=color, label="target", gid="target"
    )
    for priority, x, y in zip(targets["priority"], east, north, strict=True):
        axes.annotate(priority, (x, y), (6, 5), textcoords="offset points", color=color)
    reach = max(1.15 * np.abs([east, north]).max(), scale * _LEAST_HALF_WIDTH_ARCMIN)
    axes.set(xlim=(reach, -reach), ylim=(-reach, reach))
    hms, dms = geometry.sexagesimal(np.r_[sheet.center[0], ra], np.r_[sheet.center[1], dec])
    title = f"{result['candidate']}    z = {wording.cell(result, 'z_best')}"
    axes.set_title(title, loc="left", weight="bold", parse_math=False)
    axes.set_title(f"Origin {hms[0]} {dms[0]} (ICRS). North is up, east left.", loc="right")
    legend(figure, axes)

    band = str(targets.meta.get("mag", "")).removeprefix("mag_") or "mag"
    lines = [f"{'':3} {'RA':<12} {'Dec':<12} {band:>5}"]
    rows = zip(targets["priority"], hms[1:], dms[1:], numbers(targets, "mag"), strict=True)
    for priority, hours, degrees, mag in list(rows)[:_MOST_LISTED]:
        lines.append(f"{priority:3} {hours} {degrees} {wording.shown(float(mag), 'mag'):>5}")
    if len(targets) > _MOST_LISTED:
        lines.append(f"and {len(targets) - _MOST_LISTED} more, in the list of targets")
    margin.text(0.04, 0.99, "\n".join(lines), family="monospace", va="top", parse_math=False)
    margin.set_axis_off()
    return sheet.panels["sky"].note
