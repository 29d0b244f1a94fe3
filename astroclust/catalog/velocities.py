"""Reading what a run on velocities needs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog.rows import in_ranges, quoted, to_columns, to_json
from astroclust.run_kinds import RUN_KINDS
from astroclust.sky import pixels


def read_with_redshifts(
    db: Database, survey: str, names: Sequence[str], ranges: np.ndarray | None
) -> dict[str, np.ndarray]:
    """The galaxies that have `cz` or `z_spec`, in HEALPix index ranges (by default all)."""
    if ranges is None:
        ranges = pixels.index_ranges(np.arange(12), 0)
    source, spans = in_ranges("galaxies", ranges)
    names = list(dict.fromkeys([*names, "cz", "cz_err", "z_spec", "z_spec_err"]))
    listed = ", ".join(f"galaxies.{quoted(name)}" for name in names)
    sql = f"SELECT {listed} FROM {source} WHERE survey = ? AND coalesce(cz, z_spec) IS NOT NULL"
    return to_columns(db.execute(sql, [spans, survey]), text=["id"])


def find_candidate(db: Database, name: str, run_id: int | None) -> dict[str, Any] | None:
    """A candidate's result, with `survey`: in this run, or else the latest one on photometry.

    With no run asked for and none that has it, its row of the candidate list.
    """
    on_photometry = [kind.command for kind in RUN_KINDS.values() if not kind.uses_velocities]
    found = db.query(
        "SELECT results.*, runs.survey FROM results JOIN runs ON runs.id = run_id "
        "WHERE candidate = :name AND iif(:run IS NULL, "
        "command IN (SELECT value FROM json_each(:commands)), run_id = :run) "
        "ORDER BY run_id DESC LIMIT 1",
        {"name": name, "run": run_id, "commands": to_json(on_photometry)},
    )
    listed = db.query("SELECT ra, dec, z_known FROM candidates WHERE name = ?", [name])
    return next(iter([*found, *(listed if run_id is None else ())]), None)


def read_members(db: Database, run_id: int, candidate: str | None) -> dict[str, np.ndarray]:
    """Each galaxy of a run once, with whether it is a member of the candidate, or of any."""
    cursor = db.execute(
        "SELECT galaxy AS id, ra, dec, max(is_member) AS is_member FROM memberships "
        "WHERE run_id = ? AND candidate = coalesce(?, candidate) GROUP BY galaxy",
        [run_id, candidate],
    )
    return to_columns(cursor, text=["id"])
