"""How the magnitudes of a stored survey were made."""

import json

from sqlite_utils import Database

from astroclust.catalog.rows import quoted
from astroclust.photometry import bands_in


def were_dereddened(db: Database, survey: str, before_import: int) -> bool | None:
    """Whether the latest magnitudes to come in were dereddened; None if none came."""
    rows = db.execute(
        "SELECT query, options, columns FROM imports WHERE survey = ? AND kind = 'galaxies' "
        "AND removed_at IS NULL AND id < ? AND rows_added + rows_updated > 0 ORDER BY id DESC",
        [survey, before_import],
    )
    for query, options, columns in rows.fetchall():
        # Every fetch stores dereddened magnitudes.
        if query is not None:
            return True
        if hows := [how for ours, _, how in json.loads(columns) if bands_in([ours])]:
            said = any(json.loads(options).get(name) for name in ("deredden", "dereddened"))
            return said or any("dereddened" in how for how in hows)
    return None


def any_older(db: Database, survey: str, import_id: int) -> bool:
    """Whether a galaxy that dust may redden has magnitudes which this import left alone."""
    bands = bands_in(db.table("galaxies").columns_dict)
    known = " OR ".join(f"{quoted(f'mag_{band}')} IS NOT NULL" for band in bands)
    sql = (
        f"SELECT 1 FROM galaxies WHERE survey = ? AND import_id < ? AND ebv IS NOT 0 AND ({known})"
    )
    return db.execute(f"{sql} LIMIT 1", [survey, import_id]).fetchone() is not None
