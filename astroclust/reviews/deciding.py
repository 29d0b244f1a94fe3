"""Recording and undoing decisions, and finding the results that still need one."""

import getpass
import os
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import decisions, detections, remeasurements, runs
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.catalog.decisions import Decision
from astroclust.catalog.detections import Row
from astroclust.errors import UsageError
from astroclust.reviews.blind import read_for, votes_of
from astroclust.reviews.doubts import doubts, most_doubtful_first
from astroclust.reviews.refresh import apply_decisions, refresh_run
from astroclust.reviews.remeasuring import measure_again
from astroclust.reviews.standing import decisions_by_number, numbers_decided_on
from astroclust.reviews.votes import VERDICTS
from astroclust.science.columns import texts
from astroclust.sky import geometry

if TYPE_CHECKING:
    from astropy.table import Table

# These limits catch slips of the hand. They are our choice.
_HIGHEST_Z = 3.0
_FURTHEST_CENTER_ARCMIN = 30.0
#: A nearby cluster, measured from velocities, spans degrees.
_FURTHEST_NEARBY_CENTER_ARCMIN = 900.0
#: The parts of a decision that change a result's values.
_CORRECTIONS = ("peak_z", "center_ra", "z")


@dataclass(frozen=True, kw_only=True)
class Choice:
    """What a reviewer decides about one candidate. `astroclust.review` describes the fields."""

    verdict: str | None = None
    peak: int | None = None
    center: tuple[float, float] | str | None = None
    z: float | None = None
    z_err: float | None = None
    note: str | None = None
    settle: bool = False
    #: The ids of the decisions that stood when the reviewer looked, if they are known.
    seen: Sequence[int] | None = None

    def __post_init__(self) -> None:
        if self.verdict not in (None, *VERDICTS):
            raise UsageError(f"A verdict is 'accept', 'reject' or 'unsure', not {self.verdict!r}.")
        if self.settle and self.verdict not in ("accept", "reject"):
            raise UsageError("To settle a candidate, accept or reject it.")
        if self.z is not None and not 0 < self.z <= _HIGHEST_Z:
            raise UsageError(f"A cluster's redshift lies above 0 and at most at {_HIGHEST_Z:g}.")
        if self.z_err is not None and (self.z is None or not 0 < self.z_err < 1):
            raise UsageError("A redshift's error lies between 0 and 1, and goes with a redshift.")
        chosen = (self.verdict, self.peak, self.center, self.z)
        if not self.note and all(value is None for value in chosen):
            raise UsageError("A decision needs a verdict, a peak, a centre, a redshift or a note.")


def record_decision(
    db: CatalogPath, run: runs.Run, found: Row, choice: Choice, reviewer: str | None
) -> None:
    """Log a decision on a detection of `run`, and apply it to every run."""
    reviewer = reviewer_name(reviewer)
    decision = {key: found[key] for key in ("candidate", "ra", "dec")} | {
        "command": run.command,
        "seen_run": run.id,
        "seen_z_phot": found["z_phot"],
        "seen_z_best": found["z_phot"] if found["z_spec"] is None else found["z_spec"],
        "verdict": choice.verdict,
        "z": choice.z,
        "z_err": choice.z_err,
        "note": choice.note or None,
        "reviewer": reviewer,
        "settles": choice.settle,
    }
    with open_catalog(db) as catalog, writing(catalog):
        # The run may have been deleted since it was looked at.
        runs.find_run(catalog, run.id)
        _require_seen(catalog, run, found, choice, reviewer)
        if choice.peak is not None:
            decision |= _peak(catalog, found, choice.peak)
        if choice.center is not None:
            decision |= _center(catalog, run, found, choice.center)
        if not _was_interrupted(catalog, run, found, decision):
            decisions.add_decision(catalog, decision)
        affected = _apply(catalog, decision)
    for run_id, number in affected.items():
        measure_again(db, run_id, [number])


