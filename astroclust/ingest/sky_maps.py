"""Importing a survey's footprint or depth map."""

from pathlib import Path
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import galaxies, sky_maps, surveys
from astroclust.catalog.database import writing
from astroclust.errors import AstroclustError, UsageError
from astroclust.hashing import file_sha256
from astroclust.ingest import partition_reader
from astroclust.ingest.map_files import read_map_file
from astroclust.ingest.transaction import Import, ImportReport
from astroclust.sky import pixels
from astroclust.sky.maps import SkyMap

# All of these are our own choices.
# A map is checked against the galaxies of this many cells, and must hold this share of them.
_CHECKED_CELLS = 100
_LEAST_SHARE = 0.25
# The median of a map of limiting magnitudes lies in this range.
_DEPTH_RANGE_MAG = (15.0, 32.0)


def import_footprint(db: Database, path: Path, *, survey: str | None, invert: bool) -> ImportReport:
    """Store the sky that a survey covers. Values below 1 are the covered share of a pixel."""
    found, layout = read_map_file(path)
    if invert:
        found = found.complement()
    elif len(found.levels) and _is_depth(found):
        layout += "; its values look like magnitudes, which `import depth` would use"
    found = SkyMap(found.ranges, np.minimum(found.levels, 1))
    cure = "If it marks the sky to leave out, such as stars, add --invert."
    return _store(db, path, found, "footprint", survey, {"invert": invert}, layout, cure)


def import_depth(db: Database, path: Path, *, survey: str | None, sigma: float) -> ImportReport:
    """Store a map of limiting magnitudes, brought to a signal-to-noise ratio of 10."""
    if not 1 <= sigma <= 100:
        raise UsageError("--sigma must be from 1 to 100.")
    found, layout = read_map_file(path)
    if not len(found.levels) or not _is_depth(found):
        raise AstroclustError(
            f"{path.name} is {layout}, but its values are not limiting magnitudes. Convert fluxes "
            "or inverse variances to magnitudes; for a mask, use `astroclust import footprint`."
        )
    found = SkyMap(found.ranges, found.levels - 2.5 * np.log10(10 / sigma))
    layout += f", with a median 10-sigma depth of {np.median(found.levels):.2f} mag"
    return _store(db, path, found, "depth", survey, {"sigma": sigma}, layout, "")


def _is_depth(found: SkyMap) -> bool:
    return bool(_DEPTH_RANGE_MAG[0] < np.median(found.levels) < _DEPTH_RANGE_MAG[1])


def _store(
    db: Database,
    path: Path,
    found: SkyMap,
    kind: str,
    survey: str | None,
    options: dict[str, Any],
    layout: str,
    cure: str,
) -> ImportReport:
    sha256 = file_sha256(path)
    with writing(db):
        record = surveys.find_survey(db, survey)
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
                f"{path.name} holds only {share:.0%} of the galaxies of {record.name}. Check that "
                f"it is this survey's, and that its ORDERING is right. {cure}".strip()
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
            sky_maps.record_change(db, record.name, cause=f"{kind} {sha256} {options}")
    return job.report(str(path))


def _share_of_galaxies(db: Database, record: surveys.SurveyRecord, found: SkyMap) -> float:
    cells = np.random.default_rng(0).permutation(surveys.cells_of(db, record.name))
    ranges = pixels.index_ranges(np.sort(cells[:_CHECKED_CELLS]), pixels.CELL_ORDER)
    if record.is_registered:
        some = partition_reader.read_galaxies(db, record, ranges)
    else:
        some = galaxies.read_galaxies(db, record.name, ["ra", "dec"], ranges)
    return float(found.contains(some["ra"], some["dec"]).mean())
