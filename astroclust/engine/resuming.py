"""Keeping a run's finished jobs, so that the same command can go on after an interruption."""

import logging
import pickle
from collections.abc import Iterator
from contextlib import contextmanager

import joblib

from astroclust.catalog.checkpoints import open_checkpoints
from astroclust.engine.jobs import Runner
from astroclust.engine.record import RunOptions, Setup
from astroclust.engine.versions import library_versions, source_hash

_log = logging.getLogger("astroclust")


@contextmanager
def resumable_jobs(setup: Setup, options: RunOptions, settings: object = None) -> Iterator[Runner]:
    """A runner whose results outlast an interruption. Write the run inside the block.

    They are dropped when the block ends well. `settings` tells apart the commands that share a
    setup, so that one does not drop what another has left.
    """
    catalog, key = setup.task.store.path, _run_key(setup, settings)
    path = catalog.with_name(f"{catalog.name}-unfinished-{key}") if key else None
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
                _log.warning("Finished tiles are kept in %s. The same command resumes.", path)
            raise


def _run_key(setup: Setup, settings: object) -> str | None:
    """A hash of all that shapes the rows; None if the method's code or state cannot be told."""
    task, survey = setup.task, setup.task.store.record
    if (source := source_hash(type(task.method))) is None:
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
