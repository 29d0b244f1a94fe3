"""The tile jobs of a run: where they run, and keeping their results until the run is written."""

import logging
import pickle
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from joblib.hashing import NumpyHasher

from astroclust.catalog.checkpoints import Checkpoints, open_checkpoints
from astroclust.engine.detection_rows import Tables
from astroclust.engine.versions import library_versions, source_hash
from astroclust.engine.workers import Job, check_workers, run_jobs
from astroclust.progress import Progress, silent

if TYPE_CHECKING:
    from astroclust.engine.record import Setup

_log = logging.getLogger("astroclust")


@dataclass(frozen=True)
class Parts:
    """The results of some jobs, in the jobs' order. They stay on disk and are read one by one."""

    checkpoints: Checkpoints
    keys: list[str]

    def __iter__(self) -> Iterator[Tables]:
        return map(self.checkpoints.load, self.keys)

    def only(self, *names: str) -> Iterator[Tables]:
        """Each result with just these tables."""
        return (self.checkpoints.load(key, names) for key in self.keys)


@dataclass(frozen=True, kw_only=True)
class Runner:
    checkpoints: Checkpoints
    workers: int | None = None
    scheduler: str | None = None
    progress: Progress = silent
    #: Objects that the checkpoints' file name already stands for.
    known: Collection[object] = ()

    def run(
        self,
        work: Callable[[Job, int], Tables],
        jobs: Sequence[Job],
        *,
        title: str,
        sizes: Sequence[int] | None = None,
    ) -> Parts:
        """`work(job, threads)` for each job that an earlier attempt has not finished.

        The result must depend only on `work`, the job and the run's setup, and not on `threads`.
        Bind what the jobs share to `work` with functools.partial, so that it is sent only once.
        `sizes` says how much of the progress bar each job is.
        """
        step = _hash(work, self.known)
        keys = [f"{step} {_hash(job, self.known)}" for job in jobs]
        sizes = [1] * len(jobs) if sizes is None else sizes
        kept = self.checkpoints.keys()
        left = [index for index, key in enumerate(keys) if key not in kept]
        if resumed := len(jobs) - len(left):
            _log.warning("%s: resuming with %d of %d jobs done.", title, resumed, len(jobs))
        total = sum(sizes)
        done = total - sum(sizes[index] for index in left)
        self.progress(title, done, total)
        to_do = [jobs[index] for index in left]
        with closing(run_jobs(work, to_do, workers=self.workers, scheduler=self.scheduler)) as ends:
            for place, tables in ends:
                self.checkpoints.save(keys[left[place]], tables)
                done += sizes[left[place]]
                self.progress(title, done, total)
        return Parts(self.checkpoints, keys)


@contextmanager
def tile_jobs(
    setup: "Setup",
    *,
    settings: object = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Iterator[Runner]:
    """A runner whose results outlast an interruption. Write the run inside the block.

    They are dropped when the block ends well. `settings` tells apart the commands that share a
    setup, so that one does not drop what another has left.
    """
    check_workers(workers, scheduler)
    task, key = setup.task, _run_key(setup, settings)
    path = task.store.path.with_name(f"{task.store.path.name}-unfinished-{key}") if key else None
    with open_checkpoints(path) as checkpoints:
        try:
            yield Runner(
                checkpoints=checkpoints,
                workers=workers,
                scheduler=scheduler,
                progress=progress,
                known=(task.method, task.store, task.cosmology),
            )
        except BaseException:
            if checkpoints.path and checkpoints.keys():
                _log.warning("Finished tiles are kept in %s. The same command resumes.", path)
            raise


def _run_key(setup: "Setup", settings: object) -> str | None:
    """A hash of all that shapes the rows; None if the method's code or state cannot be told."""
    task = setup.task
    source = source_hash(type(task.method))
    identity = (
        (setup.command, settings, task.seed, task.cosmology.h0, task.cosmology.omega_m),
        (task.method_name, setup.parameters, task.method, source, library_versions()),
        (task.store.record.name, task.store.record.revision, task.store.record.filters),
        [(i["sha256"], i["options"]) for i in setup.inputs if i["kind"] == "spectra"],
    )
    key = _hash(identity, [task.cosmology], otherwise="")
    return key[:16] if source and key else None


def _hash(value: object, known: Collection[object], otherwise: str | None = None) -> str:
    """What cannot be pickled by name gets a hash that no later attempt will match."""
    try:
        return _Hasher(known).hash(value)
    except (pickle.PicklingError, TypeError, AttributeError):
        return uuid.uuid4().hex if otherwise is None else otherwise


class _Hasher(NumpyHasher):
    def __init__(self, known: Collection[object]) -> None:
        super().__init__("sha256")
        self._names = {id(value): f"<known {place}>" for place, value in enumerate(known)}

    def save(self, obj: Any) -> None:
        # The known objects fill caches as they are used, which must not change a key.
        super().save(self._names.get(id(obj), obj))
