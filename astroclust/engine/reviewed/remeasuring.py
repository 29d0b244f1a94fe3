"""Measuring members and richness again, at a moved centre or a set redshift.

A decision is stored first, with those values NULL. They are filled in by a second transaction, so
that no other writer waits for the method, and an interruption leaves no stale number.
"""

import logging
from collections.abc import Collection
from dataclasses import replace

import numpy as np
from sqlite_utils import Database

from astroclust.catalog import decisions, detections, partitions, runs
from astroclust.catalog.database import CatalogPath, open_catalog, writing
from astroclust.catalog.detections import Row
from astroclust.columns import Tables
from astroclust.engine.measurement import COVERED_SHARE, Task, as_tables, covered_fraction
from astroclust.engine.record import RunOptions, set_up
from astroclust.engine.reviewed.standing import OF_MEMBERS, OF_SPECTRA, refresh_run
from astroclust.errors import AstroclustError
from astroclust.field import Positions
from astroclust.method import Method
from astroclust.registry import blaming, make_method
from astroclust.sky import pixels

UNCOUNTED = "Members and richness are unknown at the centre or redshift chosen in review."
NOTHING_THERE = "That redshift is outside the run's range, or the survey has no galaxies there."
_CANNOT = "Its method cannot measure at a given centre and redshift."


def measure_again(db: CatalogPath, run_id: int, numbers: Collection[int] | None = None) -> None:
    """Measure those of a run's results, by default all, whose review asks for it.

    Where that is not possible the values stay NULL, and a logged warning says why.
    """
    if reason := try_measuring(db, run_id, numbers):
        logging.getLogger("astroclust").warning("Run %d: %s %s", run_id, UNCOUNTED, reason)


def try_measuring(db: CatalogPath, run_id: int, numbers: Collection[int] | None) -> str | None:
    """Do the work of `measure_again`, and give the reason if it failed."""
    with open_catalog(db) as catalog:
        waiting = decisions.unmeasured(catalog, run_id)
        reviews = [waiting[number] for number in waiting if numbers is None or number in numbers]
        if not reviews:
            return None
        run, reason = runs.find_run(catalog, run_id), None
        try:
            task = _task(catalog, run, db)
            for review in reviews:
                tables = _measure(catalog, task, review)
                _store(catalog, run, task, review, tables)
                reason = NOTHING_THERE if _is_empty(tables) else reason
        except AstroclustError as error:
            return str(error)
    return reason


def _is_empty(tables: Tables) -> bool:
    """Whether the method measured nothing, which is not the same as finding no member."""
    return bool(np.isnan(tables["detections"]["richness"][0])) and not len(
        tables["members"]["number"]
    )


def _task(catalog: Database, run: runs.Run, db: CatalogPath) -> Task:
    """The run's method, with the parameters and the model that the run had."""
    method = make_method(run.method, run.parameters, run.command)[1]
    if type(method).remeasure is Method.remeasure:
        raise AstroclustError(_CANNOT)
    candidates = None
    if run.kind.lists_candidates:
        # The sample of the field keeps away from the candidates, as it did in the run.
        names = ["ra", "dec", "position_err_arcsec"]
        candidates = Positions(**runs.read_rows(catalog, "detections", run.id, names))
    return set_up(run.kind, RunOptions.of(run, db), candidates, like=run).task


def _measure(catalog: Database, task: Task, review: Row) -> Tables:
    found = detections.computed(catalog, review["run_id"], review["number"])
    peak = next((p for p in detections.peaks_of(catalog, found) if p["peak"] == review["peak"]), {})
    ra, dec, z = (np.array([review[name]], float) for name in decisions.PLACE)
    center = Positions(ra, dec, np.array([np.nan if review["center_ra"] is None else 0.0]))
    tile, spectra = task.load(int(pixels.pixel_of(ra, dec, pixels.TILE_ORDER)[0]), threads=1)
    if covered_fraction(tile, ra, dec)[0] < COVERED_SHARE:
        raise AstroclustError(f"{task.store.record.name} has no data at the chosen centre.")
    with blaming(task.method_name):
        counted = task.method.remeasure(tile, center, z)
        if counted is None:
            raise AstroclustError(_CANNOT)
        held = {"center_ra": ra, "center_dec": dec, "z_phot": z}
        held["z_phot_err"] = np.array([(found | peak)["z_phot_err"]], float)
        counted = replace(counted, values={**counted.values, **held}, peaks=None, curves=None)
    # A member's separation counts from the candidate, as it does in a run.
    position = Positions(*np.array([[found["ra"]], [found["dec"]], [np.nan]]))
    return as_tables(task, tile, spectra, position, np.array([review["number"]]), counted)


def _store(catalog: Database, run: runs.Run, task: Task, review: Row, tables: Tables) -> None:
    measured = {name: tables["detections"][name][0] for name in (*OF_MEMBERS, *OF_SPECTRA)}
    if _is_empty(tables):
        measured = dict.fromkeys(OF_MEMBERS)
    with writing(catalog):
        # Somebody may have moved the centre once more, or measured it, meanwhile.
        now = decisions.unmeasured(catalog, run.id).get(review["number"])
        if now is None or any(now[name] != review[name] for name in decisions.PLACE):
            return
        if "galaxies" in tables:
            partitions.keep_galaxies(catalog, task.store.record, tables["galaxies"])
        decisions.add_remeasurement(catalog, review, measured, tables["members"])
        refresh_run(catalog, run, [review["number"]])
