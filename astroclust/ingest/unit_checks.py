"""Files that read well, but are not what the command takes them for."""

import re
from collections.abc import Mapping

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import candidates, surveys
from astroclust.errors import AstroclustError
from astroclust.ingest import files
from astroclust.photometry import bands_in
from astroclust.sky import pixels

#: Rows in one pixel of `_PLACE_ORDER`, of which matching by position compares every pair. Our own
#: choice.
MOST_AT_ONE_PLACE = 1_000
#: The HEALPix order of pixels 6 arcsec wide.
_PLACE_ORDER = 15
#: Columns that lists of clusters have, and lists of galaxies do not.
_OF_CLUSTERS = re.compile(
    r"iau_?name|det_?id|(cluster|candidate)(_?name)?|mcxc|[34]xmm|psz2|richness|lambda|n_?gals?"
    r"|[mlrfy]_?[25]00.*|fx|lx|ep_8_flux|ml_flux|z_known|position_err_arcsec",
    re.IGNORECASE,
)


def require_galaxies(
    reading: files.Reading, given: Mapping[str, str], survey: surveys.SurveyRecord | None
) -> None:
    """Refuse a list of clusters. Without magnitudes, a table must give no sign of being one."""
    ours = {use.ours for use in reading.columns}
    if any(name.lower().startswith("mag_") for name in (*ours, *given)):
        return
    signs = [label for label in reading.ignored if _OF_CLUSTERS.fullmatch(label)]
    adds_nothing = ours <= {"id", "ra", "dec"} and survey and bands_in(survey.columns)
    if signs or adds_nothing:
        raise AstroclustError(
            f"{reading.name} has no magnitudes{f', and a column {signs[0]}' if signs else ''}. "
            "For clusters, use `astroclust import candidates`. For galaxies, name a band with "
            "--column mag_r=NAME, or say that there is none with --column mag_r=none."
        )


def require_spread(batch: files.Batch, reading: files.Reading) -> None:
    """Refuse a pile of rows at one position, as where 0, 0 stands for unknown."""
    places = pixels.pixel_of(batch.columns["ra"], batch.columns["dec"], _PLACE_ORDER)
    _, first, counts = np.unique(places, return_index=True, return_counts=True)
    if counts.max() > MOST_AT_ONE_PLACE:
        raise AstroclustError(
            f"{reading.name}, {reading.place} {batch.lines[first[counts.argmax()]]}: "
            f"{counts.max():,} rows lie within a few arcsec of this one; the limit is "
            f"{MOST_AT_ONE_PLACE:,}. Check --column ra and --column dec, and leave the position "
            "empty where it is unknown."
        )


def require_degrees(db: Database, batch: files.Batch, reading: files.Reading) -> None:
    """Refuse an RA of no stated unit that meets the catalog's sky only if it is in hours."""
    ra, dec = batch.columns["ra"], batch.columns["dec"]
    if not reading.ra_may_be_hours:
        return
    stored = candidates.read_candidates(db)
    covered = np.concatenate(
        [pixels.pixel_of(stored["ra"], stored["dec"], pixels.CELL_ORDER)]
        + [surveys.cells_of(db, name) for name in surveys.all_surveys(db)]
    )
    as_degrees, as_hours = (
        np.isin(pixels.pixel_of(k * ra % 360, dec, pixels.CELL_ORDER), covered).mean()
        for k in (1, 15)
    )
    if as_hours > 0.5 and not as_degrees:
        raise reading.hours_error("the rows meet the catalog's sky only if they are hours")
