"""What a report reads, beyond a run's results."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog.rows import to_columns
from astroclust.columns import Columns

#: Redshifts, and the log-likelihood at each.
Curve = tuple[np.ndarray, np.ndarray]

_OF_SOME = "run_id = ? AND number IN (SELECT value FROM json_each(?))"


def members_of(db: Database, run_id: int, number: int) -> Columns:
    """The likely galaxies of one result: members first, and the likeliest first."""
    cursor = db.execute(
        "SELECT galaxy, ra, dec, probability, is_member, center_probability, separation_arcmin, "
        "mag, z_phot, z_spec, cz, subcluster FROM memberships WHERE run_id = ? AND number = ? "
        "ORDER BY is_member DESC, probability DESC, separation_arcmin",
        [run_id, number],
    )
    return to_columns(cursor, text=["galaxy"])


def members_with_spectra(db: Database, run_id: int) -> Columns:
    cursor = db.execute(
        "SELECT number, ra, dec, z_spec FROM memberships "
        "WHERE run_id = ? AND is_member AND z_spec IS NOT NULL",
        [run_id],
    )
    return to_columns(cursor)


def peaks_of(db: Database, run_id: int, numbers: Sequence[int]) -> dict[int, list[dict[str, Any]]]:
    peaks = defaultdict(list)
    sql = f"SELECT * FROM peaks WHERE {_OF_SOME} ORDER BY number, peak"
    for row in db.query(sql, [run_id, json.dumps(numbers)]):
        peaks[row["number"]].append(row)
    return peaks


def curves_of(db: Database, run_id: int, numbers: Sequence[int]) -> dict[int, Curve]:
    sql = f"SELECT number, z_min, z_step, log_likelihood FROM curves WHERE {_OF_SOME}"
    rows = db.execute(sql, [run_id, json.dumps(numbers)])
    return {number: decoded_curve(*stored) for number, *stored in rows}


def decoded_curve(z_min: float, z_step: float, log_likelihood: bytes) -> Curve:
    values = np.frombuffer(log_likelihood, "<f4").astype(float)
    return z_min + z_step * np.arange(len(values)), values


def own_columns(db: Database, candidate_id: int | None) -> dict[str, Any]:
    """The columns of the candidate's file that were kept as they came."""
    row = db.execute("SELECT extra FROM candidates WHERE id = ?", [candidate_id]).fetchone()
    return json.loads(row[0]) if row else {}


def density_bins(db: Database, run_id: int) -> Columns:
    cursor = db.execute("SELECT * FROM densities WHERE run_id = ? ORDER BY z_min", [run_id])
    return to_columns(cursor, text=["sample"])


def result_places(db: Database, run_id: int) -> Columns:
    """Where a run's results are, with what sets the width of their sheets."""
    cursor = db.execute(
        "SELECT candidate, ra, dec, coalesce(z_richness, z_best) AS z, center_offset_arcmin "
        "FROM results WHERE run_id = ? ORDER BY number",
        [run_id],
    )
    return to_columns(cursor, text=["candidate"])


def candidate_places(db: Database) -> Columns:
    """As `result_places`, for the stored candidates, by the latest run of `cluster` if any."""
    cursor = db.execute(
        "SELECT c.name AS candidate, c.ra, c.dec, coalesce(r.z_richness, c.z_known) AS z, "
        "r.center_offset_arcmin FROM candidates AS c LEFT JOIN ("
        "  SELECT candidate_id, z_richness, center_offset_arcmin FROM results"
        "  WHERE run_id = (SELECT max(id) FROM runs WHERE command = 'cluster')"
        ") AS r ON r.candidate_id = c.id ORDER BY c.id"
    )
    return to_columns(cursor, text=["candidate"])
