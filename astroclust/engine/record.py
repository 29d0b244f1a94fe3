"""Starting a run, and writing it with its provenance."""

import platform
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

from sqlite_utils import Database

from astroclust.catalog import imports, partitions, runs, surveys
from astroclust.catalog.database import CatalogPath, open_catalog, require_writable, writing
from astroclust.catalog.rows import to_json
from astroclust.engine.detection_rows import Tables
from astroclust.engine.measurement import Task
from astroclust.engine.plugin_output import checked_method, checked_provenance
from astroclust.engine.tiles import SurveyStore
from astroclust.engine.versions import LIBRARIES, library_versions
from astroclust.errors import AstroclustError, UsageError
from astroclust.field import Positions
from astroclust.method import Method
from astroclust.registry import blaming, make_method, package_of, parameters_of
from astroclust.sky.cosmology import Cosmology
from astroclust.survey import Survey


@dataclass(frozen=True)
class Setup:
    """A method made ready for a survey."""

    command: str
    task: Task
    survey: Survey
    model_id: int | None
    parameters: dict[str, Any]
    inputs: list[dict[str, Any]]


def set_up(
    db: CatalogPath,
    command: str,
    method: str | Method,
    parameters: Mapping[str, Any] | None,
    *,
    survey: str | None,
    cosmology: Cosmology | None,
    seed: int,
    like: runs.Run | None = None,
    candidates: Positions | None = None,
    from_candidate: bool = False,
) -> Setup:
    """Load and prepare a method. `like` makes it use the model that an earlier run used."""
    check_seed(seed)
    name, instance = make_method(method, parameters, command)
    cosmology = cosmology or Cosmology()
    require_writable(db)
    with open_catalog(db) as catalog:
        kind = "velocities" if command == "virgo" else "photometry"
        store = SurveyStore.of(db, surveys.find_survey(catalog, survey, kind=kind))
        model_id = like.model_id if like else surveys.latest_model_id(catalog, store.record.name)
        seen = store.survey(catalog, cosmology, model_id, candidates)
        # A trained model rests on the candidates of known redshift.
        listed = from_candidate if command == "virgo" else bool(candidates or model_id)
        inputs = imports.input_hashes(catalog, store.record.name, candidates=listed)
    store.check_files()
    with blaming(name):
        prepared = checked_method(instance.prepare(seen))
        # Asked for now too, so that a fault shows before the work and not after it.
        checked_provenance(prepared)
        to_json(seen.cache)
    task = Task(store=store, method_name=name, method=prepared, cosmology=cosmology, seed=seed)
    return Setup(command, task, seen, model_id, parameters_of(instance), inputs)


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise UsageError("The seed must be from 0 to 4294967295.")


def write_run(
    setup: Setup,
    tables: Tables,
    *,
    parts: Iterable[Tables] = (),
    provenance: Mapping[str, Any] | None = None,
) -> int:
    """Write a whole run in one transaction, and give its number.

    `parts` are further tables, taken one at a time. A table `galaxies` holds the members of a
    registered survey, which the catalog keeps.
    """
    task, record = setup.task, setup.task.store.record
    versions = {name: library_versions()[name] for name in LIBRARIES}
    versions |= package_of(task.method_name)
    with blaming(task.method_name):
        own = {"citations": list(task.method.papers.get(setup.command, ()))}
        own |= checked_provenance(task.method)
    with open_catalog(task.store.path) as catalog, writing(catalog):
        keep_fits(catalog, setup)
        run_id = runs.add_run(
            catalog,
            {
                "command": setup.command,
                "method": task.method_name,
                "parameters": setup.parameters,
                "survey": record.name,
                "survey_revision": record.revision,
                "model_id": setup.model_id,
                "provenance": {**own, **(provenance or {})},
                "seed": task.seed,
                "h0": task.cosmology.h0,
                "omega_m": task.cosmology.omega_m,
                "versions": versions | {"python": platform.python_version()},
                "inputs": setup.inputs,
            },
        )
        for part in map(dict, chain([tables], parts)):
            if members := part.pop("galaxies", None):
                partitions.keep_galaxies(catalog, record, members)
            runs.add_rows(catalog, run_id, part)
    return run_id


def keep_fits(catalog: Database, setup: Setup) -> None:
    """Store what was fitted to the survey, having checked that it is still the same survey."""
    require_unchanged(catalog, setup.task.store.record)
    surveys.write_cache(catalog, setup.task.store.record, setup.survey.cache)


def require_unchanged(catalog: Database, record: surveys.SurveyRecord) -> None:
    if surveys.all_surveys(catalog)[record.name].revision != record.revision:
        raise AstroclustError(
            f"Another command changed the galaxies of {record.name} meanwhile. "
            "Nothing was written; run this one again."
        )
