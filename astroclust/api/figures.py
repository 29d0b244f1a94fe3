"""A run's figures and a sheet's panels as Matplotlib figures, for notebooks and papers."""

from contextlib import suppress

from matplotlib.figure import Figure

from astroclust.api.color_model import color_model
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.errors import AstroclustError, UsageError
from astroclust.report.contents import Contents, rows_of
from astroclust.report.drawing import Drawing, NothingToDrawError, as_figure, draw_plot, legend
from astroclust.report.figures import run_drawings
from astroclust.report.plot import SQUARE, Panel, Plot
from astroclust.report.scenes import Scanner
from astroclust.report.sheets import sheets
from astroclust.reviews.sample import Sample


def figure(name: str, run: int | None = None, *, db: CatalogPath = None) -> Figure:
    """One of the report's figures of a run.

    Parameters
    ----------
    name : str
        The name of its file in the report, such as "purity".

    Returns
    -------
    matplotlib.figure.Figure
        Its `get_label()` is the caption.
    """
    drawings = _drawings(run, db)
    if name not in drawings:
        raise UsageError(f"There is no figure {name!r}. This run's are {', '.join(drawings)}.")
    try:
        return as_figure(drawings[name].draw)
    except NothingToDrawError as lack:
        raise AstroclustError(f"The figure {name} cannot be drawn. {lack}") from None


def figures(run: int | None = None, *, db: CatalogPath = None) -> dict[str, Figure]:
    """All the figures that a run can support.

    Returns
    -------
    dict of matplotlib.figure.Figure
        By name, as `figure` gives them.
    """
    drawn = {}
    for name, drawing in _drawings(run, db).items():
        with suppress(NothingToDrawError):
            drawn[name] = as_figure(drawing.draw)
    return drawn


def panel(
    candidate: str,
    name: str = "sky",
    *,
    run: int | None = None,
    color: str | None = None,
    db: CatalogPath = None,
) -> Figure:
    """One panel of a candidate's sheet.

    Parameters
    ----------
    candidate : str
        Its name.
    name : str
        "sky", "colors", "redshift" or "velocities". A run on velocities has "sky", "phase_space"
        and "velocities".
    color : str, optional
        For "colors", a colour such as "g-r". The default spans the 4000 Å break.

    Returns
    -------
    matplotlib.figure.Figure
        Its `get_label()` is the panel's note. The sky is in arcmin east and north of the candidate,
        or as its axes say.
    """
    found = _panels(candidate, run, db)
    if name not in found:
        raise UsageError(
            f"There is no panel {name!r}. This sheet has {', '.join(found) or 'none'}."
        )
    chosen = found[name]
    if not chosen.plots:
        raise AstroclustError(f"The panel {name} of {candidate} cannot be drawn. {chosen.note}")
    if color is None:
        return _as_figure(chosen, chosen.plots[chosen.first])
    plots = {plot.title.replace(" \N{MINUS SIGN} ", "-"): plot for plot in chosen.plots}
    if name != "colors" or color not in plots:
        choices = f"one of {', '.join(plots)}" if name == "colors" else "for the panel colors"
        raise UsageError(f"`color` is {choices}.")
    return _as_figure(chosen, plots[color])


def panels(candidate: str, *, run: int | None = None, db: CatalogPath = None) -> dict[str, Figure]:
    """All the panels of a candidate's sheet that have something to show.

    Parameters
    ----------
    candidate : str
        Its name.

    Returns
    -------
    dict of matplotlib.figure.Figure
        By name, as `panel` gives them.
    """
    found = _panels(candidate, run, db).items()
    return {name: _as_figure(each, each.plots[each.first]) for name, each in found if each.plots}


def _drawings(run: int | None, db: CatalogPath) -> dict[str, Drawing]:
    with open_catalog(db) as catalog:
        drawings = run_drawings(catalog, Contents.read(catalog, Sample.of(catalog, run)))
    return {drawing.name: drawing for drawing in drawings}


def _panels(candidate: str, run: int | None, db: CatalogPath) -> dict[str, Panel]:
    with open_catalog(db) as catalog:
        sample = Sample.of(catalog, run)
        [result] = rows_of(sample.read(catalog, keys=[sample.key_of(catalog, candidate)]))
        models = {result["run_id"]: color_model(result["run_id"], db=db)}
        [sheet] = sheets(catalog, db, [result], models, Scanner(sample.run, db))
    return sheet.panels


def _as_figure(chosen: Panel, plot: Plot) -> Figure:
    def draw(on: Figure) -> str:
        draw_plot(plot, axes := on.subplots())
        legend(on, axes)
        return f"{chosen.note} {plot.note}".strip()

    return as_figure(draw, (6.0, 6.4) if plot.y.length == SQUARE else (6.0, 4.0))
