"""Fitting a method to a survey's known redshifts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from astroclust import defaults
from astroclust.catalog import models, surveys
from astroclust.catalog.database import CatalogPath, open_catalog, require_writable, writing
from astroclust.engine import training
from astroclust.engine.record import require_unchanged
from astroclust.engine.tiles import SurveyStore
from astroclust.method import Method
from astroclust.progress import Progress, silent
from astroclust.registry import blaming, make_method
from astroclust.science.accuracy import redshift_scores
from astroclust.sky.cosmology import Cosmology
from astroclust.workers import limit_linear_algebra

if TYPE_CHECKING:
    from astropy.table import Table


def train(
    *,
    method: str | Method = defaults.CLUSTER_METHOD,
    parameters: Mapping[str, Any] | None = None,
    survey: str | None = None,
    workers: int | None = None,
    db: CatalogPath = None,
    progress: Progress = silent,
) -> "Table":
    """Fit a method's model of a survey to candidates with `z_known` and to spectra.

    Later runs of that method use the model; earlier ones keep theirs. If the method estimates
    photo-z, as the matched filter does, galaxies that have none get one.

    Parameters
    ----------
    method : str or Method, optional
        A method that lists "train" among its commands.
    parameters : mapping, optional
        The method's parameters.
    survey : str, optional
        Needed if the catalog has several.
    workers : int, optional
        Processes for the cross-validation; by default one a core.
    db : path, optional
        The catalog.
    progress : callable, optional
        Called with a title, the steps done and the steps in all.

    Returns
    -------
    astropy.table.Table
        The cross-validated accuracy. `meta["notes"]` says what was fitted.
    """
    from astropy.table import Table

    name, instance = make_method(method, parameters, "train")
    require_writable(db)
    with open_catalog(db) as catalog:
        store = SurveyStore.of(db, surveys.find_survey(catalog, survey))
        known = training.known_redshifts(catalog, store, name, workers, progress)
        seen = store.survey(catalog, Cosmology(), None, known.positions[known.is_candidate])
    store.check_files()
    with limit_linear_algebra():
        with blaming(name):
            trained = training.checked_trained(instance.train(seen, known))
            notes = list(trained.notes)
            rows: list[dict[str, Any]] = [
                {"sample": each.sample, "model": each.model}
                | redshift_scores(each.z_phot, each.z_known, each.z_phot_err)
                for each in trained.validations
            ]
        with open_catalog(db) as catalog, writing(catalog):
            require_unchanged(catalog, store.record)
            model_id = models.add_model(catalog, store.record.name, name, trained.model)
            if trained.photo_z and store.record.is_registered:
                notes.append("The galaxies of a registered survey are not given photo-z.")
            elif trained.photo_z:
                made, scores = training.give_photo_z(catalog, store, name, trained, progress)
                notes.append(f"{made:,} galaxies were given a photo-z.")
                if scores["n"]:
                    rows.append({"sample": "galaxies", "model": "in use", **scores})
    columns = ["sample", "model", *redshift_scores(np.empty(0), np.empty(0))]
    table = Table({column: [row[column] for row in rows] for column in columns})
    table.meta.update(survey=store.record.name, model=model_id, notes=notes)
    return table
