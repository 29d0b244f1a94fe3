"""The time of the view `clusters` against `results`, for simulated rows of three surveys.

python benchmarks/clusters_view.py [CANDIDATES]
"""

import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from astropy.table import Table

import astroclust


def fill(db, count):
    """A real run on each survey, whose rows are then copied to `count` candidates."""
    sky = astroclust.simulate_sky(area_deg2=0.3, seed=1, clusters_per_deg2=20, candidate_fraction=1)
    astroclust.import_candidates(sky.candidates[:1], db=db)
    for survey in "abc":
        astroclust.import_galaxies(sky.galaxies, survey=survey, filters="sdss", db=db)
        astroclust.cluster(survey=survey, workers=1, db=db)
    ra, dec = np.random.default_rng(0).uniform((0, -60), (360, 60), (count - 1, 2)).T
    astroclust.import_candidates(Table({"ra": ra, "dec": dec}), db=db)
    own = {"number": "c.id - 1", "candidate": "c.name", "ra": "c.ra", "dec": "c.dec"}
    own["status"] = "iif(random() % 4, 'confirmed', 'unconfirmed')"
    own["z_max"] = "0.3 + abs(random() % 300) / 1e3"
    with closing(sqlite3.connect(db)) as connection, connection:
        names = [row[1] for row in connection.execute("PRAGMA table_info(detections)")]
        copied = ", ".join(own.get(name, f"d.{name}") for name in names)
        connection.execute(
            f"INSERT INTO detections SELECT {copied} FROM detections AS d, candidates AS c "
            "WHERE c.id > 1"
        )


def seconds(db, query):
    with closing(sqlite3.connect(db)) as connection:
        start = time.process_time()
        n_rows = sum(1 for _ in connection.execute(query))
        spent = time.process_time() - start
    print(f"{spent:7.3f} s  {n_rows:7,} rows  {query}")
    return spent


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder) / "catalog.db"
        fill(db, int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
        view = seconds(db, "SELECT * FROM clusters")
        one = seconds(db, "SELECT * FROM results WHERE run_id = 3")
        every = seconds(db, "SELECT * FROM results")
        seconds(db, "SELECT * FROM clusters WHERE candidate_id IN (7)")
        print(f"{view / one:.2f} times one run's results, {view / every:.2f} times all three's")
