"""Importing footprints and depth maps."""

import os
from pathlib import Path

from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.ingest import sky_maps
from astroclust.ingest.transaction import ImportReport


def import_footprint(
    source: str | os.PathLike[str],
    *,
    survey: str | None = None,
    invert: bool = False,
    column: str | None = None,
    frame: str | None = None,
    db: CatalogPath = None,
) -> ImportReport:
    """Say which sky a survey covers. Runs leave out the galaxies elsewhere.

    Parameters
    ----------
    source
        A MOC, or a HEALPix or healsparse mask in which positive pixels are covered. A value
        between 0 and 1 is the covered share of its pixel.
    survey
        A survey that has galaxies. The default is the only one stored.
    invert
        Whether the file marks the sky to leave out.
    column
        The column to read, of a map that has several.
    frame
        "equatorial", "galactic" or "ecliptic". The default is the header's, or else equatorial.

    Returns
    -------
    ImportReport
        Its rows are runs of neighbouring pixels.
    """
    with open_catalog(db) as catalog:
        path = Path(source).expanduser()
        return sky_maps.import_footprint(
            catalog, path, survey=survey, invert=invert, column=column, frame=frame
        )


def import_depth(
    source: str | os.PathLike[str],
    *,
    survey: str | None = None,
    sigma: float | None = None,
    column: str | None = None,
    frame: str | None = None,
    db: CatalogPath = None,
) -> ImportReport:
    """Say how deep a survey is from place to place. Sky with no depth counts as not covered.

    Parameters
    ----------
    source
        A HEALPix or healsparse map of the limiting magnitude in the reference band.
    survey
        A survey that has galaxies. The default is the only one stored.
    sigma
        The signal-to-noise ratio at the map's magnitudes. The default is the header's NSIG, or 10.
    column, frame
        As for `import_footprint`.

    Returns
    -------
    ImportReport
        Its rows are runs of neighbouring pixels.
    """
    with open_catalog(db) as catalog:
        path = Path(source).expanduser()
        return sky_maps.import_depth(
            catalog, path, survey=survey, sigma=sigma, column=column, frame=frame
        )
