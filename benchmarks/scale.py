"""Survey scale, on simulated sky: `scale.py [AREA_DEG2 ...]`. Stripe 82 is 270, a tenth 27.

Candidates and randoms keep the density of 10,000 in 270 square degrees. Baselines are a plain
SQLite insert and scan of the same rows, and with --one-core the same run in one process.
"""

import argparse
import multiprocessing
import os
import sqlite3
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

from tools import run_family, scratch

POSITIONS_PER_DEG2 = 10_000 / 270


def simulate(folder: Path, area_deg2: float, n_candidates: int) -> int:
    """One Parquet file, the same rows as a HATS catalog, spectra, and two candidate lists."""
    import numpy as np
    import pyarrow as pa
    from astropy.table import vstack
    from pyarrow import parquet

    import astroclust
    from astroclust.sky import pixels

    spectra, candidates, writer, count = [], [], None, 0
    for number, patch in enumerate(astroclust.simulate_patches(area_deg2=area_deg2, seed=1)):
        table = pa.table({name: np.asarray(c) for name, c in patch.galaxies.columns.items()})
        writer = writer or parquet.ParquetWriter(folder / "galaxies.parquet", table.schema)
        writer.write_table(table)
        count += len(table)
        index = pixels.pixel_of(patch.galaxies["ra"], patch.galaxies["dec"])
        order = np.argsort(index)
        partitions = pixels.coarsen(index[order], pixels.INDEX_ORDER, 4)
        for pixel in np.unique(partitions):
            leaf = folder / f"hats/dataset/Norder=4/Dir=0/Npix={pixel}"
            leaf.mkdir(parents=True, exist_ok=True)
            parquet.write_table(table.take(order[partitions == pixel]), leaf / f"{number}.parquet")
        spectra.append(patch.spectra)
        # Every real candidate, so that there are members to write, and the rest at random.
        wanted = round(n_candidates * min(5, area_deg2) / area_deg2 * 1.25)
        listed = patch.candidates["name", "ra", "dec"]
        candidates += [listed, patch.random_positions(max(0, wanted - len(listed)), seed=number)]
    writer.close()
    vstack(spectra).write(folder / "spectra.fits")
    listed = vstack(candidates)
    listed = listed[np.random.default_rng(0).permutation(len(listed))[:n_candidates]]
    assert len(listed) == n_candidates
    listed.write(folder / "candidates.fits")
    listed[:1].write(folder / "one.fits")
    return count


def plain_sqlite(folder: Path) -> tuple[float, float]:
    """Seconds a million rows to insert into a table with no index, and to fetch back."""
    from pyarrow import parquet

    batch = next(parquet.ParquetFile(folder / "galaxies.parquet").iter_batches(200_000))
    with closing(sqlite3.connect(folder / "plain.db")) as plain:
        plain.execute(f"CREATE TABLE t ({', '.join(batch.schema.names)})")
        start = time.perf_counter()
        rows = zip(*(column.to_numpy().tolist() for column in batch.columns), strict=True)
        with plain:
            plain.executemany(f"INSERT INTO t VALUES ({', '.join('?' * batch.num_columns)})", rows)
        middle = time.perf_counter()
        sum(1 for _ in plain.execute("SELECT * FROM t"))
    return tuple(1e6 / len(batch) * t for t in (middle - start, time.perf_counter() - middle))


def timed(title: str | None, db: Path, *arguments: object) -> None:
    """Print a command's time, and the peak memory and CPU time of all its processes together."""
    cost = run_family(sys.executable, "-m", "astroclust", "--db", db, *arguments)
    if title:
        print(
            f"  {title:34}{cost.seconds:7.1f} s{cost.cpu_seconds:7.1f} s CPU{cost.peak_mb:6.0f} MB"
        )


def measure(folder: Path, area_deg2: float, options: argparse.Namespace) -> None:
    positions = round(POSITIONS_PER_DEG2 * area_deg2)
    # In a process of its own, so that this one stays small.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        count = pool.submit(simulate, folder, area_deg2, positions).result()
        insert, fetch = pool.submit(plain_sqlite, folder).result()
    print(f"{area_deg2:g} deg², {count:,} simulated galaxies, {os.cpu_count()} cores")
    for title, rate in (("insert", insert), ("scan", fetch)):
        print(f"  {'plain SQLite ' + title + ', scaled up':34}{rate * count / 1e6:7.1f} s")
    cluster = ["cluster", *(["--method", options.method] if options.method else [])]
    for kind, source in (("stored", "galaxies.parquet"), ("registered", "hats")):
        db = folder / f"{kind}.db"
        timed(f"{kind}: import", db, "import", "galaxies", folder / source, "--survey", "s82")
        timed(None, db, "import", "spectra", folder / "spectra.fits")
        timed(None, db, "import", "candidates", folder / "one.fits")
        timed(f"{kind}: 1 candidate, first run", db, *cluster)
        timed(f"{kind}: 1 candidate", db, *cluster)
        timed(None, db, "import", "candidates", folder / "candidates.fits")
        if options.one_core:
            timed(f"{kind}: the next, on one core", db, *cluster, "--workers", 1)
        timed(f"{kind}: {positions:,} candidates", db, *cluster)
        timed(f"{kind}: {positions:,} randoms", db, "calibrate", "--randoms", max(100, positions))
        if kind in options.search and find_spec("astroclust.cli.search"):
            timed(f"{kind}: search", db, "search")
        print(f"  {kind + ': size of the catalog':34}{db.stat().st_size / 1e6:28.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", type=float, default=[27, 270], metavar="AREA_DEG2")
    parser.add_argument("--method", help="by default, that of `cluster`")
    parser.add_argument("--one-core", action="store_true", help="also run with --workers 1")
    parser.add_argument("--search", nargs="*", default=["stored"], choices=["stored", "registered"])
    parsed = parser.parse_args()
    for area in parsed.areas:
        with scratch() as temporary:
            measure(temporary, area, parsed)
