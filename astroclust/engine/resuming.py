"""Keeping a run's finished jobs, so that the same command can go on after an interruption."""

import hashlib
import logging
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import joblib

from astroclust.catalog.checkpoints import open_checkpoints
from astroclust.engine.jobs import Runner
from astroclust.engine.record import RunOptions, Setup
from astroclust.registry import library_versions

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
