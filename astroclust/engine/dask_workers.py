"""Sending jobs to a dask.distributed scheduler.

This uses Dask's own client, because joblib's Dask back end failed two trials (joblib 1.6). It
waits for ever when a job kills every worker that tries it, where the client raises an error. And
on a cluster that has one worker thread so far, it does all the jobs in the calling process.
"""

import logging
import pickle
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

from astroclust.errors import AstroclustError, UsageError
from astroclust.registry import library_versions
from astroclust.workers import Job, Result, run_in_worker

_CONNECT_SECONDS = 10
# It keeps a large cluster busy, while few results wait in the workers' memory.
_JOBS_IN_FLIGHT = 1000


def run_on_dask(
    work: Callable[[Job, int], Result], jobs: Sequence[Job], address: str
) -> Generator[tuple[int, Result], None, None]:
    """As `workers.run_jobs`. The scheduler gives the jobs of a worker that dies to another."""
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
    with _without_tracebacks(), client:
        if not client.nthreads():
            logging.getLogger("astroclust").warning("Waiting for a worker to join %s.", address)
        # Each job carries the work: as shared data, it would draw all the jobs to one worker.
        run = partial(_run, library_versions(), cloudpickle.dumps(work))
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
def _without_tracebacks() -> Iterator[None]:
    """The client logs its own failure to reconnect, which our error already reports."""

    def is_plain(record: logging.LogRecord) -> bool:
        return not record.exc_info

    loggers = [logging.getLogger(f"distributed.{part}") for part in ("client", "batched")]
    for logger in loggers:
        logger.addFilter(is_plain)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_plain)


def _run(versions: dict[str, str], work: bytes, index: int, job: Any) -> tuple[int, Any]:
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
