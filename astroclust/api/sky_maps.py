"""Importing footprints and depth maps."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import galaxies, sky_maps, surveys
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.errors import AstroclustError, UsageError
from astroclust.hashing import file_sha256
from astroclust.ingest import partition_reader
from astroclust.ingest.map_files import read_map_file
from astroclust.ingest.transaction import Import, ImportReport
from astroclust.photometry import reference_band
from astroclust.sky import pixels
from astroclust.sky.maps import SkyMap

#: A map is checked against the galaxies of this many cells, and must hold this share of them.
_CHECKED_CELLS, _LEAST_SHARE = 100, 0.25
#: The median of a map of limiting magnitudes lies in this range: from plates to JWST.
_DEPTH_RANGE_MAG = (15.0, 32.0)
_SHARE_COLUMNS = ("fracgood", "fracdet", "fracarea", "mask", "signal")
_DEPTH_COLUMNS = ("limmag", "maglim", "depth", "galdepth", "signal")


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
    path = Path(source).expanduser()
    with open_catalog(db) as catalog:
        record = surveys.find_survey(catalog, survey)
        file = read_map_file(path, _SHARE_COLUMNS, column, frame)
        shares = SkyMap(file.values.ranges, np.minimum(file.values.levels, 1))
        found, zeros = shares.where(shares.levels > 0), shares.where(shares.levels == 0)
        if invert and len(zeros.levels):
            # A file that lists unmasked pixels too says nothing for the sky that it leaves out.
            found = SkyMap(shares.ranges, 1 - shares.levels).where(shares.levels < 1)
        elif invert:
            found = shares.complement()
        elif file.may_be_flags:
            zeros = zeros if len(zeros.levels) else found.complement()
            if _share_of_galaxies(catalog, record, zeros) > _share_of_galaxies(
                catalog, record, found
            ):
                raise AstroclustError(
                    f"{path.name} holds whole numbers, and most galaxies lie where it is 0. If it "
                    "is a mask of bits in which 0 is good, add --invert."
                )
        elif _is_depth(file.values.where(shares.levels > 0)):
            hint = "; its values look like magnitudes, which `import depth` would use"
            file = replace(file, layout=file.layout + hint)
        options = {"invert": invert} | _given(column=column, frame=frame)
        cure = "If it marks the sky to leave out, such as stars, add --invert."
        return _store(catalog, path, found, "footprint", record, options, file.layout, cure)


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
    path = Path(source).expanduser()
    with open_catalog(db) as catalog:
        record = surveys.find_survey(catalog, survey)
        band = reference_band(record.columns)
        of_band = [form for name in _DEPTH_COLUMNS for form in (f"{name}{band}", f"{band}{name}")]
        file = read_map_file(path, [*of_band, str(band), *_DEPTH_COLUMNS], column, frame)
        if sigma is None:
            sigma = file.n_sigma or 10.0
        if not 1 <= sigma <= 100:
            raise UsageError("--sigma must be from 1 to 100.")
        found = file.values.where(file.values.levels > 0)
        if not _is_depth(found):
            raise AstroclustError(
                f"{path.name} is {file.layout}, but its values are not limiting magnitudes. "
                "Convert fluxes or inverse variances to magnitudes, or name another --column; for "
                "a mask, use `astroclust import footprint`."
            )
        found = SkyMap(found.ranges, found.levels - 2.5 * np.log10(10 / sigma))
        layout = (
            f"{file.layout}, at {sigma:g} sigma, with a median 10-sigma depth of "
            f"{np.median(found.levels):.2f} mag"
        )
        options = {"sigma": sigma} | _given(column=column, frame=frame)
        return _store(catalog, path, found, "depth", record, options, layout, "")


def _given(**options: str | None) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value}


def _is_depth(found: SkyMap) -> bool:
    low, high = _DEPTH_RANGE_MAG
    return bool(len(found.levels) and low < np.median(found.levels) < high)


def _store(
    db: Database,
    path: Path,
    found: SkyMap,
    kind: str,
    record: surveys.SurveyRecord,
    options: dict[str, Any],
    layout: str,
    cure: str,
) -> ImportReport:
    sha256 = file_sha256(path)
    with writing(db):
        job = Import(
            kind=kind, source=path.name, survey=record.name, sha256=sha256, options=options
        )
        job.tally.read = len(found.levels)
        current = sky_maps.current_import(db, record.name, kind)
        if (earlier := job.earlier(db)) and earlier["id"] == current:
            job.tally.notes.append("This was imported before, so nothing is added.")
            return job.report(str(path))
        share = _share_of_galaxies(db, record, found)
        if share < _LEAST_SHARE:
            raise AstroclustError(
                f"{path.name} holds only {share:.0%} of the galaxies of {record.name}. It is "
                f"{layout}. Check that it is this survey's, and its ORDERING. {cure}".strip()
            )
        job.tally.added = job.tally.read
        job.tally.notes.append(f"It is {layout}, and covers {found.area_deg2:,.3f} deg².")
        if share < 1:
            job.tally.notes.append(
                f"About {1 - share:.1%} of the galaxies lie outside it. Runs will leave them out."
            )
        if current is not None:
            job.tally.notes.append(f"It takes the place of import {current}.")
        with job.transaction(db) as import_id:
            sky_maps.store_map(db, import_id, found)
    return job.report(str(path))


def _share_of_galaxies(db: Database, record: surveys.SurveyRecord, found: SkyMap) -> float:
    cells = np.random.default_rng(0).permutation(surveys.cells_of(db, record.name))
    ranges = pixels.index_ranges(np.sort(cells[:_CHECKED_CELLS]), pixels.CELL_ORDER)
    if record.is_registered:
        some = partition_reader.read_galaxies(db, record, ranges)
    else:
        some = galaxies.read_galaxies(db, record.name, ["ra", "dec"], ranges)
    return float(found.contains(some["ra"], some["dec"]).mean())
