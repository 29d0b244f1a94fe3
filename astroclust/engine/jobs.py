"""The jobs of a run: sending them to workers, and keeping each result as it comes."""

import logging
import pickle
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any

import joblib

from astroclust.catalog.checkpoints import Checkpoints
from astroclust.columns import Tables
from astroclust.errors import AstroclustError, UsageError
from astroclust.progress import Progress, silent
from astroclust.registry import library_versions
from astroclust.workers import Job, Result, check_workers, run_in_worker, run_jobs

_log = logging.getLogger("astroclust")
_CONNECT_SECONDS = 10
# It keeps a large Dask cluster busy, while few results wait in the workers' memory.
_JOBS_IN_FLIGHT = 1000


@dataclass(frozen=True)
class Parts:
    """The results of some jobs, in the jobs' order. They stay on disk and are read one by one."""

    checkpoints: Checkpoints
    keys: list[str]
    #: Results that needed no job. They come last.
    ready: Sequence[Tables] = ()

    def __iter__(self) -> Iterator[Tables]:
        return chain(map(self.checkpoints.load, self.keys), self.ready)

    def only(self, *names: str) -> Iterator[Tables]:
        """Each result with just these tables."""
        for key in self.keys:
            yield self.checkpoints.load(key, names)
        for tables in self.ready:
            yield {name: dict(tables[name]) for name in names if name in tables}


@dataclass(frozen=True, kw_only=True)
class Runner:
    """Where the jobs of one run are done, and where their results are kept."""

    checkpoints: Checkpoints
    workers: int | None = None
    scheduler: str | None = None
    progress: Progress = silent
    #: Whether one process may do several jobs at once.
    thread_safe: bool = False

    def __post_init__(self) -> None:
        check_workers(self.workers)
        if self.scheduler is not None and not self.scheduler.strip():
            raise UsageError("--scheduler needs an address, such as tcp://node01:8786.")
        if self.workers is not None and self.scheduler is not None:
            raise UsageError("--workers counts local cores, so it does not go with --scheduler.")

    def run(
        self,
        work: Callable[[Job, int], Tables],
        jobs: Sequence[Job],
        *,
        title: str,
        sizes: Sequence[int] | None = None,
        costs: Sequence[int] | None = None,
    ) -> Parts:
        """Do each job that an earlier attempt has not finished.

        Parameters
        ----------
        work
            Called with a job and a number of threads. Its result must depend only on the job and
            the run's setup. Bind what the jobs share to it with `functools.partial`.
        jobs
            Each is known again by its hash.
        title
            Names the step, on the progress bar and among the checkpoints. Steps of one run that
            do different work need different titles.
        sizes
            How much of the progress bar each job is; by default, 1.
        costs
            How long each job takes, in any unit; by default, its size.
        """
        keys = [f"{title} {joblib.hash(job, 'sha1')}" for job in jobs]
        sizes = sizes or [1] * len(jobs)
        costs = costs or sizes
        kept = self.checkpoints.keys()
        left = [index for index, key in enumerate(keys) if key not in kept]
        left.sort(key=costs.__getitem__, reverse=True)
        if resumed := len(jobs) - len(left):
            _log.warning("%s: resuming with %d of %d jobs done.", title, resumed, len(jobs))
        total = sum(sizes)
        done = total - sum(sizes[index] for index in left)
        self.progress(title, done, total)
        to_do = [jobs[index] for index in left]
        if self.scheduler is None:
            results = run_jobs(
                work,
                to_do,
                workers=self.workers,
                costs=[costs[index] for index in left],
                thread_safe=self.thread_safe,
            )
        else:
            results = _run_on_dask(work, to_do, self.scheduler)
        with closing(results):
            for place, tables in results:
                self.checkpoints.save(keys[left[place]], tables)
                done += sizes[left[place]]
                self.progress(title, done, total)
        return Parts(self.checkpoints, keys)


def _run_on_dask(
    work: Callable[[Job, int], Result], jobs: Sequence[Job], address: str
) -> Generator[tuple[int, Result], None, None]:
    """As `workers.run_jobs`. The scheduler gives the jobs of a worker that dies to another.

    This uses Dask's own client, because joblib's Dask back end failed two trials (joblib 1.6). It
    waits for ever when a job kills every worker that tries it, where the client raises an error.
    And on a cluster that has one worker thread so far, it does all the jobs in the calling process.
    """
    try:
        import cloudpickle
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise AstroclustError(
            '--scheduler needs Dask. Install it with: pip install "astroclust[dask]"'
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise UsageError(f"{address!r} is not a scheduler's address: {error}") from error
    except (OSError, RuntimeError) as error:
        raise AstroclustError(f"No Dask scheduler answers at {address}: {error}") from error
    # The client logs its own failure to reconnect, which our error already reports.
    loggers = "distributed.client", "distributed.batched"
    with logging_only(lambda record: not record.exc_info, *loggers), client:
        if not client.nthreads():
            _log.warning("Waiting for a worker to join %s.", address)
        # Each job carries the work: as shared data, it would draw all the jobs to one worker.
        run = partial(_dask_job, library_versions(), cloudpickle.dumps(work))
        prefix = f"astroclust-{uuid.uuid4().hex}"
        futures = (
            client.submit(partial(run, index, job), key=f"{prefix}-{index}")
            for index, job in enumerate(jobs)
        )
        try:
            running = as_completed(list(islice(futures, _JOBS_IN_FLIGHT)), loop=client.loop)
            for future in running:
                yield future.result()
                future.release()
                running.update(list(islice(futures, 1)))
        except KilledWorker as error:
            raise AstroclustError(
                "One tile ended every worker that tried it. Give the workers more memory."
            ) from error
        except (CancelledError, OSError) as error:
            raise AstroclustError(f"The Dask cluster at {address} was lost: {error}") from error
        except ImportError as error:
            raise AstroclustError(
                f"Dask could not load a job: {error}. Install astroclust and the method for the "
                "scheduler and every worker."
            ) from error


@contextmanager
def logging_only(is_wanted: Callable[[logging.LogRecord], bool], *names: str) -> Iterator[None]:
    """Within the block, the loggers of these names drop all other records."""
    for name in names:
        logging.getLogger(name).addFilter(is_wanted)
    try:
        yield
    finally:
        for name in names:
            logging.getLogger(name).removeFilter(is_wanted)


def _dask_job(versions: dict[str, str], work: bytes, index: int, job: Any) -> tuple[int, Any]:
    for name, version in library_versions().items():
        if version != versions.get(name, version):
            raise AstroclustError(
                f"A worker has {name} {version}, but this command has {versions[name]}. "
                "A run records one version: use the same environment everywhere."
            )
    try:
        return run_in_worker(pickle.loads(work), index, job)
    except AstroclustError as error:
        raise type(error)(f"On a Dask worker: {error}") from error
