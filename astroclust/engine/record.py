"""Setting a method up for a run, and the record that says how the run was made."""

import logging
import platform
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from joblib import cpu_count
from sqlite_utils import Database

from astroclust import defaults
from astroclust.catalog import imports, runs, staleness, surveys
from astroclust.catalog.database import CatalogPath, open_catalog, require_writable, writing
from astroclust.catalog.rows import to_json
from astroclust.engine.jobs import logging_only
from astroclust.engine.measurement import Task
from astroclust.engine.plugin_output import checked_method, checked_provenance
from astroclust.engine.tiles import SurveyStore
from astroclust.engine.training import known_redshifts
from astroclust.errors import UsageError
from astroclust.field import Positions
from astroclust.method import Method
from astroclust.progress import Progress, silent
from astroclust.registry import (
    LIBRARIES,
    blaming,
    library_versions,
    make_method,
    package_of,
    parameters_of,
)
from astroclust.run_kinds import RunKind
from astroclust.sky.cosmology import Cosmology
from astroclust.survey import Survey
from astroclust.workers import limit_linear_algebra


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The options that `cluster`, `search`, `dynamics` and `virgo` all take, as keywords.

    Attributes
    ----------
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
    """

    method: str | Method = defaults.CLUSTER_METHOD
    parameters: Mapping[str, Any] | None = None
    survey: str | None = None
    cosmology: Cosmology | None = None
    seed: int = 0
    workers: int | None = None
    scheduler: str | None = None
    db: CatalogPath = None
    progress: Progress = silent

    @classmethod
    def of(cls, run: runs.Run, db: CatalogPath) -> "RunOptions":
        """The choices that a stored run was made with."""
        return cls(
            method=run.method,
            parameters=run.parameters,
            survey=run.survey,
            cosmology=run.cosmology,
            seed=run.seed,
            db=db,
        )


@dataclass(frozen=True)
class Setup:
    """A method made ready for a survey."""

    kind: RunKind
    task: Task
    survey: Survey
    model_id: int | None
    parameters: dict[str, Any]
    inputs: list[dict[str, Any]]
    fingerprint: staleness.Fingerprint


def set_up(
    kind: RunKind,
    options: RunOptions,
    candidates: Positions | None = None,
    *,
    like: runs.Run | None = None,
) -> Setup:
    """Load and prepare a method. `like` makes it see the survey and model of an earlier run."""
    db, seed = options.db, options.seed
    check_seed(seed)
    name, instance = make_method(options.method, options.parameters, kind.method_command)
    cosmology = options.cosmology or Cosmology()
    require_writable(db)
    with open_catalog(db) as catalog:
        if like:
            record, fingerprint = staleness.survey_as_seen(catalog, like), like.fingerprint
            model_id = like.model_id
        else:
            record = current_survey(catalog, options.survey, kind.data)
            fingerprint = staleness.fingerprint(
                catalog, record, lists_candidates=kind.lists_candidates
            )
            model_id = surveys.latest_model_id(catalog, record.name, name)
        store = SurveyStore.of(db, record)
        avoided = None if kind.uses_velocities else candidates
        survey = store.survey(catalog, cosmology, model_id, avoided)
        # A trained model rests on the candidates of known redshift.
        uses_candidates = bool(candidates or (model_id and not kind.uses_velocities))
        inputs = imports.input_hashes(catalog, store.record.name, candidates=uses_candidates)
    store.check_files()
    task = Task(store=store, method_name=name, method=instance, cosmology=cosmology, seed=seed)
    if not kind.uses_velocities:
        survey = replace(
            survey,
            known=lambda: known_redshifts(task, options.workers or cpu_count(), options.progress),
            known_key=f"{fingerprint.get('known_redshifts')} {fingerprint.get('spectra')}",
        )
    # What a method says of a survey was said when the run was made, and is not repeated.
    with blaming(name), limit_linear_algebra(), logging_only(lambda _: not like, "astroclust"):
        prepared = checked_method(instance.prepare(survey))
        # Asked for now too, so that a fault shows before the work and not after it.
        checked_provenance(prepared)
        to_json(survey.cache)
    task = replace(task, method=prepared)
    return Setup(kind, task, survey, model_id, parameters_of(instance), inputs, fingerprint)


def current_survey(
    catalog: Database, name: str | None, kind: str = "photometry"
) -> surveys.SurveyRecord:
    """The survey for a new run or model, rid of any model whose inputs have changed."""
    if catalog.table("models").count_where("withdrawn_at IS NULL"):
        with writing(catalog):
            for note in staleness.withdraw_outdated_models(catalog):
                logging.getLogger("astroclust").warning(note)
    return surveys.find_survey(catalog, name, kind=kind)


def check_seed(seed: int) -> None:
    """Refuse a seed that some random generator would not take."""
    if not 0 <= seed < 2**32:
        raise UsageError("The seed must be from 0 to 4294967295.")


def run_record(setup: Setup, provenance: Mapping[str, Any]) -> dict[str, Any]:
    """The run's row of the table `runs`. `provenance` is added to the method's own."""
    task, survey = setup.task, setup.task.store.record
    versions = {name: library_versions()[name] for name in LIBRARIES}
    versions |= package_of(task.method_name)
    with blaming(task.method_name):
        own = {"citations": list(task.method.papers.get(setup.kind.method_command, ()))}
        own |= checked_provenance(task.method)
    return {
        "command": setup.kind.command,
        "method": task.method_name,
        "parameters": setup.parameters,
        "survey": survey.name,
        "survey_revision": survey.revision,
        "model_id": setup.model_id,
        "provenance": {**own, **provenance},
        "seed": task.seed,
        "h0": task.cosmology.h0,
        "omega_m": task.cosmology.omega_m,
        "cosmology_name": task.cosmology.name,
        "versions": versions | {"python": platform.python_version()},
        "inputs": setup.inputs,
        "fingerprint": setup.fingerprint,
    }


def keep_fits(catalog: Database, setup: Setup) -> None:
    """Store what was fitted to the survey, having checked that it is still the same survey."""
    staleness.require_unchanged(catalog, setup.task.store.record)
    fits = {**setup.survey.cache, **setup.task.store.fits_made()}
    surveys.write_cache(catalog, setup.task.store.record, fits)
