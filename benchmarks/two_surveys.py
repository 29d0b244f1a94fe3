"""sdss_field as a deep northern half and a shallow whole: which survey the view `clusters` takes,
and how many blank positions it confirms.

python benchmarks/two_surveys.py
"""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from astropy.table import Table
from tools import DATA

import astroclust

FOLDER = DATA / "sdss_field"


def shallower(galaxies, rng):
    """With errors 2.5 times as large, and a limit that is one magnitude brighter."""
    galaxies = galaxies[galaxies["mag_total"] < 20].copy()
    for band in "ugriz":
        error = galaxies[f"mag_{band}_err"]
        galaxies[f"mag_{band}"] += (
            rng.normal(size=len(error)) * np.minimum(error, 0.5) * np.sqrt(2.5**2 - 1)
        )
        error *= 2.5
    return galaxies


def clusters_of(candidates, surveys):
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder) / "catalog.db"
        astroclust.import_candidates(candidates, db=db)
        runs = []
        for name, galaxies in surveys.items():
            astroclust.import_galaxies(galaxies, survey=name, filters="sdss", db=db)
            astroclust.cluster(survey=name, db=db)
            runs.append(astroclust.confirm(db=db))
        return astroclust.clusters(db=db), runs


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    galaxies = Table.read(FOLDER / "galaxies.csv.gz", format="csv")
    border = np.median(galaxies["dec"])
    surveys = {"deep": galaxies[galaxies["dec"] > border], "shallow": shallower(galaxies, rng)}
    table, _ = clusters_of(Table.read(FOLDER / "candidates.csv"), surveys)
    for part, rows in (("north", table["dec"] > border), ("south", table["dec"] <= border)):
        print(f"Candidates in the {part}: {dict(Counter(table['survey'][rows].tolist()))}")
    blank = Table(
        {k: rng.uniform(galaxies[k].min(), galaxies[k].max(), 16_000) for k in ("ra", "dec")}
    )
    table, runs = clusters_of(blank, surveys)
    has_data = table["status"] != "no_data"
    either = np.any([run["status"] == "confirmed" for run in runs], axis=0)
    share, _, alone = (np.mean(t["status"][has_data] == "confirmed") for t in (table, *runs))
    print(
        f"Of {has_data.sum():,} blank positions, {share:.1%}"
        f" are confirmed in the view, {alone:.1%} in the shallow survey alone,"
        f" and {either[has_data].mean():.1%} in either survey."
    )
