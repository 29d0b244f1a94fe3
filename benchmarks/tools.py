"""What the benchmarks share: running the real command, and finding the real data."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

DATA = Path(os.environ.get("ASTROCLUST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass(frozen=True)
class Cost:
    seconds: float
    #: From `run`, of the main process alone, and never less than the caller's own size.
    peak_mb: float
    cpu_seconds: float


def run(*command: object, env: dict[str, str] | None = None) -> Cost:
    """Run a program to its end, with its output thrown away."""
    with tempfile.TemporaryFile() as messages:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.DEVNULL,
            stderr=messages,
            env=os.environ | (env or {}),
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            messages.seek(0)
            sys.exit(messages.read().decode())
    return Cost(seconds, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)


def astroclust_cli(*arguments: object, env: dict[str, str] | None = None) -> Cost:
    return run(sys.executable, "-m", "astroclust", *arguments, env=env)


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def field_positions(galaxies, count: int, *, seed: int):
    """Uniform positions inside the convex outline of a field's galaxies."""
    import numpy as np
    from astropy.table import Table
    from scipy.spatial import Delaunay

    from astroclust.sky import geometry

    center = np.mean(galaxies["ra"]), np.mean(galaxies["dec"])
    points = np.column_stack(geometry.to_plane(galaxies["ra"], galaxies["dec"], *center))
    drawn = np.random.default_rng(seed).uniform(points.min(0), points.max(0), (4 * count + 50, 2))
    inside = drawn[Delaunay(points).find_simplex(drawn) >= 0][:count]
    return Table(geometry.from_plane(*inside.T, *center), names=["ra", "dec"])


def run_family(*command: object, env: dict[str, str] | None = None) -> Cost:
    """As `run`, but memory and CPU time are those of all its processes, sampled as it runs."""
    import psutil

    start, peak, cpu = time.perf_counter(), 0, {}
    with tempfile.TemporaryFile() as messages, ThreadPoolExecutor(1) as waiter:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.DEVNULL,
            stderr=messages,
            env=os.environ | (env or {}),
        )
        main = psutil.Process(process.pid)
        ended = waiter.submit(lambda: (process.wait(), time.perf_counter()))
        while wait([ended], 0.1).not_done:
            with suppress(psutil.Error):
                family = [main, *main.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                cpu |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
        status, end = ended.result()
        if status:
            messages.seek(0)
            sys.exit(messages.read().decode())
    return Cost(end - start, peak / 2**20, sum(cpu.values()))
