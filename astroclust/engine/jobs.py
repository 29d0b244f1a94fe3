"""The jobs of a run: sending them to workers, and keeping each result as it comes."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain

import joblib

from astroclust.catalog.checkpoints import Checkpoints
from astroclust.columns import Tables
from astroclust.engine.dask_workers import run_on_dask
from astroclust.errors import UsageError
from astroclust.progress import Progress, silent
from astroclust.workers import Job, check_workers, run_jobs

_log = logging.getLogger("astroclust")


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
            results = run_on_dask(work, to_do, self.scheduler)
        with closing(results):
            for place, tables in results:
                self.checkpoints.save(keys[left[place]], tables)
                done += sizes[left[place]]
                self.progress(title, done, total)
        return Parts(self.checkpoints, keys)
