"""`fetch --region s82` against loopback servers that answer after 200 ms.

The baseline is the least time in which SkyServer's 60 queries a minute allow the same requests.
The galaxies are simulated, at the coadd's density. This takes about three minutes.
"""

import multiprocessing
import os
import sqlite3
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
from tools import astroclust_cli, scratch

from astroclust.api.fetch import fetch
from astroclust.ingest.archives.regions import Box

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from archive_servers import Archives, load_surveys, plain_galaxies

LATENCY_SECONDS = 0.2
GALAXIES_PER_DEG2 = 48_000
GALAXIES_PER_SPECTRUM = 100


def fill(archives: Archives, db: Path) -> None:
    """Only the sky that will be asked for is simulated."""
    rng, parts = np.random.default_rng(0), []
    queries = fetch("s82", dry_run=True, db=db)
    for query in queries["query"][queries["stage"] == "galaxies"]:
        words = query.split()
        starts = [index for index, word in enumerate(words) if word == "BETWEEN"]
        box = Box(*(float(words[start + step]) for start in starts for step in (1, 3)))
        parts.append(box.random_points(rng.random((int(box.area_deg2 * GALAXIES_PER_DEG2), 2))))
    galaxies = plain_galaxies(*np.concatenate(parts, axis=1), rng)
    spectra = {name: galaxies[name][::GALAXIES_PER_SPECTRUM] for name in ("ra", "dec")}
    spectra["z_spec"] = galaxies["z_phot"][::GALAXIES_PER_SPECTRUM]
    load_surveys(archives, galaxies, spectra, ["s82"])


def main() -> None:
    # A child's peak memory starts at its parent's, so the command is not started from here.
    launcher = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with launcher, scratch() as folder, Archives() as archives:
        os.environ.update(archives.env)
        db = folder / "catalog.db"
        fill(archives, db)
        archives.latency = LATENCY_SECONDS
        command = partial(astroclust_cli, "fetch", "--region", "s82", "--db", db, env=archives.env)
        cost = launcher.submit(command).result()
        counts = Counter(request.service for request in archives.requests)
        times = np.sort([r.time for r in archives.requests if r.service != "datalab"])
        again = launcher.submit(command).result()
        with closing(sqlite3.connect(db)) as catalog:
            stored = catalog.execute("SELECT count(*), count(z_phot) FROM galaxies").fetchone()
    least = (len(times) - 1) // 60 * 60 + LATENCY_SECONDS
    busiest = (np.searchsorted(times, times + 60) - np.arange(len(times))).max()
    print(f"requests: {dict(counts)}; at most {busiest} a minute to SkyServer")
    print(f"stored: {stored[0]:,} simulated galaxies, {stored[1]:,} with a photo-z")
    print(f"fetch: {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} s of CPU, {cost.peak_mb:.0f} MB")
    print(f"the rate limit allows {least:.1f} s: {cost.seconds / least - 1:+.1%}")
    print(f"repeat: {again.seconds:.1f} s, {len(archives.requests) - counts.total()} requests")


if __name__ == "__main__":
    main()
