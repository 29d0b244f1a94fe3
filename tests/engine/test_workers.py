"""Jobs in the threads of one process."""

import threading

import pytest

from astroclust.workers import run_jobs


def test_thread_safe_jobs_run_side_by_side():
    meeting = threading.Barrier(2, timeout=30)

    def work(job, threads):
        meeting.wait()
        return job**2, threads

    done = dict(run_jobs(work, [1, 2, 3, 4], workers=2, thread_safe=True))
    assert done == {0: (1, 1), 1: (4, 1), 2: (9, 1), 3: (16, 1)}


def test_other_jobs_stay_in_the_calling_thread():
    done = run_jobs(lambda job, threads: threading.get_ident(), range(4), workers=2)
    assert {thread for _, thread in done} == {threading.get_ident()}


def test_a_failure_in_a_thread_is_raised_and_stops_the_rest():
    started = []

    def work(job, threads):
        started.append(job)
        return 1 / 0

    with pytest.raises(ZeroDivisionError):
        list(run_jobs(work, range(50), workers=2, thread_safe=True))
    assert sorted(started) == [0, 1]
