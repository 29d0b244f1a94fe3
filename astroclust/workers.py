"""Running independent jobs on the cores of this machine, through joblib."""

import os
import signal
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Collection, Generator, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, closing
from functools import lru_cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from astroclust.errors import UsageError

Job = TypeVar("Job")
Result = TypeVar("Result")

# Seconds. The first jobs also load compiled code, so their pace says little.
_ALONE_SECONDS = 1.0
# Seconds. About how long a process takes to load the libraries and compiled code.
_START_SECONDS = 1.5
# Processes must save this share of the time, to be worth their memory.
_LEAST_GAIN = 0.35
# More threads than this would mostly wait for Python's lock.
_MOST_THREADS = 4
# How often to start workers that keep being killed, as for want of memory.
_MOST_STARTS = 3
# Seconds. After this, a worker with nothing to do gives back its memory.
_IDLE_SECONDS = 10


def run_jobs(
    work: Callable[[Job, int], Result],
    jobs: Sequence[Job],
    *,
    workers: int | None = None,
    costs: Sequence[int] | None = None,
    thread_safe: bool = False,
) -> Generator[tuple[int, Result], None, None]:
    """Do jobs in this process, or in worker processes if there is enough to do.

    Parameters
    ----------
    work
        Called with a job and the number of threads that it may use.
    jobs
        The longest should come first, so that no core is left with much to do at the end.
    workers
        The number of cores; by default, all.
    costs
        How long each job takes, in any unit; by default, all take as long.
    thread_safe
        Whether this process may do several jobs at once.

    Yields
    ------
    index, result
        For each job, as it finishes. Closing the generator stops the rest.
    """
    from joblib import cpu_count

    check_workers(workers)
    cores = workers or cpu_count()
    waiting = dict(enumerate(jobs))
    at_once = min(cores, len(jobs), _MOST_THREADS) if thread_safe else 1
    pace = _Pace(cores, costs or [1] * len(jobs))
    if at_once > 1:
        yield from _run_in_threads(work, waiting, at_once, pace)
    else:
        # The shortest jobs show whether processes would win back the time that they take to start.
        while waiting and not pace.needs_processes(waiting):
            index, job = waiting.popitem()
            yield _run_here(work, index, job, cores)
            pace.add_job(index)
    if waiting:
        yield from _run_in_processes(work, waiting, min(cores, len(waiting)))
    # Whatever failed in a worker is done again here, where an error shows in full.
    for index, job in waiting.items():
        yield _run_here(work, index, job, cores)


class _Pace:
    """How long jobs take in this process, and how much of that time the cores are busy."""

    def __init__(self, cores: int, costs: Sequence[int]) -> None:
        self.cores, self.costs = cores, costs
        # The wall clock, the CPU clock and the cost done so far: at the start and after each job.
        self._marks = [(time.monotonic(), time.process_time(), 0)]

    def add_job(self, index: int) -> None:
        done = self._marks[-1][2] + self.costs[index]
        self._marks.append((time.monotonic(), time.process_time(), done))

    def needs_processes(self, left: Collection[int]) -> bool:
        """Whether worker processes would finish the jobs that are left sooner."""
        sharing, (now, cpu_now, done) = min(self.cores, len(left)), self._marks[-1]
        if sharing < 2 or now - self._marks[0][0] <= _ALONE_SECONDS:
            return False
        # The later half of the jobs, since the first also load compiled code.
        n_jobs = len(self._marks) // 2
        then, cpu_then, done_then = self._marks[-1 - n_jobs]
        # A worker has one thread, so there a job takes all its CPU time.
        gain = now - then - max(now - then, cpu_now - cpu_then) / sharing
        if gain < _LEAST_GAIN * (now - then):
            return False
        # Small jobs cost more than their share, so the lesser of two measures is the safer.
        by_cost = sum(self.costs[index] for index in left) / max(done - done_then, 1)
        return gain * min(len(left) / n_jobs, by_cost) > _START_SECONDS


def _run_here(
    work: Callable[[Job, int], Result], index: int, job: Job, threads: int
) -> tuple[int, Result]:
    with limit_linear_algebra():
        return index, work(job, threads)


def _run_in_threads(
    work: Callable[[Job, int], Result], waiting: dict[int, Job], at_once: int, pace: _Pace
) -> Generator[tuple[int, Result], None, None]:
    """Take jobs out of `waiting`, until there are none or processes would do the rest sooner."""
    running: dict[Future[Result], int] = {}

    def start_more() -> None:
        while waiting and len(running) < at_once and not pace.needs_processes(waiting):
            index = next(iter(waiting))
            # A job that is most of what is left would end alone, with the other cores idle.
            left = sum(pace.costs[each] for each in (*waiting, *running.values()))
            threads = pace.cores if 2 * pace.costs[index] > left else pace.cores // at_once
            running[pool.submit(work, waiting.pop(index), threads)] = index

    with limit_linear_algebra(), ThreadPoolExecutor(at_once) as pool:
        start_more()
        while running:
            future = next(as_completed(running))
            index, result = running.pop(future), future.result()
            pace.add_job(index)
            start_more()
            yield index, result


def check_workers(workers: int | None) -> None:
    """Refuse a number of workers that could do nothing."""
    if workers is not None and workers < 1:
        raise UsageError("The number of workers must be at least 1.")


def limit_linear_algebra() -> AbstractContextManager[object]:
    """On one thread, it rounds the same way wherever a job runs. The limit starts at once."""
    import scipy.linalg  # noqa: F401 (only a library that is loaded can be limited)

    limit: AbstractContextManager[object] = _libraries(len(sys.modules)).limit(limits=1)
    return limit


@lru_cache(1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """The search takes longer than a small job, so it is repeated only after an import."""
    return ThreadpoolController()


def run_in_worker(work: Callable[[Job, int], Result], index: int, job: Job) -> tuple[int, Result]:
    """Do one job on one thread."""
    # The limit is never lifted, because another thread of the worker may be in mid-job.
    limit_linear_algebra()
    return index, work(job, 1)


def _run_in_processes(
    work: Callable[[Job, int], Result], waiting: dict[int, Job], processes: int
) -> Generator[tuple[int, Result], None, None]:
    """Take each job out of `waiting` as it finishes. After a failure, the rest stay there."""
    from joblib import Parallel, delayed, parallel_config

    for _ in range(_MOST_STARTS):
        with parallel_config(
            "loky",
            idle_worker_timeout=_IDLE_SECONDS,
            initializer=_follow_parent,
            initargs=(os.getpid(), uuid.uuid4()),
        ):
            parallel = Parallel(
                processes, return_as="generator_unordered", batch_size=1, max_nbytes=None
            )
        calls = [delayed(run_in_worker)(work, *item) for item in waiting.items()]
        try:
            with warnings.catch_warnings():
                # joblib remarks on jobs that Ctrl-C cancels, and on workers that it renews.
                warnings.filterwarnings("ignore", category=UserWarning, module="joblib")
                with closing(parallel(calls)) as results:
                    for index, result in results:
                        del waiting[index]
                        yield index, result
        except BrokenExecutor:
            continue
        except Exception:
            return
        return


def _follow_parent(parent: int, start: uuid.UUID) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed.

    `start` is new each time, so that joblib reuses no worker that holds a method's older code.
    """

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