def undo_decision(db: CatalogPath, run: runs.Run, found: Row, reviewer: str | None) -> Decision:
    """Undo the reviewer's latest standing decision on a detection, or else anybody's latest."""
    name = reviewer_name(reviewer)
    with open_catalog(db) as catalog, writing(catalog):
        made = decisions_by_number(catalog, run, [found["number"]]).get(found["number"])
        if not made:
            raise UsageError(f"There is no decision on {found['candidate']} to undo.")
        decision = ([d for d in made if d["reviewer"] == name] or made)[-1]
        decisions.mark_undone(catalog, decision["id"], name)
        affected = _apply(catalog, decision)
    for run_id, number in affected.items():
        measure_again(db, run_id, [number])
    return decision


def still_doubtful(run: int | None, db: CatalogPath, blind_for: str | None = None) -> "Table":
    """A run's doubted results that have no agreed verdict from this very run, the gravest first.

    For a reviewer who votes blind, these are the doubted results that lack that reviewer's vote.
    """
    with open_catalog(db) as catalog:
        record = runs.find_run(catalog, run)
        table = read_for(catalog, record, blind_for)
        if blind_for:
            done = np.isin(table["number"], list(votes_of(catalog, record, blind_for)))
        else:
            voted_on = [
                number
                for number, made in decisions_by_number(catalog, record).items()
                if any(d["verdict"] and d["seen_run"] == record.id for d in made)
            ]
            done = np.isin(table["number"], voted_on) & (texts(table, "dispute") == "")
    table["doubts"] = doubts(table)
    table = table[(table["doubts"] != "") & ~done]
    return table[most_doubtful_first(table)]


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


def reviewer_name(given: str | None) -> str:
    """The given name, else $ASTROCLUST_REVIEWER, else the login name."""
    given = (given or "").strip()
    try:
        return given or os.environ.get("ASTROCLUST_REVIEWER") or getpass.getuser()
    except (KeyError, OSError) as error:
        raise UsageError("Say who decides, with --by NAME or $ASTROCLUST_REVIEWER.") from error


def _require_seen(
    catalog: Database, run: runs.Run, found: Row, choice: Choice, reviewer: str
) -> None:
    """Refuse a decision on values that have changed since, or one that overrules unseen votes."""
    if choice.seen is None:
        return
    for made in decisions_by_number(catalog, run, [found["number"]]).get(found["number"], []):
        is_news = made["id"] not in choice.seen and made["reviewer"] != reviewer
        if is_news and (choice.settle or _is_correction(made)):
            raise UsageError(
                f"Nothing was stored, because {made['reviewer']} has just decided on this "
                "candidate. Reload the page to see it as it is now."
            )


def _was_interrupted(catalog: Database, run: runs.Run, found: Row, decision: Decision) -> bool:
    """Whether this very decision is the latest on a result, and its members are still to count."""
    number = found["number"]
    if number not in remeasurements.waiting(catalog, run.id):
        return False
    latest = decisions_by_number(catalog, run, [number])[number][-1]
    return all(latest[key] == decision.get(key) for key in (*decision, *_CORRECTIONS))


def _is_correction(decision: Decision) -> bool:
    return any(decision.get(key) is not None for key in _CORRECTIONS)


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
        position = detections.galaxy_position(catalog, found, run.survey, center)
        if position is None:
            raise UsageError(
                f"The galaxy {center!r} is not listed in {run.survey}. "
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


def _apply(catalog: Database, decision: Decision) -> dict[int, int]:
    """Refresh the results that a new or undone decision bears on, and give each run's number."""
    affected = {}
    for run in runs.all_runs(catalog):
        if run.command != decision["command"]:
            continue
        [number] = numbers_decided_on(catalog, run, [decision])
        if number is None:
            continue
        # A vote or a note moves nothing, so the cross-match stands.
        refresh = refresh_run if _is_correction(decision) else apply_decisions
        refresh(catalog, run, [number])
        affected[run.id] = number
    return affected
