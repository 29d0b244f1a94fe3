"""Which figures a run has."""

from sqlite_utils import Database

from astroclust.report import figures, nearby_figures, selection_figures
from astroclust.report.contents import Contents
from astroclust.report.drawing import Drawing


def run_drawings(catalog: Database, contents: Contents) -> list[Drawing]:
    """Every figure of the run's kind, in the order of the index."""
    if contents.is_nearby:
        return nearby_figures.of_run(catalog, contents)
    return figures.drawings(catalog, contents) + selection_figures.drawings(catalog, contents)
