"""Redshifts and verdicts of all 212 real clusters, by the commands that users run.

Usage: python benchmarks/pooled.py [--known] [--no-verdicts] [--set NAME=VALUE] [CATALOG ...]

With --known, every other cluster has its redshift in the list, and the rest are scored; then the
halves change places. Errors are from a bootstrap over the clusters.
"""

import argparse
import shutil

import numpy as np
from astropy.table import vstack
from real_sets import CATALOGS, import_set, truth_of
from tools import scratch

import astroclust

OUTLIER = 0.05
COLUMNS = ("z_phot", "z_phot_err", "richness", "score", "p_false")


def measured(galaxies_db, candidates, verdicts, parameters):
    db = shutil.copy(galaxies_db, galaxies_db.with_name("run.db"))
    astroclust.import_candidates(candidates, db=db)
    found = astroclust.cluster(db=db, workers=1, parameters=parameters)
    if verdicts:
        try:
            found = astroclust.confirm(db=db, workers=1)
        except astroclust.AstroclustError as refusal:
            print(f"No verdicts: {str(refusal)[:70]}")
    return found


def run_catalog(name, known, verdicts, parameters):
    truth = truth_of(name)
    for column in (*COLUMNS, "confirmed"):
        truth[column] = np.nan
    with scratch() as folder:
        import_set(name, folder / "galaxies.db")
        odd = np.arange(len(truth)) % 2 == 1
        for scored in (odd, ~odd) if known else (np.ones(len(truth), bool),):
            candidates = truth["name", "ra", "dec"]
            if known:
                candidates["z_known"] = np.where(scored, np.nan, truth["z_true"])
            found = measured(folder / "galaxies.db", candidates, verdicts, parameters)
            for column in COLUMNS:
                truth[column][scored] = np.ma.filled(found[column].astype(float), np.nan)[scored]
            truth["confirmed"][scored] = (found["status"] == "confirmed")[scored]
    return truth


def figures(rows):
    miss = np.array(rows["z_phot"] - rows["z_true"])
    d = miss / (1 + np.array(rows["z_true"]))
    pull = np.nan_to_num(np.abs(miss) / np.array(rows["z_phot_err"]), nan=np.inf)
    outlier, confirmed = ~(np.abs(d) <= OUTLIER), np.array(rows["confirmed"]) == 1
    bias = np.nanmedian(d)
    return {
        "bias": bias,
        "median |d|": np.median(np.nan_to_num(np.abs(d), nan=1)),
        "NMAD": 1.4826 * np.nanmedian(np.abs(d - bias)),
        "outliers": outlier.sum(),
        "in 1 sigma": np.sum(pull <= 1),
        "past 3": np.sum(pull > 3),
        "confirmed": confirmed.sum(),
        "wrong": np.sum(confirmed & outlier),
    }


def show(table):
    def line(title, n, values):
        cells = (f"{v:11.4f}" if k < 3 else f"{v:11.0f}" for k, v in enumerate(values))
        print(f"{title:13}{n:4}{''.join(cells)}")

    print(f"{'set':13}{'n':>4}" + "".join(f"{name:>11}" for name in figures(table)))
    for name in dict.fromkeys(table["set"]):
        rows = table[table["set"] == name]
        line(name, len(rows), figures(rows).values())
    line("all", len(table), figures(table).values())
    draws = np.random.default_rng(0).integers(len(table), size=(200, len(table)))
    line("error", "", np.std([list(figures(table[rows]).values()) for rows in draws], axis=0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("catalogs", nargs="*", default=list(CATALOGS))
    parser.add_argument("--known", action="store_true")
    parser.add_argument("--no-verdicts", action="store_true")
    parser.add_argument("--out")
    parser.add_argument("--set", action="append", default=[])
    given = parser.parse_args()
    options = given.known, not given.no_verdicts, dict(each.split("=") for each in given.set)
    pooled = vstack([run_catalog(n, *options) for n in given.catalogs])
    show(pooled)
    if given.out:
        pooled.write(given.out, overwrite=True)
