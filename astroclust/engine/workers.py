"""Running independent jobs: here, on the other local cores, or on a Dask cluster."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from astroclust.errors import UsageError

Job = TypeVar("Job")
Result = TypeVar("Result")

# A run that ends sooner would not win back the time that a process takes to start.
_ALONE_SECONDS = 1.0
_STARTS_A_WORKER = 3


def run_jobs(
    work: Callable[[Job, int], Result],
    jobs: Sequence[Job],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Generator[tuple[int, Result], None, None]:
    """Each job's index and `work(job, threads)`, as they finish. Closing it stops the rest."""
    check_workers(workers, scheduler)
    if scheduler is not None:
        from astroclust.engine.dask_workers import run_on_dask

        return run_on_dask(work, jobs, scheduler)
    from joblib import cpu_count

    return _LocalRun(work, jobs, workers or cpu_count()).results()


def check_workers(workers: int | None, scheduler: str | None) -> None:
    if workers is not None and workers < 1:
        raise UsageError("The number of workers must be at least 1.")
    if scheduler is not None and not scheduler.strip():
        raise UsageError("--scheduler needs an address, such as tcp://node01:8786.")
    if workers is not None and scheduler is not None:
        raise UsageError("--workers counts local cores, so it does not go with --scheduler.")


def limit_linear_algebra() -> Any:
    """On one thread, it rounds the same way wherever a job runs. Also a context manager."""
    import scipy.linalg  # noqa: F401 (only a library that is loaded can be limited)
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1)


def run_in_worker(work: Callable[[Job, int], Result], job: Job) -> Result:
    # The limit is never lifted, because another thread of the worker may be in mid-job.
    limit_linear_algebra()
    return work(job, 1)


class _LocalRun(Generic[Job, Result]):
    """This process takes jobs from the start. Others join it once they are ready, if any are left.

    So nothing waits for a process to start, and no guess at the length of the run is needed.
    """

    def __init__(self, work: Callable[[Job, int], Result], jobs: Sequence[Job], cores: int) -> None:
        self.work, self.jobs, self.cores = work, jobs, cores
        self.waiting = deque(range(len(jobs)))
        #: Results from other processes; None says that a job has come back undone.
        self.finished: SimpleQueue[tuple[int, Result] | None] = SimpleQueue()
        self.pools: set[Any] = set()
        self.ended = threading.Event()
        self.starting = threading.Lock()

    def results(self) -> Generator[tuple[int, Result], None, None]:
        for rank in range(min(self.cores, len(self.jobs)) - 1):
            threading.Thread(target=self._keep_worker, args=[rank], daemon=True).start()
        try:
            for _ in self.jobs:
                yield self._next_result()
        finally:
            with self.starting:
                self.ended.set()
            for pool in self.pools:
                pool.shutdown(kill_workers=True)

    def _take(self) -> int | None:
        with suppress(IndexError):
            return self.waiting.popleft()
        return None

    def _next_result(self) -> tuple[int, Result]:
        while True:
            if self.finished.empty() and (index := self._take()) is not None:
                threads = max(1, self.cores - len(self.pools))
                with limit_linear_algebra():
                    return index, self.work(self.jobs[index], threads)
            if result := self.finished.get():
                return result

    def _keep_worker(self, rank: int) -> None:
        self.ended.wait(_ALONE_SECONDS)
        for _ in range(_STARTS_A_WORKER):
            # Whatever fails in a worker is done again, at last here, where an error can show.
            with suppress(Exception):
                self._feed_worker(rank)
                return

    def _feed_worker(self, rank: int) -> None:
        with self.starting:
            if self.ended.is_set() or len(self.waiting) <= rank:
                return
            from joblib.externals.loky import ProcessPoolExecutor

            pool = ProcessPoolExecutor(1, initializer=_follow_parent, initargs=[os.getpid()])
            self.pools.add(pool)
            ready = pool.submit(_warm_up, self.work, self.jobs[-1])
        try:
            ready.result()
            while not self.ended.is_set() and (index := self._take()) is not None:
                try:
                    result = pool.submit(run_in_worker, self.work, self.jobs[index]).result()
                except BaseException:
                    self.waiting.appendleft(index)
                    self.finished.put(None)
                    raise
                self.finished.put((index, result))
        except BaseException as error:
            with self.starting:
                if not self.ended.is_set():
                    self.pools.remove(pool)
                    pool.shutdown(kill_workers=True)
            raise ChildProcessError from error


def _warm_up(*unpickled: object) -> None:
    """Receiving the arguments has imported what the jobs need."""
    import astropy_healpix  # noqa: F401
    import scipy.ndimage
    import scipy.spatial  # noqa: F401


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
