"""A run on velocities: Virgo, or another nearby cluster."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from astroclust import defaults
from astroclust.api.import_ import ImportReport, import_velocities, survey_name
from astroclust.api.results import results
from astroclust.catalog import imports
from astroclust.catalog.database import CatalogPath, catalog_path, open_catalog, writing
from astroclust.catalog.fetches import fetched_targets
from astroclust.catalog.galaxies import REDSHIFT_ORIGIN, redshift_imports
from astroclust.catalog.rows import to_json
from astroclust.catalog.spectra import any_spectra, read_spectra
from astroclust.catalog.surveys import all_surveys, find_survey
from astroclust.catalog.velocities import read_with_redshifts
from astroclust.columns import Columns
from astroclust.engine.plugin_output import checked_fit
from astroclust.engine.record import set_up, write_run
from astroclust.engine.tiles import SurveyStore, concatenate
from astroclust.engine.velocity_rows import tables_of
from astroclust.engine.velocity_start import Start, choose_start, sharpened
from astroclust.errors import AstroclustError
from astroclust.field import Field, read_only
from astroclust.ingest import files
from astroclust.ingest.rows import position_names
from astroclust.method import Method
from astroclust.registry import blaming, make_method
from astroclust.science.repeats import MATCH_ARCSEC, distinct_spectra, latest_redshifts
from astroclust.sky import geometry, pixels
from astroclust.sky.cosmology import C_KM_S, Cosmology

if TYPE_CHECKING:
    from astropy.table import Table

    from astroclust.api.import_ import Source

FEWEST_GALAXIES = 10
#: A candidate's spectra are taken this far out: past the turnaround of the richest clusters.
_CANDIDATE_REACH_KPC = 15_000.0


def virgo(
    source: "Source | None" = None,
    *,
    method: str | Method = defaults.VIRGO_METHOD,
    parameters: Mapping[str, Any] | None = None,
    center: tuple[float, float] | None = None,
    cz_km_s: float | None = None,
    distance_mpc: float | None = None,
    candidate: str | None = None,
    run: int | None = None,
    name: str | None = None,
    columns: Mapping[str, str] | None = None,
    survey: str | None = None,
    cosmology: Cosmology | None = None,
    seed: int = 0,
    db: CatalogPath = None,
) -> "Table":
    """Find the members of Virgo, or of the cluster near `center` (degrees) and `cz_km_s`.

    With `candidate`, the cluster is that candidate, as `run` or else the latest run found it.
    The galaxies come from `source`, which is stored as a survey of its own, or else from a
    stored survey and its spectra; with neither, 2MRS and EVCC are fetched. Returns the run's one
    result; `meta["import"]` tells, as JSON, how the file was read.
    """
    start = choose_start(
        center=center,
        cz_km_s=cz_km_s,
        distance_mpc=distance_mpc,
        name=name,
        candidate=candidate,
        run=run,
        db=db,
    )
    make_method(method, parameters, "virgo")
    report = None
    if source is not None:
        report = _store(source, survey, columns, db)
        survey = report.survey
    survey = survey or start.survey
    if survey is None and candidate is None and not _has_velocities(db, center):
        from astroclust.ingest.archives.catalog_fetch import fetch_velocities

        survey = fetch_velocities(db=db, center=center)
    if candidate is not None and survey is None:
        # Candidates go with the photometric survey, not with a list of nearby galaxies.
        with open_catalog(db) as catalog:
            survey = find_survey(catalog, None).name
    setup = set_up(
        db,
        "virgo",
        method,
        parameters,
        survey=survey,
        cosmology=cosmology,
        seed=seed,
        from_candidate=candidate is not None,
    )
    task = setup.task
    reach_arcmin = None
    if candidate is not None:
        scale = task.cosmology.kpc_per_arcmin(max(start.cz_km_s / C_KM_S, 1e-3))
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
        seed=seed,
    )
    with blaming(task.method_name), threadpool_limits(1):
        tables = tables_of(start, field, checked_fit(task.method.fit_velocities(field), field))
    table = results(write_run(setup, tables, provenance={"start": vars(start)}), db=db)
    if report:
        table.meta["import"] = to_json(vars(report))
    return table


def _has_velocities(db: CatalogPath, center: tuple[float, float] | None) -> bool:
    """Whether the user has stored galaxies for this run; what was fetched does not count."""
    if not catalog_path(db).exists():
        return False
    with open_catalog(db) as catalog:
        fetched = fetched_targets(catalog)
        stored = [
            survey
            for survey in all_surveys(catalog).values()
            if survey.n_galaxies and survey.name not in fetched
        ]
        has_spectra = center is not None and any_spectra(catalog)
    return has_spectra or any({"cz", "z_spec"} & set(survey.columns) for survey in stored)


def _store(
    source: "Source", survey: str | None, columns: Mapping[str, str] | None, db: CatalogPath
) -> ImportReport:
    """Each distinct file gets a survey to itself, so that a run sees just that file's rows."""
    reading = files.read(source, "velocities", columns=columns)
    stem = re.sub(r"[^\w+-]+", "_", Path(reading.name).name.partition(".")[0])[:60].lstrip("+-")
    base = survey_name(survey or stem or "velocities")
    with open_catalog(db, create=True) as catalog, writing(catalog):
        mine = {(reading.sha256, to_json({"columns": dict(columns or {})}))}
        name, number = base, 1
        while not imports.sources_of(catalog, name) <= mine:
            number += 1
            name = f"{base}-{number}"
        return import_velocities(reading, catalog, survey=name, columns=columns)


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
