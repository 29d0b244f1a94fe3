"""Recording and undoing decisions, and finding the results that still need one."""

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import decisions, detections, runs
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.catalog.detections import Row
from astroclust.engine.results import read_results
from astroclust.errors import UsageError
from astroclust.reviews.doubts import doubts, most_doubtful_first
from astroclust.reviews.refresh import refresh_run
from astroclust.reviews.standing import decisions_by_number
from astroclust.sky import geometry

if TYPE_CHECKING:
    from astropy.table import Table

# These limits catch slips of the hand. They are our choice.
_HIGHEST_Z = 3.0
_FURTHEST_CENTER_ARCMIN = 30.0
#: A nearby cluster, measured from velocities, spans degrees.
_FURTHEST_NEARBY_CENTER_ARCMIN = 900.0


@dataclass(frozen=True, kw_only=True)
class Choice:
    """What a reviewer decides about one candidate. `astroclust.review` describes the fields."""

    verdict: str | None = None
    peak: int | None = None
    center: tuple[float, float] | str | None = None
    z: float | None = None
    z_err: float | None = None
    note: str | None = None

    def __post_init__(self) -> None:
        if self.verdict not in (None, "accept", "reject"):
            raise UsageError(f"A verdict is 'accept' or 'reject', not {self.verdict!r}.")
        if self.z is not None and not 0 < self.z <= _HIGHEST_Z:
            raise UsageError(f"A cluster's redshift lies above 0 and at most at {_HIGHEST_Z:g}.")
        if self.z_err is not None and (self.z is None or not 0 < self.z_err < 1):
            raise UsageError("A redshift's error lies between 0 and 1, and goes with a redshift.")
        chosen = (self.verdict, self.peak, self.center, self.z)
        if not self.note and all(value is None for value in chosen):
            raise UsageError("A decision needs a verdict, a peak, a centre, a redshift or a note.")


def record_decision(
    catalog: Database, run: runs.Run, found: Row, choice: Choice, reviewer: str | None
) -> None:
    """Log a decision on a detection of `run`, and apply it to every run, in one transaction."""
    decision = {key: found[key] for key in ("candidate", "ra", "dec")} | {
        "command": run.command,
        "seen_run": run.id,
        "seen_z_phot": found["z_phot"],
        "seen_z_best": found["z_phot"] if found["z_spec"] is None else found["z_spec"],
        "verdict": choice.verdict,
        "z": choice.z,
        "z_err": choice.z_err,
        "note": choice.note or None,
        "reviewer": _reviewer(reviewer),
    }
    if choice.peak is not None:
        decision |= _peak(catalog, found, choice.peak)
    if choice.center is not None:
        decision |= _center(catalog, run, found, choice.center)
    with _changing_decisions(catalog):
        decisions.add_decision(catalog, decision)


def undo_decision(catalog: Database, run: runs.Run, found: Row, reviewer: str | None) -> None:
    """Undo the latest standing decision on a detection of `run`, in every run."""
    with _changing_decisions(catalog):
        made = decisions_by_number(catalog, run).get(found["number"])
        if not made:
            raise UsageError(f"There is no decision on {found['candidate']} to undo.")
        decisions.mark_undone(catalog, made[-1]["id"], _reviewer(reviewer))


def still_doubtful(run: int | None, db: CatalogPath) -> "Table":
    """A run's doubted results that got no verdict in this very run, the most doubtful first."""
    table = read_results(run, db=db)
    table["doubts"] = doubts(table)
    with open_catalog(db) as catalog:
        record = runs.find_run(catalog, table.meta["run"])
        settled = [
            number
            for number, made in decisions_by_number(catalog, record).items()
            if any(d["verdict"] and d["seen_run"] == record.id for d in made)
        ]
    table = table[most_doubtful_first(table)]
    return table[(table["doubts"] != "") & ~np.isin(table["number"], settled)]


def find_detection(catalog: Database, run: runs.Run, candidate: str) -> Row:
    """A candidate's detection in a run. The error for an unknown name suggests similar ones."""
    number = detections.number_of(catalog, run.id, candidate)
    if number is not None:
        return detections.computed(catalog, run.id, number)
    names = runs.read_rows(catalog, "detections", run.id, ["candidate"])["candidate"].tolist()
    like = [name for name in names if candidate.lower() in name.lower()][:3]
    like = like or get_close_matches(candidate, names[:10_000])
    hint = f" Did you mean {' or '.join(map(repr, like))}?" if like else ""
    raise UsageError(f"Run {run.id} has no candidate {candidate!r}.{hint}")


def _reviewer(given: str | None) -> str:
    try:
        return given or os.environ.get("ASTROCLUST_REVIEWER") or getpass.getuser()
    except (KeyError, OSError) as error:
        raise UsageError("Say who decides, with --by NAME or $ASTROCLUST_REVIEWER.") from error


def _peak(catalog: Database, found: Row, number: int) -> dict[str, Any]:
    choices = {peak["peak"]: peak for peak in detections.peaks_of(catalog, found)}
    if number not in choices:
        listed = ", ".join(f"{k} at z = {peak['z_phot']:.3f}" for k, peak in choices.items())
        raise UsageError(
            f"{found['candidate']} has no peak {number}; it has {listed or 'none'}. "
            "Set any other redshift with --redshift."
        )
    return {"peak_z": choices[number]["z_phot"], "peak_z_err": choices[number]["z_phot_err"]}


def _center(
    catalog: Database, run: runs.Run, found: Row, center: tuple[float, float] | str
) -> dict[str, float]:
    if isinstance(center, str):
        position = detections.galaxy_position(catalog, found, center)
        if position is None:
            raise UsageError(
                f"The galaxy {center!r} is not listed with {found['candidate']}. "
                "Give its position with --center RA DEC."
            )
        center = position
    ra, dec = center
    if not (abs(ra) <= 360 and abs(dec) <= 90):
        raise UsageError("A centre is RA and Dec in degrees.")
    offset = geometry.separation_arcmin(ra, dec, found["ra"], found["dec"])
    limit = _FURTHEST_NEARBY_CENTER_ARCMIN if run.kind.uses_velocities else _FURTHEST_CENTER_ARCMIN
    if offset > limit:
        raise UsageError(
            f"That centre is {offset:,.0f} arcmin from {found['candidate']} at {found['ra']:.4f} "
            f"{found['dec']:+.4f}, and may be at most {limit:g}. Give RA and Dec in degrees."
        )
    return {"center_ra": float(geometry.wrap_ra(ra)), "center_dec": float(dec)}


@contextmanager
def _changing_decisions(catalog: Database) -> Iterator[None]:
    """A transaction that ends by refreshing each result whose standing decisions it changed."""
    with writing(catalog):
        before = _standing_ids(catalog)
        yield
        after = _standing_ids(catalog)
        for run_id, number in before.keys() | after.keys():
            if before.get((run_id, number)) != after.get((run_id, number)):
                refresh_run(catalog, runs.find_run(catalog, run_id), [number])


def _standing_ids(catalog: Database) -> dict[tuple[int, int], list[int]]:
    """The standing decisions on each result of every run."""
    return {
        (run.id, number): [decision["id"] for decision in made]
        for run in runs.all_runs(catalog)
        for number, made in decisions_by_number(catalog, run).items()
    }
