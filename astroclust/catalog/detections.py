"""Detections as their run computed them, and the galaxy at each result's centre."""

from collections.abc import Collection
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog.rows import of_results, to_columns
from astroclust.columns import Columns
from astroclust.sky.cosmology import C_KM_S

Row = dict[str, Any]
# The central is the member at the optical centre. The margin, in degrees, allows for a centre
# that was typed in review, and is 0.5 arcsec. The LIMIT has each centre worked out once, and not
# again for every member.
_WRITE = """
INSERT OR REPLACE INTO centrals
SELECT r.run_id, r.number, m.galaxy, m.center_probability, m.mag, m.z_spec,
    (SELECT min(other.mag) FROM memberships AS other
     WHERE other.run_id = r.run_id AND other.number = r.number
        AND other.is_member AND other.galaxy != m.galaxy) - m.mag
FROM (SELECT run_id, number, center_ra, center_dec FROM reviewed_detections
      WHERE {which} AND center_ra IS NOT NULL LIMIT -1) AS r
CROSS JOIN memberships AS m ON m.run_id = r.run_id AND m.number = r.number
WHERE abs(m.dec - r.center_dec) < 1.4e-4 AND abs(m.ra - r.center_ra) < 1.4e-4
"""


def number_of(db: Database, run_id: int, candidate: str) -> int | None:
    query = "SELECT number FROM detections WHERE run_id = ? AND candidate = ?"
    row = db.execute(query, [run_id, candidate]).fetchone()
    return None if row is None else int(row[0])


def places(db: Database, run_id: int, decs: Collection[float], reach_deg: float) -> Columns:
    """The names, places and z_phot of a run's detections in the band round these declinations."""
    query = (
        "SELECT number, candidate, ra, dec, z_phot FROM detections "
        "WHERE run_id = ? AND dec BETWEEN ? AND ? ORDER BY number"
    )
    cursor = db.execute(query, [run_id, min(decs) - reach_deg, max(decs) + reach_deg])
    return to_columns(cursor, text=["candidate"])


def computed(db: Database, run_id: int, number: int) -> Row:
    return dict(db.table("detections").get((run_id, number)))


def galaxy_position(
    db: Database, found: Row, survey: str, galaxy: str
) -> tuple[float, float] | None:
    """Where a galaxy is that a detection lists, or that its survey holds."""
    query = (
        "SELECT ra, dec FROM members WHERE run_id = ? AND number = ? AND galaxy = ? "
        "UNION ALL SELECT ra, dec FROM galaxies WHERE id = ? AND survey = ?"
    )
    return db.execute(query, [found["run_id"], found["number"], galaxy, galaxy, survey]).fetchone()


def peaks_of(db: Database, found: Row) -> list[Row]:
    """A detection's redshift peaks. A method that gives none has the one redshift it found."""
    query = "SELECT * FROM peaks WHERE run_id = ? AND number = ? AND peak > 1 ORDER BY peak"
    peaks = [found | {"peak": 1}, *db.query(query, [found["run_id"], found["number"]])]
    return [peak for peak in peaks if peak["z_phot"] is not None]


def members_of(db: Database, found: Row, survey: str) -> dict[str, np.ndarray]:
    """The galaxies that any of a detection's peaks lists, with their spectroscopic redshifts."""
    query = (
        "SELECT m.ra, m.dec, m.z_spec, coalesce(g.z_spec_err, g.cz_err / ?) AS z_spec_err, "
        "probability, center_probability, peak, is_member FROM members AS m "
        "LEFT JOIN galaxies AS g ON g.id = m.galaxy AND g.survey = ? "
        "WHERE run_id = ? AND number = ?"
    )
    return to_columns(db.execute(query, [C_KM_S, survey, found["run_id"], found["number"]]))


def write_centrals(db: Database, run_id: int, numbers: Collection[int] | None = None) -> None:
    """Find the central galaxy of these results, by default all."""
    db.execute(f"DELETE FROM centrals WHERE {of_results(run_id, numbers)}")
    db.execute(_WRITE.format(which=of_results(run_id, numbers)))
