"""A run over the candidates."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from astroclust import defaults
from astroclust.api.confirm import Cut, give_verdicts
from astroclust.catalog import runs
from astroclust.catalog.database import CatalogPath, open_catalog
from astroclust.catalog.rows import to_json
from astroclust.engine.candidate_run import plan_cluster
from astroclust.engine.driver import Findings, Plan, make_run
from astroclust.engine.jobs import Runner
from astroclust.engine.missing_sky import fetch_advice
from astroclust.engine.randoms import TooLittleSkyError
from astroclust.engine.record import RunOptions, Setup, run_record, set_up
from astroclust.engine.results import StoredRun
from astroclust.errors import AstroclustError
from astroclust.field import Positions
from astroclust.method import Method
from astroclust.progress import Progress, silent
from astroclust.reviews.refresh import refresh_run
from astroclust.reviews.remeasuring import measure_again
from astroclust.sky.cosmology import Cosmology

if TYPE_CHECKING:
    from astropy.table import Table


def cluster(
    *,
    at: tuple[float, float] | None = None,
    method: str | Method = defaults.CLUSTER_METHOD,
    parameters: Mapping[str, Any] | None = None,
    survey: str | None = None,
    cosmology: Cosmology | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> "Table":
    """Find members, redshift and richness for every candidate, as a new run.

    A call that was interrupted resumes when it is made again.

    Parameters
    ----------
    at
        One position, as RA and Dec in degrees, to measure in place of the candidates. It is
        judged at once; if there is too little sky for that, ``meta["notes"]`` says what to fetch.
    method
        An installed method's name, or an instance of `Method`.
    parameters
        Values for the method's parameters, by name.
    survey
        Whose galaxies to use. It is needed only if the catalog has several.
    cosmology
        By default, ``Cosmology()``.
    seed
        Seeds every random choice.
    workers
        The number of local cores; by default, all. It does not change the rows.
    scheduler
        The address of a Dask scheduler, whose workers replace the local cores.
    db
        The catalog.
    progress
        Called with a step's title, the amount done and the total.

    Returns
    -------
    astropy.table.Table
        The run's results, a row for each candidate. ``meta["run"]`` is its number.
    """
    options = RunOptions(
        method=method,
        parameters=parameters,
        survey=survey,
        cosmology=cosmology,
        seed=seed,
        workers=workers,
        scheduler=scheduler,
        db=db,
        progress=progress,
    )
    return measure_candidates(options, at).table()


def measure_candidates(options: RunOptions, at: tuple[float, float] | None) -> StoredRun:
    """`cluster`, short of reading the results."""
    db = options.db
    plan = plan_cluster(db, at)
    if at is None:
        return make_run(plan, options, finish=refresh_run, stored=partial(measure_again, db))
    asked = {"at": list(map(float, at))}
    if run_id := _unjudged_run(plan, options, asked):
        # If that run cannot be judged, as when its method's code has changed, a new one is made.
        with suppress(AstroclustError):
            measure_again(db, run_id)
            return _confirm(run_id, options)

    def measure(setup: Setup, runner: Runner) -> Findings:
        return replace(plan.measure(setup, runner), provenance=asked)

    stored = make_run(
        replace(plan, measure=measure),
        options,
        finish=refresh_run,
        stored=partial(measure_again, db),
    )
    return _with_verdict(stored, options)


def _unjudged_run(plan: Plan, options: RunOptions, asked: Mapping[str, Any]) -> int | None:
    """The latest run, if this same call stored it and did not get as far as its verdict."""
    with open_catalog(options.db) as catalog:
        if not catalog.table("runs").count:
            return None
        run = runs.find_run(catalog)
        if run.rule is not None or not asked.items() <= run.provenance.items():
            return None
        if "no_data" in runs.read_rows(catalog, "detections", run.id, ["status"])["status"]:
            return None
    record = run_record(set_up(plan.kind, options, plan.candidates), asked)
    return run.id if json.loads(to_json(record)).items() <= vars(run).items() else None


def _confirm(run_id: int, options: RunOptions) -> StoredRun:
    where = options.workers, options.scheduler, options.db, options.progress
    return give_verdicts(run_id, Cut(), *where)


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
