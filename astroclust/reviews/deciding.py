"""Recording and undoing decisions. A step that is repeated counts once."""

import getpass
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlite_utils import Database

from astroclust.catalog import decisions, detections, runs
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.catalog.decisions import Decision
from astroclust.catalog.detections import Row
from astroclust.engine.reviewed.remeasuring import measure_again
from astroclust.engine.reviewed.standing import decisions_by_number, numbers_decided_on, refresh_run
from astroclust.engine.reviewed.votes import VERDICTS, is_by, voter
from astroclust.errors import UsageError
from astroclust.sky import geometry

# These limits catch slips of the hand.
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
) -> Decision:
    """Log a decision on a detection of `run`, unless it stands already, and apply it everywhere."""
    decision = {key: found[key] for key in ("candidate", "ra", "dec")} | {
        "command": run.command,
        "seen_run": run.id,
        "seen_z_phot": found["z_phot"],
        "seen_z_best": found["z_phot"] if found["z_spec"] is None else found["z_spec"],
        **dict.fromkeys(("peak_z", "center_ra", "center_dec")),
        "verdict": choice.verdict,
        "z": choice.z,
        "z_err": choice.z_err,
        "note": choice.note or None,
        "settles": choice.settle,
    }
    with open_catalog(db) as catalog, writing(catalog):
        # The run may have been deleted since it was looked at.
        runs.find_run(catalog, run.id)
        decision["reviewer"] = name = _as_first_spelled(catalog, reviewer)
        if choice.peak is not None:
            decision |= _peak(catalog, found, choice.peak)
        if choice.center is not None:
            decision |= _center(catalog, run, found, choice.center)
        made = history(catalog, run, found["number"])
        if not (stored := _repeated(decision, made, choice.seen)):
            _require_seen(made, choice, name)
            decisions.add_decision(catalog, decision)
            stored = history(catalog, run, found["number"])[-1]
        affected = _apply(catalog, decision)
    for run_id, number in affected.items():
        measure_again(db, run_id, [number])
    return stored


def undo_decision(
    db: CatalogPath,
    run: runs.Run,
    found: Row,
    reviewer: str | None,
    which: int | Literal["last"] | None,
) -> str:
    """Undo a decision on a detection, as `astroclust.undo_review` describes, and say which."""
    candidate = found["candidate"]
    with open_catalog(db) as catalog, writing(catalog):
        name, made = _as_first_spelled(catalog, reviewer), history(catalog, run, found["number"])
        own = [decision for decision in made if is_by(decision, name)] or made
        standing = [decision for decision in own if not decision["undone_at"]]
        by_id = [decision for decision in made if decision["id"] == which]
        if not (chosen := standing if which is None else own if which == "last" else by_id):
            numbered = f" {which}" if isinstance(which, int) else ""
            raise UsageError(f"There is no decision{numbered} on {candidate} to undo.")
        decision = chosen[-1]
        if not decision["undone_at"]:
            decisions.mark_undone(catalog, decision["id"], name)
        affected = _apply(catalog, decision)
    for run_id, number in affected.items():
        measure_again(db, run_id, [number])
    whose = "" if is_by(decision, name) else ", by another reviewer"
    done = "Already undone" if decision["undone_at"] else "Undone"
    said = f"{done} for {candidate}: {describe(decision)}{whose}."
    if which == "last" and decision["undone_at"] and standing:
        said += f" To undo {describe(standing[-1])} too, add --decision {standing[-1]['id']}."
    return said


def history(catalog: Database, run: runs.Run, number: int) -> list[Decision]:
    """Every decision on a detection, oldest first, with those that were undone."""
    return decisions_by_number(catalog, run, [number], undone=True).get(number, [])


def describe(decision: Decision) -> str:
    """What was decided, in a few words."""
    wording = {
        "verdict": "settled as {verdict}" if decision["settles"] else "{verdict}",
        "peak_z": "the peak at z = {peak_z:.3f}",
        "center_ra": "the centre at {center_ra:.5f} {center_dec:+.5f}",
        "z": "z = {z:g}" if decision["z_err"] is None else "z = {z:g} ± {z_err:g}",
        "note": 'the note "{note}"',
    }
    return ", ".join(
        text.format(**decision) for k, text in wording.items() if decision[k] is not None
    )


def is_correction(decision: Decision) -> bool:
    return any(decision[key] is not None for key in _CORRECTIONS)


def reviewer_name(given: str | None) -> str:
    """The given name, else $ASTROCLUST_REVIEWER, else the login name."""
    given = (given or "").strip()
    try:
        return given or os.environ.get("ASTROCLUST_REVIEWER") or getpass.getuser()
    except (KeyError, OSError) as error:
        raise UsageError("Say who decides, with --by NAME or $ASTROCLUST_REVIEWER.") from error


def _as_first_spelled(catalog: Database, reviewer: str | None) -> str:
    name = reviewer_name(reviewer)
    return next((n for n in decisions.reviewers(catalog) if voter(n) == voter(name)), name)


def _repeated(new: Decision, made: list[Decision], seen: Sequence[int] | None) -> Decision | None:
    """The standing decision that `new` only repeats, if there is one."""
    standing = [decision for decision in made if not decision["undone_at"]]
    for place, old in enumerate(standing):
        if any(old[key] != value for key, value in new.items()):
            continue
        # To say it again means something only if one has seen it overruled since.
        is_overruled = (new["verdict"] or is_correction(new)) and any(
            is_correction(later)
            or later["settles"]
            or (later["verdict"] and (new["settles"] or is_by(later, new["reviewer"])))
            for later in standing[place + 1 :]
        )
        if not is_overruled or (seen is not None and old["id"] not in seen):
            return old
    return None


def _require_seen(made: list[Decision], choice: Choice, reviewer: str) -> None:
    """Refuse a decision on values that have changed since, or one that overrules unseen votes."""
    if choice.seen is None:
        return
    for decision in made:
        is_news = (decision["id"] in choice.seen) == bool(decision["undone_at"])
        by = decision["undone_by"] or decision["reviewer"]
        if is_news and voter(by) != voter(reviewer) and (choice.settle or is_correction(decision)):
            raise UsageError(
                f"Your decision was not stored, because {by} has just decided on this candidate. "
                "Reload the page to see it as it is now."
            )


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
        refresh_run(catalog, run, [number])
        affected[run.id] = number
    return affected
