"""Members and richness that were measured again, at a centre or redshift chosen in review."""

import json
from collections.abc import Mapping
from typing import Any

from sqlite_utils import Database

from astroclust.catalog.rows import insert_columns, insert_row
from astroclust.columns import ReadColumns

#: The columns of `reviews` and of `remeasurements` that say where members are counted.
PLACE = ("members_ra", "members_dec", "members_z")
#: The `peak` under which `members` holds these galaxies.
_PEAK = 0
_OF_RESULT = "run_id = ? AND number = ?"


def measured_at(db: Database, run_id: int, number: int, place: Mapping[str, Any]) -> dict[str, Any]:
    """What was measured for a result at this very place; empty if nothing was."""
    same = " AND ".join(f"{name} IS ?" for name in PLACE)
    row = db.execute(
        f"SELECT measured FROM remeasurements WHERE {_OF_RESULT} AND {same}",
        [run_id, number, *(place.get(name) for name in PLACE)],
    ).fetchone()
    return json.loads(row[0]) if row else {}


def waiting(db: Database, run_id: int) -> dict[int, dict[str, Any]]:
    """The reviews of a run whose members have yet to be measured again, by number."""
    query = (
        "SELECT v.* FROM reviews AS v LEFT JOIN remeasurements AS a USING (run_id, number) "
        "WHERE run_id = ? AND v.members_ra IS NOT NULL AND a.measured IS NULL"
    )
    return {review["number"]: review for review in db.query(query, [run_id])}


def add(
    db: Database, review: Mapping[str, Any], measured: Mapping[str, Any], members: ReadColumns
) -> None:
    """Store what was measured at the place that a review asks for."""
    result = {name: review[name] for name in ("run_id", "number")}
    place = {name: review[name] for name in PLACE}
    insert_row(db, "remeasurements", result | place | {"measured": measured})
    insert_columns(db, "members", {**members, **result, "peak": _PEAK})


def remove(db: Database, run_id: int, number: int) -> None:
    db.execute(f"DELETE FROM remeasurements WHERE {_OF_RESULT}", [run_id, number])
    db.execute(f"DELETE FROM members WHERE {_OF_RESULT} AND peak = {_PEAK}", [run_id, number])
