"""The central galaxy of each result, and the photometry of the galaxies that a run names."""

from collections.abc import Collection, Sequence

import numpy as np
from sqlite_utils import Database

from astroclust.catalog.rows import quoted, to_columns, to_json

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


def read_photometry(
    db: Database, survey: str, ids: Sequence[str | None], names: Sequence[str]
) -> dict[str, np.ndarray]:
    """These columns of the galaxies with these ids, in their order; NaN where there is none."""
    stored = db.table("galaxies").columns_dict
    listed = ", ".join(f"g.{quoted(name)}" for name in names if name in stored)
    if not listed:
        return {}
    query = (
        f"SELECT {listed} FROM json_each(?) AS wanted "
        "LEFT JOIN galaxies AS g INDEXED BY galaxies_by_id ON g.id = wanted.value AND g.survey = ?"
    )
    return to_columns(db.execute(query, [to_json(list(ids)), survey]))
