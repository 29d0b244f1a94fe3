"""A `cluster` run: the method at each candidate."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from astroclust.catalog.candidates import read_candidates
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.columns import Columns, Tables, concatenate, take_rows
from astroclust.engine.driver import Findings, Plan
from astroclust.engine.jobs import Runner
from astroclust.engine.measurement import join_tables, measure_by_tile
from astroclust.engine.record import Setup
from astroclust.errors import AstroclustError, UsageError
from astroclust.field import Positions
from astroclust.ingest.rows import position_names
from astroclust.run_kinds import CLUSTER
from astroclust.science.neighbours import borrowed_from
from astroclust.sky import geometry, pixels

# A position this near a stored candidate is that candidate. Our own choice.
_SAME_PLACE_ARCSEC = 1.0


def plan_cluster(db: CatalogPath, at: tuple[float, float] | None = None) -> Plan:
    """Plan a run over all the catalog's candidates, or at one RA and Dec."""
    with open_catalog(db) as catalog:
        candidates = read_candidates(catalog)
    if at is not None:
        candidates = _candidate_at(candidates, *at)
    if not len(candidates["name"]):
        raise AstroclustError(
            "The catalog has no candidates. Add some with `astroclust import candidates FILE`, "
            "or give one position with `astroclust cluster --at RA DEC`."
        )
    positions = Positions(candidates["ra"], candidates["dec"], candidates["position_err_arcsec"])
    return Plan(CLUSTER, partial(_measure, candidates["name"], positions), positions)


def _candidate_at(stored: Columns, ra: float, dec: float) -> Columns:
    """The stored candidate at a position, or else one that is named after the position."""
    if not (0 <= ra <= 360 and -90 <= dec <= 90):
        raise UsageError(
            f"--at takes RA (0 to 360) and Dec (-90 to 90) in degrees, not {ra} {dec}."
        )
    ras, decs = np.array([[ra % 360], [dec]], float)
    row = geometry.nearest_within(ras, decs, stored["ra"], stored["dec"], _SAME_PLACE_ARCSEC / 60)
    if row[0] >= 0:
        return take_rows(stored, row)
    unknown = np.full(1, np.nan)
    name = position_names(ras, decs, 4)
    return {"name": name, "ra": ras, "dec": decs, "position_err_arcsec": unknown}


def _measure(names: np.ndarray, positions: Positions, setup: Setup, runner: Runner) -> Findings:
    parts = measure_by_tile(setup.task, positions, runner, title="Candidates")
    detections = join_tables(parts.only("detections"))["detections"]
    owner = better_claim(parts.only("members"), len(names))
    detections["candidate"] = names
    detections["shares_members_with"] = np.append(names, [None])[owner]
    return Findings(
        {"detections": detections}, parts.only("members", "peaks", "curves", "galaxies")
    )


def better_claim(parts: Iterable[Tables], n_candidates: int) -> np.ndarray:
    """For each result, the one that has the better claim to its members, or -1."""
    claims = []
    for members in (part["members"] for part in parts if part):
        rows = (members["is_member"] > 0) & (members["peak"] == 1)
        claims.append(
            {
                "candidate": members["number"][rows],
                "galaxy": pixels.pixel_of(members["ra"][rows], members["dec"][rows]),
                "separation": members["separation_arcmin"][rows],
            }
        )
    if not claims:
        return np.full(n_candidates, -1)
    return borrowed_from(**concatenate(claims), n_candidates=n_candidates)
