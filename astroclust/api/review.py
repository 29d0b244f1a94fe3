"""Overruling a run by eye."""

import getpass
import os
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import queries, reviews, runs
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.catalog.decisions import add_decision, mark_undone
from astroclust.engine.results import read_results
from astroclust.errors import UsageError
from astroclust.reviews.doubts import doubts, most_doubtful_first
from astroclust.sky import geometry

if TYPE_CHECKING:
    from astropy.table import Table

_HIGHEST_Z = 3.0
_FURTHEST_CENTER_ARCMIN = {"virgo": 900.0}
_FURTHEST_ARCMIN = 30.0


def review(
    candidate: str,
    *,
    verdict: str | None = None,
    peak: int | None = None,
    center: tuple[float, float] | str | None = None,
    z: float | None = None,
    z_err: float | None = None,
    note: str | None = None,
    reviewer: str | None = None,
    run: int | None = None,
    db: CatalogPath = None,
) -> "Table":
    """Record a decision on a candidate, for this run and every other. Returns its one result.

    `verdict` is "accept" or "reject". `peak` counts from 1 among this run's `peaks`. `center` is
    RA and Dec in degrees, or the id of one of the candidate's galaxies. `z` becomes `z_best`.
    `reviewer` defaults to $ASTROCLUST_REVIEWER, else the login name.
    """
    if verdict not in (None, "accept", "reject"):
        raise UsageError(f"A verdict is 'accept' or 'reject', not {verdict!r}.")
    if z is not None and not 0 < z <= _HIGHEST_Z:
        raise UsageError(f"A cluster's redshift lies above 0 and at most at {_HIGHEST_Z:g}.")
    if z_err is not None and (z is None or not 0 < z_err < 1):
        raise UsageError("A redshift's error lies between 0 and 1, and goes with a redshift.")
    if not note and all(choice is None for choice in (verdict, peak, center, z)):
        raise UsageError("A decision needs a verdict, a peak, a centre, a redshift or a note.")
    with open_catalog(db) as catalog, writing(catalog):
        record = runs.find_run(catalog, run)
        found = _find(catalog, record, candidate)
        decision = {key: found[key] for key in ("candidate", "ra", "dec")} | {
            "command": record.command,
            "seen_run": record.id,
            "seen_z_phot": found["z_phot"],
            "seen_z_best": found["z_phot"] if found["z_spec"] is None else found["z_spec"],
            "verdict": verdict,
            "z": z,
            "z_err": z_err,
            "note": note or None,
            "reviewer": _reviewer(reviewer),
        }
        if peak is not None:
            decision |= _peak(catalog, found, peak)
        if center is not None:
            decision |= _center(catalog, record, found, center)
        before = _standing_ids(catalog)
        add_decision(catalog, decision)
        _refresh_changed(catalog, before)
    return read_results(record.id, number=found["number"], db=db)


def undo_review(
    candidate: str, *, reviewer: str | None = None, run: int | None = None, db: CatalogPath = None
) -> "Table":
    """Undo the latest standing decision on a candidate. Returns its one result."""
    with open_catalog(db) as catalog, writing(catalog):
        record = runs.find_run(catalog, run)
        number = _find(catalog, record, candidate)["number"]
        before = _standing_ids(catalog)
        if (record.id, number) not in before:
            raise UsageError(f"There is no decision on {candidate} to undo.")
        mark_undone(catalog, before[record.id, number][-1], _reviewer(reviewer))
        _refresh_changed(catalog, before)
    return read_results(record.id, number=number, db=db)


def doubtful(run: int | None = None, *, db: CatalogPath = None) -> "Table":
    """The results that still deserve a look, the most doubtful first, with a column `doubts`.

    Those that were accepted or rejected while looking at this very run are left out.
    """
    table = read_results(run, db=db)
    table["doubts"] = doubts(table)
    with open_catalog(db) as catalog:
        record = runs.find_run(catalog, table.meta["run"])
        settled = [
            number
            for number, made in reviews.decisions_by_number(catalog, record).items()
            if any(d["verdict"] and d["seen_run"] == record.id for d in made)
        ]
    table = table[most_doubtful_first(table)]
    return table[(table["doubts"] != "") & ~np.isin(table["number"], settled)]


def decisions(*, db: CatalogPath = None) -> "Table":
    """Every decision made in review, oldest first, with those that were undone."""
    with open_catalog(db) as catalog:
        return queries.list_decisions(catalog)


def peaks(candidate: str, *, run: int | None = None, db: CatalogPath = None) -> "Table":
    """A candidate's redshift peaks as the run computed them, the best first."""
    from astropy.table import Table

    names = ("peak", "z_phot", "z_phot_err", "richness", "p_false", "center_ra", "center_dec")
    with open_catalog(db) as catalog:
        rows = reviews.peaks_of(catalog, _find(catalog, runs.find_run(catalog, run), candidate))
    return Table({k: np.array([r[k] for r in rows], int if k == "peak" else float) for k in names})


def result_of(candidate: str, *, run: int | None = None, db: CatalogPath = None) -> "Table":
    """The one result of a candidate."""
    with open_catalog(db) as catalog:
        found = _find(catalog, runs.find_run(catalog, run), candidate)
    return read_results(found["run_id"], number=found["number"], db=db)


def _find(catalog: Database, run: runs.Run, candidate: str) -> reviews.Row:
    number = reviews.number_of(catalog, run.id, candidate)
    if number is not None:
        return reviews.computed(catalog, run.id, number)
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


def _peak(catalog: Database, found: reviews.Row, number: int) -> dict[str, Any]:
    choices = {peak["peak"]: peak for peak in reviews.peaks_of(catalog, found)}
    if number not in choices:
        listed = ", ".join(f"{k} at z = {peak['z_phot']:.3f}" for k, peak in choices.items())
        raise UsageError(
            f"{found['candidate']} has no peak {number}; it has {listed or 'none'}. "
            "Set any other redshift with --redshift."
        )
    return {"peak_z": choices[number]["z_phot"], "peak_z_err": choices[number]["z_phot_err"]}


def _center(
    catalog: Database, run: runs.Run, found: reviews.Row, center: tuple[float, float] | str
) -> dict[str, float]:
    if isinstance(center, str):
        position = reviews.galaxy_position(catalog, found, center)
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
    if offset > (limit := _FURTHEST_CENTER_ARCMIN.get(run.command, _FURTHEST_ARCMIN)):
        raise UsageError(
            f"That centre is {offset:,.0f} arcmin from {found['candidate']} at {found['ra']:.4f} "
            f"{found['dec']:+.4f}, and may be at most {limit:g}. Give RA and Dec in degrees."
        )
    return {"center_ra": float(geometry.wrap_ra(ra)), "center_dec": float(dec)}


def _standing_ids(catalog: Database) -> dict[tuple[int, int], list[int]]:
    """The standing decisions on each result of every run."""
    return {
        (run.id, number): [decision["id"] for decision in made]
        for run in runs.all_runs(catalog)
        for number, made in reviews.decisions_by_number(catalog, run).items()
    }


def _refresh_changed(catalog: Database, before: dict[tuple[int, int], list[int]]) -> None:
    after = _standing_ids(catalog)
    for run_id, number in before.keys() | after.keys():
        if before.get((run_id, number)) != after.get((run_id, number)):
            runs.refresh(catalog, runs.find_run(catalog, run_id), [number])
