"""The one way that a run is made: set the method up, measure, and write the rows.

Each kind of run gives a `Plan`: see candidate_run.py, search_run.py and velocity_run.py.
"""

import hashlib
import logging
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import joblib

from astroclust.catalog import partitions, runs
from astroclust.catalog.checkpoints import checkpoints_path, open_checkpoints
from astroclust.catalog.database import open_catalog, writing
from astroclust.columns import Tables
from astroclust.engine.jobs import Runner
from astroclust.engine.record import RunOptions, Setup, keep_fits, run_record, set_up
from astroclust.engine.results import StoredRun
from astroclust.engine.reviewed.remeasuring import measure_again
from astroclust.engine.reviewed.standing import refresh_run
from astroclust.field import Positions
from astroclust.registry import library_versions
from astroclust.run_kinds import RunKind

_log = logging.getLogger("astroclust")


@dataclass(frozen=True)
class Findings:
    """What a run has measured."""

    tables: Tables
    #: Further tables, taken one at a time so that they need not fit in memory. A table
    #: `galaxies` holds the members of a registered survey, which the catalog keeps.
    parts: Iterable[Tables] = ()
    #: Stored with the run, beside what the method says of itself.
    provenance: Mapping[str, Any] = field(default_factory=dict)
    #: Added to the `meta` of the results, and not stored.
    meta: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    """What one run is to measure."""

    kind: RunKind
    measure: Callable[[Setup, Runner], Findings]
    #: The candidates that it measures or starts from, if any.
    candidates: Positions | None = None
    #: What was asked for beyond the options of every run. It is stored in the provenance.
    asked: Mapping[str, Any] = field(default_factory=dict)


def make_run(plan: Plan, options: RunOptions) -> StoredRun:
    """Carry out a plan, and store it as a new run in one transaction, with review applied."""
    setup = set_up(plan.kind, options, plan.candidates)
    with resumable_jobs(setup, options) as runner:
        findings = plan.measure(setup, runner)
        record = run_record(setup, {**findings.provenance, **plan.asked})
        with open_catalog(setup.task.store.path) as catalog, writing(catalog):
            keep_fits(catalog, setup)
            run = runs.add_run(catalog, record)
            for part in map(dict, chain([findings.tables], findings.parts)):
                if members := part.pop("galaxies", None):
                    partitions.keep_galaxies(catalog, setup.task.store.record, members)
                runs.add_rows(catalog, run.id, part)
            refresh_run(catalog, run)
    measure_again(options.db, run.id)
    return StoredRun(run.id, options.db, findings.meta)


@contextmanager
def resumable_jobs(setup: Setup, options: RunOptions, settings: object = None) -> Iterator[Runner]:
    """A runner whose results outlast an interruption. Write the run inside the block.

    They are dropped when the block ends well. `settings` tells apart the commands that share a
    setup, so that one does not drop what another has left.
    """
    catalog, key = setup.task.store.path, _run_key(setup, settings)
    path = checkpoints_path(catalog, key) if key else None
    with open_checkpoints(path) as checkpoints:
        try:
            yield Runner(
                checkpoints=checkpoints,
                workers=options.workers,
                scheduler=options.scheduler,
                progress=options.progress,
                thread_safe=setup.task.method.thread_safe,
            )
        except BaseException:
            if checkpoints.path and checkpoints.keys():
                _log.warning(
                    "Finished tiles are kept in %s for a week. The same command resumes.", path
                )
            raise


def _run_key(setup: Setup, settings: object) -> str | None:
    """A hash of all that shapes the rows; None if the method's code or state cannot be told."""
    task, survey = setup.task, setup.task.store.record
    if (source := _source_hash(type(task.method))) is None:
        return None
    identity = (
        (setup.kind.command, settings, task.seed, task.cosmology),
        (task.method_name, setup.parameters, task.method, source, library_versions()),
        (survey.name, setup.fingerprint | {"last_import": None}),
    )
    try:
        return str(joblib.hash(identity, "sha1"))[:16]
    except (pickle.PicklingError, TypeError, AttributeError):
        return None


def _source_hash(kind: type) -> str | None:
    """Of the packages that define a class and its bases: code is often edited under one version.

    None for a class of a script, a notebook or a function, which no file tells in full.
    """
    digest = hashlib.sha256()
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if "__main__" in packages or "<locals>" in kind.__qualname__:
        return None
    for name in sorted(packages - sys.stdlib_module_names):
        module = sys.modules.get(name)
        folders = getattr(module, "__path__", ())
        files = [file for folder in folders for file in sorted(Path(folder).rglob("*.py"))]
        for file in files or [Path(getattr(module, "__file__", None) or "")]:
            if not file.is_file():
                return None
            digest.update(file.read_bytes())
    return digest.hexdigest()
