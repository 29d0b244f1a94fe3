"""A `cluster` run: the method at each candidate."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from astroclust.catalog.candidates import read_candidates
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.columns import Columns, Tables, concatenate, take_rows
from astroclust.engine.detection_rows import COUNTED, checked_members
from astroclust.engine.driver import Findings, Plan
from astroclust.engine.jobs import Parts, Runner
from astroclust.engine.measurement import join_tables, measure_by_tile
from astroclust.engine.plugin_output import checked_values
from astroclust.engine.record import Setup
from astroclust.errors import AstroclustError, UsageError
from astroclust.field import Positions, Tile
from astroclust.ingest.rows import position_names
from astroclust.method import Detections, Method
from astroclust.run_kinds import CLUSTER
from astroclust.science.redshifts import differ
from astroclust.sky import geometry

# A position this near a stored candidate is that candidate: it allows for four decimals.
_SAME_PLACE_ARCSEC = 1.0


def plan_cluster(
    db: CatalogPath, at: tuple[float, float] | None = None, *, fix_redshift: bool = False
) -> Plan:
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
    asked: dict[str, Any] = {} if at is None else {"at": list(map(float, at))}
    measured = positions
    if fix_redshift:
        z = np.where(candidates["z_known"] > 0, candidates["z_known"], np.nan)
        if np.isnan(z).all():
            raise UsageError("--fix-redshift needs candidates that have a z_known.")
        asked["fix_redshift"] = True
        measured = _PositionsWithRedshifts(**vars(positions), z_fixed=z)
    return Plan(CLUSTER, partial(_measure, candidates["name"], measured), positions, asked)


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
    return {
        "name": name,
        "ra": ras,
        "dec": decs,
        "position_err_arcsec": unknown,
        "z_known": unknown,
    }


def _measure(names: np.ndarray, positions: Positions, setup: Setup, runner: Runner) -> Findings:
    task, notes = setup.task, []
    if isinstance(positions, _PositionsWithRedshifts):
        if type(task.method).remeasure is Method.remeasure:
            raise UsageError(f"The method {task.method_name!r} cannot measure at a given redshift.")
        task = replace(task, method=cast(Method, _AtKnownRedshifts(task.method)))
        if free := np.isnan(positions.z_fixed).sum():
            notes.append(f"{free:,} candidates have no z_known, and were measured as usual.")
    parts = measure_by_tile(task, positions, runner, title="Candidates")
    return Findings({}, _rows(parts, names), meta={"notes": notes} if notes else {})


def _rows(parts: Parts, names: np.ndarray) -> Iterator[Tables]:
    # In a dense list the claims take long to settle, so that is done while the rest is stored.
    with ThreadPoolExecutor(1) as pool:
        owner = pool.submit(better_claim, list(parts.only("claims")), len(names))
        yield from parts.only("members", "peaks", "curves", "galaxies")
    detections = join_tables(parts.only("detections"))["detections"]
    if (z := detections.pop("z_fixed", None)) is not None:
        detections["z_richness"] = np.where(np.isnan(z), detections.get("z_richness", z), z)
    detections["shares_members_with"] = np.append(names, [None])[owner.result()]
    yield {"detections": detections | {"candidate": names}}


@dataclass(frozen=True)
class _PositionsWithRedshifts(Positions):
    """Like the other fields, the redshift comes back with each detection."""

    z_fixed: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "_PositionsWithRedshifts":
        return _PositionsWithRedshifts(**take_rows(vars(self), rows))


@dataclass(frozen=True)
class _AtKnownRedshifts:
    """Stands in for a method, and counts the members of its first peak again at `z_known`."""

    method: Method

    @property
    def field_radius_arcmin(self) -> float:
        return self.method.field_radius_arcmin

    def remeasure(self, tile: Tile, centers: Positions, z: np.ndarray) -> Detections | None:
        return self.method.remeasure(tile, centers, z)

    def detect_many(self, tile: Tile, positions: _PositionsWithRedshifts) -> Detections:
        found = checked_values(self.method.detect_many(tile, positions), len(positions))
        rows = np.flatnonzero(np.isfinite(positions.z_fixed))
        if not len(rows):
            return found
        z, unknown = positions.z_fixed[rows], np.full(len(rows), np.nan)
        ra, dec = (values[rows] for values in _centers_at(found, positions.z_fixed))
        centers = Positions(
            np.where(np.isnan(ra), positions.ra[rows], ra),
            np.where(np.isnan(ra), positions.dec[rows], dec),
            unknown,
        )
        counted = self.method.remeasure(tile, centers, z)
        if counted is None:
            raise AstroclustError("it cannot measure at a given redshift")
        values = {name: np.full(len(positions), np.nan) for name in Detections.names()}
        values |= {name: column.copy() for name, column in found.values.items()}
        for name in COUNTED:
            values[name][rows] = counted.values.get(name, unknown)
        values["center_ra"][rows], values["center_dec"][rows] = ra, dec
        # The verdict then speaks of another redshift than the members do.
        values["ambiguous"][rows[differ(values["z_phot"][rows], z)]] = 1
        free, fixed = checked_members(found), checked_members(counted)
        fixed["position"] = rows[fixed["position"]]
        kept = (free["peak"] > 1) | ~np.isin(free["position"], rows)
        members = concatenate([take_rows(free, kept), fixed])
        members = take_rows(members, np.lexsort((members["peak"], members["position"])))
        return replace(found, values=values, members=members)


def _centers_at(found: Detections, z: np.ndarray) -> np.ndarray:
    """RA and Dec of each position's best peak that lies at its redshift; NaN if none does."""
    peaks = found.peaks or {**found.values, "position": np.arange(len(z))}
    centers = np.full((2, len(z)), np.nan)
    agrees = np.isfinite(peaks["z_phot"]) & ~differ(peaks["z_phot"], z[peaks["position"]])
    ranked = np.flatnonzero(agrees)[np.argsort(-peaks["score"][agrees], kind="stable")]
    position, first = np.unique(peaks["position"][ranked], return_index=True)
    centers[:, position] = peaks["center_ra"][ranked[first]], peaks["center_dec"][ranked[first]]
    return centers


def better_claim(parts: Iterable[Tables], n_candidates: int) -> np.ndarray:
    """For each result, the one that has the better claim to its members, or -1."""
    claims = concatenate([part.get("claims", {}) for part in parts])
    if not claims or np.diff(np.sort(claims["galaxy"])).all():
        return np.full(n_candidates, -1)
    # Imported here, since it loads the compiler.
    from astroclust.science.neighbours import borrowed_from

    return borrowed_from(claims["number"], claims["galaxy"], claims["separation"], n_candidates)
