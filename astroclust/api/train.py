"""Fitting a method to a survey's known redshifts."""

import os
from collections.abc import Mapping
from tempfile import TemporaryFile
from typing import Any

import joblib
import numpy as np
from astropy.table import Table

from astroclust import defaults
from astroclust.catalog import staleness, surveys
from astroclust.catalog.candidates import read_candidates
from astroclust.catalog.database import CatalogPath, open_catalog, require_writable, writing
from astroclust.engine import training
from astroclust.engine.measurement import Task
from astroclust.engine.record import current_survey
from astroclust.engine.tiles import SurveyStore
from astroclust.errors import UsageError
from astroclust.field import Positions
from astroclust.ingest import files
from astroclust.method import Method
from astroclust.progress import Progress, silent
from astroclust.registry import blaming, make_method
from astroclust.science.accuracy import redshift_scores
from astroclust.sky.cosmology import Cosmology
from astroclust.workers import check_workers, limit_linear_algebra


def train(
    *,
    calibrators: str | os.PathLike[str] | Table | None = None,
    columns: Mapping[str, str] | None = None,
    method: str | Method = defaults.CLUSTER_METHOD,
    parameters: Mapping[str, Any] | None = None,
    survey: str | None = None,
    workers: int | None = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> Table:
    """Fit a method's model of a survey to clusters of known redshift and to spectra.

    Later runs of that method use the model; earlier ones keep theirs. If the method estimates
    photo-z, as the matched filter does, galaxies that have none get one.

    Parameters
    ----------
    calibrators : path or astropy.table.Table, optional
        Clusters with positions and redshifts, used beside the candidates that have `z_known`.
        They are not stored, and do not become candidates.
    columns : mapping, optional
        Our column names and those of `calibrators`, where they are not recognised.
    method : str or Method, optional
        A method that lists "train" among its commands.
    parameters : mapping, optional
        The method's parameters.
    survey : str, optional
        Needed if the catalog has several.
    workers : int, optional
        Threads for the cross-validation; by default one a core.

    Returns
    -------
    astropy.table.Table
        The cross-validated accuracy. `meta["notes"]` says what was fitted.
    """
    name, instance = make_method(method, parameters, "train")
    require_writable(db)
    check_workers(workers)
    listed = None
    if calibrators is not None:
        listed = training.read_calibrators(files.read(calibrators, "candidates", columns=columns))
    elif columns:
        raise UsageError("--column names the columns of --calibrators, which is not given.")
    with open_catalog(db) as catalog:
        store = SurveyStore.of(db, current_survey(catalog, survey))
        candidates = read_candidates(catalog)
        # The field is sampled as `cluster` samples it, so that both measure the same.
        places = Positions(candidates["ra"], candidates["dec"], candidates["position_err_arcsec"])
        seen = store.survey(catalog, Cosmology(), None, places)
        earlier_id = surveys.latest_model_id(catalog, store.record.name, name)
        earlier = surveys.read_model(catalog, earlier_id)
    store.check_files()
    task = Task(store=store, method_name=name, method=instance, cosmology=Cosmology(), seed=0)
    with limit_linear_algebra(), TemporaryFile() as set_aside:
        threads = workers or joblib.cpu_count()
        known = training.known_redshifts(task, threads, progress, listed, earlier)
        with blaming(name):
            trained = training.checked_trained(instance.train(seen, known))
            notes = list(trained.notes)
            rows: list[dict[str, Any]] = [
                {"sample": each.sample, "model": each.model}
                | redshift_scores(each.z_phot, each.z_known, each.z_phot_err)
                for each in trained.validations
            ]
        if listed:
            count = np.sum(known.is_cluster & ~known.is_candidate)
            notes.append(
                f"{count:,} of the {len(listed['ra']):,} calibrators were taken: those with a "
                "redshift that lie among the galaxies and are not candidates already."
            )
        photo_z = None
        if trained.photo_z and store.record.is_registered:
            notes.append("The galaxies of a registered survey are not given photo-z.")
        elif trained.photo_z:
            photo_z, scores = training.estimate_photo_z(task, trained, progress, set_aside)
            if scores["n"]:
                rows.append({"sample": "galaxies", "model": "in use", **scores})
        with open_catalog(db) as catalog, writing(catalog):
            staleness.require_unchanged(catalog, store.record)
            surveys.write_cache(catalog, store.record, seen.cache)
            if photo_z is not None:
                made = training.store_photo_z(catalog, store.record.name, set_aside, photo_z)
                notes.append(f"{made:,} galaxies were given a photo-z.")
            model_id = staleness.add_model(catalog, store.record.name, name, trained.model)
    names = ["sample", "model", *redshift_scores(np.empty(0), np.empty(0))]
    table = Table({column: [row[column] for row in rows] for column in names})
    table.meta.update(survey=store.record.name, model=model_id, notes=notes)
    return table
