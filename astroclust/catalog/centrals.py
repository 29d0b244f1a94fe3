"""The central galaxy of each result."""

from collections.abc import Collection

from sqlite_utils import Database

from astroclust.catalog.rows import to_json

# The central is the member at the optical centre. The margin, in degrees, allows for a centre
# that was typed in review: 0.5 arcsec, our own choice.
_WRITE = """
INSERT OR REPLACE INTO centrals
SELECT r.run_id, r.number, m.galaxy, m.center_probability, m.mag, m.z_spec,
    (SELECT min(other.mag) FROM memberships AS other
     WHERE other.run_id = r.run_id AND other.number = r.number
        AND other.is_member AND other.galaxy != m.galaxy) - m.mag
FROM results AS r CROSS JOIN memberships AS m ON m.run_id = r.run_id AND m.number = r.number
WHERE r.run_id = :run AND {which} AND r.center_ra IS NOT NULL
    AND abs(m.dec - r.center_dec) < 1.4e-4 AND abs(m.ra - r.center_ra) < 1.4e-4
"""


def write_centrals(db: Database, run_id: int, numbers: Collection[int] | None = None) -> None:
    """Find the central galaxy of these results, by default all."""
    which = "1" if numbers is None else "r.number IN (SELECT value FROM json_each(:numbers))"
    values = {"run": run_id, "numbers": to_json(list(numbers or ()))}
    db.execute(f"DELETE FROM centrals AS r WHERE run_id = :run AND {which}", values)
    db.execute(_WRITE.format(which=which), values)
