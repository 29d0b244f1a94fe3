"""What a report reads, beyond a run's results."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog.rows import of_results, one_of, to_columns
from astroclust.columns import Columns

#: Redshifts, and the log-likelihood at each.
Curve = tuple[np.ndarray, np.ndarray]

_PLACE = "candidate, ra, dec, coalesce(z_richness, z_best) AS z, center_offset_arcmin"
_OF_ONE = "run_id = ? AND number = ?"


def result_of(db: Database, run_id: int, number: int) -> dict[str, Any]:
    return next(db.query(f"SELECT * FROM results WHERE {_OF_ONE}", [run_id, number]))


def members_of(db: Database, run_id: int, number: int) -> Columns:
    """The likely galaxies of one result: members first, and the likeliest first."""
    cursor = db.execute(
        "SELECT galaxy, ra, dec, probability, is_member, center_probability, separation_arcmin, "
        "mag, z_phot, z_spec, cz, subcluster FROM memberships WHERE run_id = ? AND number = ? "
        "ORDER BY is_member DESC, probability DESC, separation_arcmin",
        [run_id, number],
    )
    return to_columns(cursor, text=["galaxy"])


def members_with_spectra(db: Database, run_ids: Sequence[int]) -> Columns:
    cursor = db.execute(
        "SELECT run_id, number, ra, dec, z_spec FROM memberships "
        "WHERE run_id IN (SELECT value FROM json_each(?)) AND is_member AND z_spec IS NOT NULL",
        [json.dumps(run_ids)],
    )
    return to_columns(cursor)


def column_of(db: Database, run_id: int | None, name: str) -> dict[int, Any]:
    """A column of a run's results by `number`, or with no run, of `clusters` by `candidate_id`."""
    if run_id is None:
        return dict(db.execute(f"SELECT candidate_id, {name} FROM clusters"))
    return dict(db.execute(f"SELECT number, {name} FROM results WHERE run_id = ?", [run_id]))


def behind_clusters(db: Database, ids: Collection[int] | None) -> dict[int, Collection[int] | None]:
    """The numbers in each run behind these rows of `clusters`. None stands for all."""
    if ids is None:
        return dict.fromkeys(run_id for (run_id,) in db.execute("SELECT id FROM current_runs"))
    behind = defaultdict(set)
    for row in _of_clusters(db, "run_id, number, dynamics_run_id, dynamics_number", ids):
        for run_id, number in (row[:2], row[2:]):
            behind[run_id].add(number)
    return {run_id: numbers for run_id, numbers in behind.items() if run_id is not None}


def place_in_runs(db: Database, candidate_id: int) -> tuple[int, int] | None:
    """The run and number of the result that speaks for a candidate in `clusters`."""
    return next(iter(_of_clusters(db, "run_id, number", [candidate_id])), None)


def taken_by_clusters(db: Database, run_id: int, numbers: Collection[int]) -> dict[int, int]:
    """The `candidate_id` of those of a run's results that speak for their candidate, by number."""
    query = f"SELECT candidate_id FROM identified_detections WHERE {of_results(run_id, numbers)}"
    ids = [each for (each,) in db.execute(query) if each]
    rows = _of_clusters(db, "run_id, number, candidate_id", ids)
    return {number: candidate_id for run, number, candidate_id in rows if run == run_id}


def _of_clusters(db: Database, columns: str, ids: Collection[int]) -> list[Any]:
    query = f"SELECT {columns} FROM clusters WHERE {one_of('candidate_id', ids)} AND run_id"
    return db.execute(query).fetchall()


def peaks_of(db: Database, run_id: int, number: int) -> list[dict[str, Any]]:
    return list(db.query(f"SELECT * FROM peaks WHERE {_OF_ONE} ORDER BY peak", [run_id, number]))


def curve_of(db: Database, run_id: int, number: int) -> Curve | None:
    query = f"SELECT z_min, z_step, log_likelihood FROM curves WHERE {_OF_ONE}"
    stored = db.execute(query, [run_id, number]).fetchone()
    return stored and decoded_curve(*stored)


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


def places(db: Database, run_id: int | None) -> Columns:
    """Where a run's results are, or else the candidates, with what sets their sheets' widths."""
    rows = "clusters ORDER BY candidate_id"
    if run_id is not None:
        rows = f"results WHERE run_id = {run_id:d} ORDER BY number"
    return to_columns(db.execute(f"SELECT {_PLACE} FROM {rows}"), text=["candidate"])
