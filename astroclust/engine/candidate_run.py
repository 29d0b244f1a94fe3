"""A `cluster` run: the method at each candidate."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from astroclust.catalog.candidates import read_candidates
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.columns import Tables, concatenate
from astroclust.engine.driver import Findings, Plan
from astroclust.engine.jobs import Runner
from astroclust.engine.measurement import join_tables, measure_by_tile
from astroclust.engine.record import Setup
from astroclust.errors import AstroclustError
from astroclust.field import Positions
from astroclust.run_kinds import CLUSTER
from astroclust.science.neighbours import borrowed_from
from astroclust.sky import pixels


def plan_cluster(db: CatalogPath) -> Plan:
    """Plan a run over all the catalog's candidates."""
    with open_catalog(db) as catalog:
        candidates = read_candidates(catalog)
    if not len(candidates["name"]):
        raise AstroclustError(
            "The catalog has no candidates. Add some with `astroclust import candidates FILE`."
        )
    positions = Positions(candidates["ra"], candidates["dec"], candidates["position_err_arcsec"])
    return Plan(CLUSTER, partial(_measure, candidates["name"], positions), positions)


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
