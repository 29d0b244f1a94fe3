"""A `virgo` run: the method on the velocities round one start."""

from dataclasses import replace
from functools import partial

import numpy as np

from astroclust.catalog.database import open_catalog
from astroclust.catalog.galaxies import REDSHIFT_ORIGIN, redshift_imports
from astroclust.catalog.velocities import read_with_redshifts
from astroclust.columns import Columns, Tables, concatenate
from astroclust.engine.driver import Findings, Plan
from astroclust.engine.jobs import Runner
from astroclust.engine.measurement import Task
from astroclust.engine.plugin_output import checked_fit
from astroclust.engine.record import Setup
from astroclust.engine.tiles import SurveyStore
from astroclust.engine.velocity_rows import tables_of
from astroclust.engine.velocity_start import Start, sharpened
from astroclust.errors import AstroclustError
from astroclust.field import Field, Positions, read_only
from astroclust.ingest.rows import position_names
from astroclust.ingest.spectra import read_spectra
from astroclust.registry import blaming
from astroclust.run_kinds import VIRGO
from astroclust.science.repeats import MATCH_ARCSEC, distinct_spectra, latest_redshifts
from astroclust.sky import geometry, pixels
from astroclust.sky.cosmology import C_KM_S

#: Our own choice: fewer velocities than this give no useful dispersion.
FEWEST_GALAXIES = 10
# Kpc; our own choice. A candidate's spectra are taken past the turnaround of the richest clusters.
_CANDIDATE_REACH_KPC = 15_000.0
# Our own choice: the redshift below which that reach grows no further on the sky.
_LEAST_REDSHIFT = 1e-3


def plan_virgo(start: Start, *, at_candidate: bool) -> Plan:
    """Plan a run on one cluster. For a candidate, only the spectra near it are used."""
    position = Positions(np.array([start.ra]), np.array([start.dec]), np.array([np.nan]))
    return Plan(VIRGO, partial(_measure, start, at_candidate), position if at_candidate else None)


def _measure(start: Start, at_candidate: bool, setup: Setup, runner: Runner) -> Findings:
    [tables] = runner.run(partial(_fit, setup.task, at_candidate), [start], title="Velocities")
    start = replace(start, cz_km_s=tables.pop("start")["cz_km_s"].item())
    return Findings(tables, provenance={"start": vars(start)})


def _fit(task: Task, at_candidate: bool, start: Start, threads: int) -> Tables:
    """The rows of one cluster, and in the table `start` the velocity that the fit began at."""
    reach_arcmin = None
    if at_candidate:
        scale = task.cosmology.kpc_per_arcmin(max(start.cz_km_s / C_KM_S, _LEAST_REDSHIFT))
        reach_arcmin = float(_CANDIDATE_REACH_KPC / scale)
    galaxies = _with_velocities(task.store, start, reach_arcmin)
    start = sharpened(start, galaxies, task.cosmology)
    field = Field(
        galaxies,
        ra=start.ra,
        dec=start.dec,
        cz_km_s=start.cz_km_s,
        distance_mpc=start.distance_mpc,
        cosmology=task.cosmology,
        seed=task.seed,
    )
    with blaming(task.method_name):
        tables = tables_of(start, field, checked_fit(task.method.fit_velocities(field), field))
    return tables | {"start": {"cz_km_s": np.array([start.cz_km_s])}}


def _with_velocities(store: SurveyStore, start: Start, reach_arcmin: float | None) -> Columns:
    """The survey's galaxies that have a velocity; for a photometric one, other spectra too."""
    record, ranges = store.record, None
    if reach_arcmin is not None:
        ranges = pixels.ranges_near(np.array([start.ra]), np.array([start.dec]), reach_arcmin)
    with open_catalog(store.path) as catalog:
        found = read_with_redshifts(catalog, record.name, record.columns + REDSHIFT_ORIGIN, ranges)
        if record.kind == "photometry":
            spectra = read_spectra(catalog, ranges)
            found, spectra = latest_redshifts(found, redshift_imports(found), spectra)
            found = concatenate([found, _others(spectra, found)])
    own, z = [found["cz"], found["cz_err"]], np.array([found["z_spec"], found["z_spec_err"]])
    found["cz"], found["cz_err"] = np.where(np.isfinite(found["cz"]), own, z * C_KM_S)
    separation = geometry.separation_arcmin(found["ra"], found["dec"], start.ra, start.dec)
    near = separation <= (reach_arcmin or np.inf)
    if near.sum() < FEWEST_GALAXIES:
        which = f"of {record.name}" if reach_arcmin is None else f"near {start.name}"
        raise AstroclustError(
            f"Only {near.sum()} galaxies {which} have a velocity, and a cluster needs at least "
            f"{FEWEST_GALAXIES}. Give a list of galaxies with cz or z_spec with --file."
        )
    return {name: read_only(found[name][near]) for name in (*record.columns, "cz", "cz_err")}


def _others(spectra: Columns, galaxies: Columns) -> Columns:
    """The spectra that are not of these galaxies, each named by its position."""
    spectra = distinct_spectra(spectra)
    places = spectra["ra"], spectra["dec"], galaxies["ra"], galaxies["dec"]
    unmatched = geometry.nearest_within(*places, MATCH_ARCSEC / 60) < 0
    spectra = {name: values[unmatched] for name, values in spectra.items()}
    return spectra | {"id": position_names(spectra["ra"], spectra["dec"], 6)}
