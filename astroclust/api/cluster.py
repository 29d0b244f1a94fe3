"""A run over the candidates."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from astroclust import defaults
from astroclust.api.confirm import run_confirm
from astroclust.catalog import runs
from astroclust.catalog.database import open_catalog
from astroclust.catalog.rows import to_json
from astroclust.engine.calibration import calibrate_run
from astroclust.engine.candidate_run import plan_cluster
from astroclust.engine.driver import Plan, make_run
from astroclust.engine.randoms import TooLittleSkyError, fetch_advice
from astroclust.engine.record import RunOptions, run_record, set_up
from astroclust.engine.results import StoredRun
from astroclust.engine.reviewed.remeasuring import measure_again
from astroclust.errors import AstroclustError
from astroclust.field import Positions

if TYPE_CHECKING:
    from astropy.table import Table

#: Randoms for the verdict on one position. They give a p_false of 0.05 to within 0.006.
_RANDOMS_FOR_ONE = 1500


@defaults.with_options(RunOptions)
def cluster(
    *, at: tuple[float, float] | None = None, fix_redshift: bool = False, **options: Any
) -> "Table":
    """Find members, redshift and richness for every candidate, as a new run.

    A call that was interrupted resumes when it is made again.

    Parameters
    ----------
    at
        One position, as RA and Dec in degrees, to measure in place of the candidates. It is
        judged at once, on 1,500 randoms. If there is too little sky for that, ``meta["notes"]``
        says what to fetch.
    fix_redshift
        Count members and richness at each candidate's `z_known`, which becomes its `z_best`.
        `z_phot` and the verdict still come from the best peak at any redshift.
    **options
        See `RunOptions`.

    Returns
    -------
    astropy.table.Table
        The run's results, a row for each candidate. ``meta["run"]`` is its number.
    """
    return run_cluster(at=at, fix_redshift=fix_redshift, **options).table()


@defaults.with_options(RunOptions)
def run_cluster(
    *, at: tuple[float, float] | None = None, fix_redshift: bool = False, **options: Any
) -> StoredRun:
    """Run and store `cluster`, without loading its table."""
    chosen = RunOptions(**options)
    plan = plan_cluster(chosen.db, at, fix_redshift=fix_redshift)
    if at is None:
        return make_run(plan, chosen)
    if run_id := _unjudged_run(plan, chosen):
        # If that run cannot be judged, as when its method's code has changed, a new one is made.
        with suppress(AstroclustError):
            measure_again(chosen.db, run_id)
            return _confirm(run_id, chosen)
    return _with_verdict(make_run(plan, chosen), chosen)


def _unjudged_run(plan: Plan, options: RunOptions) -> int | None:
    """The latest run, if this same call stored it and did not get as far as its verdict."""
    with open_catalog(options.db) as catalog:
        if not catalog.table("runs").count:
            return None
        run = runs.find_run(catalog)
        if run.rule is not None or not plan.asked.items() <= run.provenance.items():
            return None
        if "no_data" in runs.read_rows(catalog, "detections", run.id, ["status"])["status"]:
            return None
    record = run_record(set_up(plan.kind, options, plan.candidates), plan.asked)
    return run.id if json.loads(to_json(record)).items() <= vars(run).items() else None


def _confirm(run_id: int, options: RunOptions) -> StoredRun:
    where = {name: vars(options)[name] for name in ("workers", "scheduler", "db", "progress")}
    calibrate_run(run_id, count=_RANDOMS_FOR_ONE, **where)
    return run_confirm(run_id, **where)


def _with_verdict(stored: StoredRun, options: RunOptions) -> StoredRun:
    """The result at one position, judged if the sky allows. Otherwise a note says what it lacks."""
    [status], ra, dec = stored.cells(["status", "ra", "dec"]).values()
    if status == "no_data":
        with open_catalog(options.db) as catalog:
            survey = runs.find_run(catalog, stored.id).survey
        place = Positions(np.array(ra), np.array(dec), np.full(1, np.nan))
        note = f"The galaxies of {survey} do not cover this position. {fetch_advice(survey, place)}"
    else:
        try:
            return _confirm(stored.id, options)
        except TooLittleSkyError as error:
            note = f"No verdict is possible. {error}"
    return replace(stored, meta={**stored.meta, "notes": [note]})
